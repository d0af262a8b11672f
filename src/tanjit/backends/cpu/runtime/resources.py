"""The cores and the memory that this process may use, by its own limits, its control groups and `OMP_NUM_THREADS`."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cores() -> int:
    return min([allowed_cores(), *_quotas(Path("/proc/self")), *asked_for("OMP_NUM_THREADS")])


def allowed_cores() -> int:
    """By its affinity alone."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def asked_for(*variables: str) -> Iterator[int]:
    """OpenMP takes a count for each level of nesting, as in "4,2". These are not ours, so a bad value is ignored."""
    for name in variables:
        outermost = os.environ.get(name, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost):
            yield int(outermost)


@functools.cache
def tape_ceiling() -> int:
    """The bytes at which a budget that follows the state stops: an eighth of the memory, in round figures."""
    return round(memory() // 8, -8)


def memory() -> int:
    """In bytes."""
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(limit for limit in own if limit > 0), *_memory_limits(Path("/proc/self"))])


def _memory_limits(process: Path) -> Iterator[int]:
    for group in _groups(process, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                yield int((group / name).read_text())


def _quotas(process: Path) -> Iterator[int]:
    """Each in cores, rounded up. A group with no quota has "max" or -1 for it, or no such file."""
    for group in _groups(process, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    yield -(-quota // period)


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's groups for a controller, in versions 1 and 2, and of those that contain them."""
    try:
        memberships, mounts = (os.fsdecode((process / name).read_bytes()) for name in ("cgroup", "mountinfo"))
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
