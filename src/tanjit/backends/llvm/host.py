"""What the operating system says of the processor's caches."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

_SYSCTLS = {"L1 data": "hw.l1dcachesize", "L1 instruction": "hw.l1icachesize", "L2": "hw.l2cachesize"}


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
