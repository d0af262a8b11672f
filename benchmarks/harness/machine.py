"""The hardware and versions that a measurement belongs to."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from importlib import metadata
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    processor = platform.processor() or "unknown processor"
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    return f"{processor}, {usable_cores()} cores, {platform.system()} {platform.machine()}"


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for package in ("tanjit", "numpy", "llvmlite", "numba", "jax"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def description() -> str:
    return f"{hardware()}. {', '.join(f'{name} {version}' for name, version in versions().items())}."
