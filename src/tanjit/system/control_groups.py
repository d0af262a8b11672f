"""The limits of the control groups that this process is in, as in a container. Only Linux has any."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def memory_limits() -> Iterator[int]:
    """Each in bytes."""
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                yield int((group / name).read_text())


def core_quotas() -> Iterator[int]:
    """Each in cores, rounded up. A group with no quota has "max" or -1 for it, or no such file."""
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    yield -(-quota // period)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's groups for a controller, in versions 1 and 2, and of those that contain them."""
    try:
        memberships, mounts = (os.fsdecode(Path("/proc/self", name).read_bytes()) for name in ("cgroup", "mountinfo"))
    except OSError:
        return
    places = {
        "cgroup" if controllers else "cgroup2": PurePosixPath(place)
        for controllers, place in re.findall(r"(?m)^\d+:([^:\n]*):(.*)", memberships)
        if not controllers or controller in controllers.split(",")
    }
    for root, point, kind, options in re.findall(r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)", mounts):
        if kind in places and (kind == "cgroup2" or controller in options.split(",")):
            root, point = _unescaped(root), _unescaped(point)
            if places[kind].is_relative_to(root):  # a container is given only its own part of the tree
                inner = places[kind].relative_to(root)
                yield from (Path(point, group) for group in (inner, *inner.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
