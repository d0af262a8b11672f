"""What is known of the processor, beyond LLVM's name for it."""

from __future__ import annotations

import functools
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm

_SYSCTLS = {"L1 data": "hw.l1dcachesize", "L1 instruction": "hw.l1icachesize", "L2": "hw.l2cachesize"}


@functools.cache
def has_fma() -> bool:
    """Whether it can multiply and add with one rounding. Only an old x86 can't."""
    return platform.machine() != "x86_64" or bool(llvm.get_host_cpu_features().get("fma"))


@functools.cache
def vector_bytes() -> int:
    features = llvm.get_host_cpu_features()
    return 64 if features.get("avx512vl") else 32 if features.get("avx") else 16


def caches() -> dict[str, int]:
    """The bytes in each cache that the first core sees. It is empty where the system does not say."""
    try:
        if sys.platform == "darwin":
            sizes = subprocess.check_output(["sysctl", "-n", *_SYSCTLS.values()], text=True).split()
            return dict(zip(_SYSCTLS, map(int, sizes)))
        return dict(map(_described, sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))))
    except (OSError, ValueError, subprocess.CalledProcessError):
        return {}


def _described(folder: Path) -> tuple[str, int]:
    level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
    return f"L{level} {kind.lower()}".removesuffix(" unified"), int(size.removesuffix("K")) * 1024
