"""Windows on x86-64. `posix.py` says what each name is for."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import stat
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_size_t, c_uint32, c_void_p
from pathlib import Path

from tanjit.system.symbol_tables import global_symbols, imported_libraries

assert sys.platform == "win32"

__all__ = [
    "CODE_MODEL", "COMPLEX_BY_ADDRESS", "ERRNO", "HAS_JIT_LINK", "USUAL_STACK", "allowed_cores", "at_fork", "caches",
    "core_quotas", "file_of", "folder_of_caches", "imports_of", "is_own_folder", "make_private_folder", "memory_limits",
    "physical_memory", "read_own_file", "runtime", "stack_size", "symbol", "user",
]  # fmt: skip

# Not `ctypes.windll`, whose functions are shared with all other users of ctypes.
_kernel, _security = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))
_kernel.GetModuleHandleW.restype = _kernel.GetProcAddress.restype = c_void_p
_THIS_PROCESS = c_void_p(-1)


def _require(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


# Machine code

CODE_MODEL = {"reloc": "static", "codemodel": "jitdefault"}
"""This gives ELF object files with addresses of 64 bits. llvmlite has no JITLink here, and the older linker makes no
stubs for data, and may put even the sections of one file far apart."""
HAS_JIT_LINK = False
COMPLEX_BY_ADDRESS = True
ERRNO = "_errno"


def runtime() -> str:
    return Path(__file__).with_suffix(".ll").read_text(encoding="utf-8")


def imports_of(images: Sequence[bytes]) -> dict[str, int]:
    """A process has several C libraries, and LLVM would take each name from the last that was loaded."""
    symbols = [entry for image in images for entry in global_symbols(image)]
    defined = {name for name, is_defined in symbols if is_defined}
    return {name: found for name, _ in symbols if name not in defined and (found := _system_symbol(name))}


@functools.cache
def _system_symbol(name: str) -> int | None:
    return _first_in([sys.dllhandle, *map(_kernel.GetModuleHandleW, ("ucrtbase", "kernel32", "ntdll"))], name)


def symbol(file: str, name: str) -> int | None:
    return _first_in(_with_dependencies(file), name)


def _first_in(modules: Sequence[int], name: str) -> int | None:
    return next(filter(None, (_kernel.GetProcAddress(c_void_p(module), name.encode()) for module in modules)), None)


@functools.cache
def _with_dependencies(file: str) -> list[int]:
    """The nearest come first."""
    modules = [ctypes.CDLL(file)._handle]
    for module in modules:
        for name in imported_libraries(module):
            if (found := _kernel.GetModuleHandleW(name)) and found not in modules:
                modules.append(found)
    return modules


def file_of(address: int) -> str:
    module, name = c_void_p(), ctypes.create_unicode_buffer(2**15)
    _require(_kernel.GetModuleHandleExW(6, c_void_p(address), byref(module)))  # by address, taking no reference
    _require(_kernel.GetModuleFileNameW(module, name, len(name)))
    return name.value


# Processes and threads

USUAL_STACK = 1_900_000
"""`python.exe` asks for 2 MB or more, for all its threads."""


def at_fork(**hooks: Callable[[], object]) -> None:
    """There is no fork."""


def stack_size() -> int | None:
    bottom, top = c_size_t(), c_size_t()
    _kernel.GetCurrentThreadStackLimits(byref(bottom), byref(top))
    return top.value - bottom.value


# The machine


def allowed_cores() -> int:
    """A process that is on several groups of processors has no mask."""
    own, everyones = c_size_t(), c_size_t()
    _require(_kernel.GetProcessAffinityMask(_THIS_PROCESS, byref(own), byref(everyones)))
    return own.value.bit_count() or os.cpu_count() or 1


def core_quotas() -> Iterator[int]:
    """Those of a job object are not read."""
    yield from ()


def physical_memory() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # a `MEMORYSTATUSEX`, which starts with its size
    _require(_kernel.GlobalMemoryStatusEx(status))
    return int(status[1])


def memory_limits() -> Iterator[int]:
    """Those of a job object are not read."""
    yield from ()


def caches() -> dict[str, int]:
    _kernel.GetLogicalProcessorInformation(None, byref(needed := c_uint32()))  # it fails, and says how many bytes
    records = ctypes.create_string_buffer(needed.value)
    _require(_kernel.GetLogicalProcessorInformation(records, byref(needed)))
    kinds = ("", " instruction", " data", " trace")
    return {
        f"L{level}{kinds[kind]}": size
        for cores, relation, level, size, kind in struct.iter_unpack("QI4xB3xII4x", records.raw)
        if relation == 2 and cores & 1  # RelationCache
    }


# The user's own files

_TOKEN_USER, _TOKEN_OWNER = 1, 4
_FILE, _OWNER, _ACCESS, _NOT_INHERITED = 1, 1, 4, 0x80000000


def user() -> str:
    return _token_sid(_TOKEN_USER)


@functools.cache
def _token_sid(which: int) -> str:
    token, record = c_void_p(), (c_void_p * 16)()  # which starts with the address of the SID, and has room for that
    _require(_security.OpenProcessToken(_THIS_PROCESS, 8, byref(token)))  # TOKEN_QUERY
    try:
        _require(_security.GetTokenInformation(token, which, record, ctypes.sizeof(record), byref(c_uint32())))
    finally:
        _kernel.CloseHandle(token)
    return _text_of(c_void_p(record[0]))


@contextlib.contextmanager
def _allocated() -> Iterator[c_void_p]:
    """A pointer, for a function that sets it to memory of the system's."""
    try:
        yield (pointer := c_void_p())
    finally:
        _kernel.LocalFree(pointer)


def _text_of(sid: c_void_p) -> str:
    with _allocated() as text:
        _require(_security.ConvertSidToStringSidW(sid, byref(text)))
        return ctypes.wstring_at(text)


def folder_of_caches() -> str | None:
    local = os.environ.get("LOCALAPPDATA", "")
    return local if os.path.isabs(local) and os.path.isdir(local) else None


def is_own_folder(path: str) -> bool:
    return _is_own(path, stat.S_IFDIR)


def make_private_folder(path: str) -> None:
    """What is made in it inherits its list of who may open it: the user, the system and its administrators."""
    rules = "D:P" + "".join(f"(A;OICI;FA;;;{who})" for who in (user(), "SY", "BA"))
    with _allocated() as descriptor:
        _require(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(rules, 1, byref(descriptor), None))
        if _kernel.CreateDirectoryW(path, (c_void_p * 3)(24, descriptor, 0)):  # a `SECURITY_ATTRIBUTES`
            return
        if not is_own_folder(path):
            raise PermissionError(path)
        _require(_security.SetFileSecurityW(path, c_uint32(_ACCESS | _NOT_INHERITED), descriptor))


def read_own_file(path: str) -> bytes:
    """Its folder keeps other users from writing to it."""
    with open(path, "rb") as file:  # while it is open, no other can take its place
        if not _is_own(path, stat.S_IFREG):
            raise PermissionError(path)
        return file.read()


def _is_own(path: str, kind: int) -> bool:
    """What an administrator makes belongs to all administrators, who are then the token's owner."""
    found = os.lstat(path)
    if stat.S_IFMT(found.st_mode) != kind or found.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return False
    with _allocated() as descriptor:
        owner = c_void_p()
        if error := _security.GetNamedSecurityInfoW(
            path, _FILE, _OWNER, byref(owner), None, None, None, byref(descriptor)
        ):
            raise ctypes.WinError(error)
        return _text_of(owner) in (user(), _token_sid(_TOKEN_OWNER))
