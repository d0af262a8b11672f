"""What is known of the processor, beyond LLVM's name for it."""

from __future__ import annotations

import functools

import llvmlite.binding as llvm


@functools.cache
def has_fma() -> bool:
    """Whether it can multiply and add with one rounding. Only an old x86 can't."""
    return bool(llvm.get_host_cpu_features().get("fma", True))


@functools.cache
def vector_bytes() -> int:
    features = llvm.get_host_cpu_features()
    return 64 if features.get("avx512vl") else 32 if features.get("avx") else 16
