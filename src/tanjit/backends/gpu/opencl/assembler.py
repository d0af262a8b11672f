"""LLVM text to SPIR-V, in a process of its own: LLVM's SPIR-V writer ends its process on what it can't handle.

This file is that process too. It imports nothing of tanjit's there, so that it starts quickly.
"""

from __future__ import annotations

import os
import subprocess
import sys

TRIPLE = "spirv64v1.2-unknown-unknown"


def tidied(text: str) -> str:
    """The text that the writer is given. The driver does the optimising, since O2 makes what SPIR-V can't say."""
    return _in_child("tidy", text).decode()


def assemble(text: str) -> bytes:
    return _in_child("assemble", text)


def _in_child(task: str, text: str) -> bytes:
    import llvmlite.binding as llvm

    from tanjit.errors import CompileError

    if llvm.llvm_version_info < (22,):  # LLVM 20 writes invalid SPIR-V for some atomic updates
        raise CompileError("backend='spirv' needs llvmlite 0.48 or later", "Upgrade llvmlite, or use backend='cpu'.")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-S", __file__, task]
    try:
        child = subprocess.run(command, input=text.encode(), capture_output=True, env=environment, check=False)
    except OSError as error:
        cause = f"the process that writes SPIR-V could not be started: {error}"
        raise CompileError(cause, "`sys.executable` must be a Python interpreter.") from None
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip()[:600] or f"it ended with status {child.returncode}"
        remedy = "That is a fault of tanjit's or of LLVM's. Use backend='cpu', and report it."
        raise CompileError(f"LLVM could not write SPIR-V for this function: {said}", remedy)
    return child.stdout


def _serve(task: str) -> None:
    import resource

    import llvmlite.binding as llvm

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(opt=0, codemodel="default")
    module = llvm.parse_assembly(sys.stdin.buffer.read().decode())
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
    sys.stdout.buffer.write(str(module).encode() if task == "tidy" else machine.emit_object(module))


if __name__ == "__main__":
    try:
        _serve(sys.argv[1])
    except RuntimeError as error:
        sys.exit(str(error))
