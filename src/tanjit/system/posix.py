"""Linux and macOS."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import resource
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tanjit.system import control_groups
from tanjit.system.control_groups import core_quotas

assert sys.platform != "win32"

__all__ = [
    "CODE_MODEL", "COMPLEX_BY_ADDRESS", "ERRNO", "HAS_JIT_LINK", "USUAL_STACK", "allowed_cores", "at_fork", "caches",
    "core_quotas", "file_of", "folder_of_caches", "imports_of", "is_own_folder", "make_private_folder", "memory_limits",
    "physical_memory", "read_own_file", "runtime", "stack_size", "symbol", "user",
]  # fmt: skip

# Machine code

CODE_MODEL = {"reloc": "pic", "codemodel": "small"}
"""For llvmlite's target machine. JITLink makes stubs for what is far away."""
HAS_JIT_LINK = True
COMPLEX_BY_ADDRESS = False
"""Whether C passes and returns a double complex through memory, and not as two doubles."""
ERRNO = "__error" if sys.platform == "darwin" else "__errno_location"
"""The C function that gives the address of this thread's `errno`."""


def runtime() -> str:
    """The LLVM IR that defines `@os_*`."""
    constants = {name: getattr(mmap, name, 0) for name in ("MADV_HUGEPAGE", "MADV_FREE")}
    constants["MAP_FOR_STACKS"] = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_STACK", 0)
    constants["CLOCK_MONOTONIC"] = time.CLOCK_MONOTONIC
    lines = (f"@{name} = private constant i32 {number}" for name, number in constants.items())
    return "\n".join([Path(__file__).with_suffix(".ll").read_text(encoding="utf-8"), *lines])


def imports_of(images: Sequence[bytes]) -> dict[str, int]:
    """The addresses that these object files need, and that LLVM's own search of the process may get wrong."""
    return {}


def symbol(file: str, name: str) -> int | None:
    """Its address, in a library that is loaded or in one that this depends on."""
    found = getattr(_library(file), name, None)
    return ctypes.cast(found, ctypes.c_void_p).value if found else None


@functools.cache
def _library(file: str | None) -> ctypes.CDLL:
    return ctypes.CDLL(file)


def file_of(address: int) -> str:
    """That of the library which has it."""
    info = (ctypes.c_char_p * 4)()  # a `Dl_info`, which starts with the file's name
    _library(None).dladdr(ctypes.c_void_p(address), info)
    return os.fsdecode(info[0] or b"")


# Processes and threads

USUAL_STACK = 8 * 2**20
"""The bytes that a thread has at least, unless the user asked for fewer."""
at_fork = os.register_at_fork


def stack_size() -> int | None:
    """Of this thread. Only Linux is asked: on macOS, Python gives each a large stack unless it is told otherwise."""
    libc, attributes, bottom, size = _library(None), (ctypes.c_int64 * 16)(), ctypes.c_void_p(), ctypes.c_size_t()
    if sys.platform != "linux" or libc.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes):
        return None
    libc.pthread_attr_getstack(attributes, ctypes.byref(bottom), ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return size.value


# The machine


def allowed_cores() -> int:
    """By the process's affinity alone."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def physical_memory() -> int:
    """In bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def memory_limits() -> Iterator[int]:
    """Those that this process is under, in bytes."""
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    yield from (limit for limit in own if limit > 0)
    yield from control_groups.memory_limits()


def caches() -> dict[str, int]:
    """The bytes in each cache that the first core sees. It is empty where the system does not say."""
    import subprocess

    try:
        if sys.platform == "darwin":
            names = {"L1 data": "hw.l1dcachesize", "L1 instruction": "hw.l1icachesize", "L2": "hw.l2cachesize"}
            return dict(zip(names, map(int, subprocess.check_output(["sysctl", "-n", *names.values()]).split())))
        return dict(map(_described, sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))))
    except (OSError, ValueError, subprocess.CalledProcessError):
        return {}


def _described(folder: Path) -> tuple[str, int]:
    level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
    return f"L{level} {kind.lower()}".removesuffix(" unified"), int(size.removesuffix("K")) * 1024


# The user's own files


def user() -> str:
    """A name that no other user has, and that a file may have."""
    return str(os.geteuid())


def folder_of_caches() -> str | None:
    """Where programs keep theirs, for a user who has a home."""
    # XDG's rule is to ignore a path that is not absolute.
    if os.path.isabs(named := os.path.expanduser(os.environ.get("XDG_CACHE_HOME", ""))):
        return named
    home = os.environ.get("HOME", os.path.expanduser("~"))
    if os.path.isabs(home) and os.path.isdir(home):
        return os.path.join(home, "Library/Caches" if sys.platform == "darwin" else ".cache")
    return None


def is_own_folder(path: str) -> bool:
    """A link is none. It raises FileNotFoundError if nothing is there."""
    return _is_own(os.lstat(path), stat.S_IFDIR)


def make_private_folder(path: str) -> None:
    """One that is there already must be the user's own. No other user can then open it."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    if not _is_own(found := os.lstat(path), stat.S_IFDIR):
        raise PermissionError(path)
    if found.st_mode & 0o077:
        os.chmod(path, found.st_mode & 0o700)


def read_own_file(path: str) -> bytes:
    """It raises OSError for anything but a plain file that only this user can have written."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if not _is_own(found := os.fstat(file.fileno()), stat.S_IFREG) or found.st_mode & 0o022:
            raise PermissionError(path)
        return file.read()


def _is_own(found: os.stat_result, kind: int) -> bool:
    return stat.S_IFMT(found.st_mode) == kind and found.st_uid == os.geteuid()
