"""The host's target, and LLVM itself: optimise text, and load it into the process."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from tanjit import system
from tanjit.backends import disk
from tanjit.backends.cpu.runtime import complexes, resources, thread_count
from tanjit.backends.llvm.effort import Effort

LOCK = threading.RLock()
"""One compilation at a time. A fork waits for it, so that the child finds LLVM at rest."""

_PAUSES = {
    "x86_64": ("llvm.x86.sse2.pause", ""),
    "aarch64": ("llvm.aarch64.hint", "i32"),
    "arm64": ("llvm.aarch64.hint", "i32"),
}
_LONGEST_FOR_O2 = 20_000
"""Lines in one function. LLVM's O2 takes time that grows much faster than that, so a longer one is only tidied."""
_RUNTIME = (
    "runtime.ll", "threads.ll", "draws.ll", "interrupts.ll", "stacks.ll", "zeros.ll", "halves.ll",
    "dicts.ll", "reshape.ll",
)  # fmt: skip
_EXPORTS = (
    "tj_peak_bytes",
    "tj_tape_ceiling",
    "tj_main_thread",
    "tj_reset_threads",
    "tj_reset_interrupts",
    "tj_start_stacks",
)


class Engine:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        create = llvm.Target.from_default_triple().create_target_machine
        self._quick_machine, self.machine = (
            create(cpu=processor[0], features=processor[1], opt=level, **system.CODE_MODEL) for level in (0, 2)
        )
        releases = llvmlite.__version__, llvm.llvm_version_info
        self.identity = disk.key_of(disk.SOURCE, releases, self.machine.triple, processor)
        """All that machine code depends on, beside its text."""
        self.jit = llvm.create_lljit_compiler(self.machine, use_jit_link=system.HAS_JIT_LINK, suppress_errors=True)
        self.names = (f"program{k}" for k in itertools.count())
        self._runtime_key = disk.key_of(self.identity, "runtime")
        self._runtime_image = disk.read(self._runtime_key) or self._compile_runtime()
        self.runtime = self._load_runtime()
        for name in ("tj_reset_threads", "tj_reset_interrupts"):
            reset = ctypes.CFUNCTYPE(None)(self.runtime[name])
            reset()
            system.at_fork(after_in_child=reset)
        ctypes.CFUNCTYPE(None)(self.runtime["tj_start_stacks"])()
        ctypes.c_uint64.from_address(self.runtime["tj_main_thread"]).value = threading.main_thread().ident or 0
        ctypes.c_int64.from_address(self.runtime["tj_tape_ceiling"]).value = resources.tape_ceiling()
        self.peak_bytes = ctypes.c_int64.from_address(self.runtime["tj_peak_bytes"])

    def _compile_runtime(self) -> bytes:
        pause, hint = _PAUSES.get(self.machine.triple.partition("-")[0], ("llvm.donothing", ""))
        call = f"call void @{pause}({hint} 1)" if hint else f"call void @{pause}()"
        relax = f"declare void @{pause}({hint})\ndefine internal void @relax() {{\n{call}\nret void\n}}"
        text = "\n".join([*map(_source, _RUNTIME), system.runtime(), relax, complexes.definitions()])
        return bytes(self.machine.emit_object(self.optimized(text, level=1)))

    def _load_runtime(self) -> Any:
        builder = self._library([self._runtime_image], thread_count.symbols() | complexes.symbols())
        for name in (*_EXPORTS, *complexes.REPLACED):
            builder.export_symbol(name)
        return builder.add_current_process().link(self.jit, "runtime")

    def _library(self, images: Sequence[bytes], symbols: Mapping[str, int]) -> Any:
        builder = llvm.JITLibraryBuilder()
        for image in images:
            builder.add_object_img(image)
        for name, address in {**system.imports_of(images), **symbols}.items():
            builder.import_symbol(name, address)
        return builder

    def optimized(self, text: str, level: int = 2) -> Any:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = self.machine.triple, str(self.machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(self.machine, options)
        effort, longest = Effort.of(text), max(body.count("\n") for body in text.split("\ndefine "))
        if effort < Effort.FULL or longest > _LONGEST_FOR_O2:
            passes = llvm.create_new_module_pass_manager()
            passes.add_always_inliner_pass()
            passes.add_global_dead_code_eliminate_pass()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        else:
            passes = builder.getModulePassManager()
        passes.run(module, builder)
        # llvmlite's own `close` finds another base's `_dispose` first, which frees nothing.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()
        return module

    def key(self, text: str) -> str:
        return disk.key_of(self.identity, hashlib.sha256(text.encode()).hexdigest())

    def compile(self, text: str, *, cache: bool) -> bytes:
        """An object file. It follows from the text, so one from the disk is never stale."""
        key = self.key(text)
        image = disk.read(key) if cache else None
        if image is None:
            machine = self._quick_machine if Effort.of(text) is Effort.NONE else self.machine
            image = bytes(machine.emit_object(self.optimized(text)))
            if cache:
                disk.write(key, image)
        if cache:
            self.keep_runtime()
        return image

    def keep_runtime(self) -> None:
        if disk.is_usable() and disk.read(self._runtime_key) is None and disk.source_stamp() == disk.SOURCE:
            disk.write(self._runtime_key, self._runtime_image)

    def load(self, images: Sequence[bytes], symbols: Mapping[str, int]) -> Any:
        """A tracker that has the address of `@entry`. The code lives as long as it does."""
        replacements = {name: self.runtime[name] for name in complexes.REPLACED}  # the process's own would come first
        builder = self._library(images, {**replacements, **symbols}).add_jit_library("runtime").add_current_process()
        return builder.export_symbol("entry").link(self.jit, next(self.names))


def _source(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "runtime", name), encoding="utf-8") as file:
        return file.read()


@functools.cache
def _engine() -> Engine:
    return Engine()


def engine() -> Engine:
    with LOCK:
        return _engine()


system.at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
