"""LLVM text to PTX, which the driver compiles for its card."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from tanjit.backends import disk
from tanjit.errors import CompileError

TRIPLE = "nvptx64-nvidia-cuda"
CAPABILITY = 7, 5
"""That of the oldest card that takes the code: Turing's."""


@functools.cache
def _machine() -> Any:
    if llvm.llvm_version_info < (22,):  # the barrier had another name
        raise CompileError("backend='cuda' needs llvmlite 0.48 or later", "Upgrade llvmlite, or use backend='cpu'.")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu = "sm_{}{}".format(*CAPABILITY)
    return llvm.Target.from_triple(TRIPLE).create_target_machine(cpu=cpu, opt=2, codemodel="default")


def optimized(text: str) -> Any:
    """The driver unrolls loops itself, and a work-item has no lanes."""
    machine, module = _machine(), llvm.parse_assembly(text)
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = options.loop_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    (passes := builder.getModulePassManager()).run(module, builder)
    llvm.newpassmanagers.NewPassManager._dispose(passes)  # llvmlite's own `close` frees nothing
    passes.detach()
    return module


def assembly(module: Any) -> str:
    return str(_machine().emit_assembly(module))


def assemble(text: str, *, cache: bool) -> str:
    """PTX follows from the text, so what the disk has is never stale."""
    key = disk.key_of(disk.SOURCE, llvmlite.__version__, llvm.llvm_version_info, TRIPLE, text)
    if cache and (found := disk.read(key)):
        return found.decode()
    ptx = assembly(optimized(text))
    if cache:
        disk.write(key, ptx.encode())
    return ptx
