"""The memory of this process, and tests that need a process of their own."""

import ctypes
import functools
import importlib
import inspect
import mmap
import multiprocessing
import struct
import sys

import pytest

import tanjit.api.compiled

CAN_FORK = "fork" in multiprocessing.get_all_start_methods()
needs_fork = pytest.mark.skipif(not CAN_FORK, reason="this system has no fork")
measures_memory = pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="it asks Linux or Windows")


def resident():
    if sys.platform != "win32":
        return _statm(1)
    counters = (ctypes.c_size_t * 9)()
    assert ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
    return counters[2]


def mapped():
    if sys.platform != "win32":
        return _statm(0)
    region, address, total = ctypes.create_string_buffer(48), 0, 0
    while ctypes.windll.kernel32.VirtualQuery(ctypes.c_void_p(address), region, ctypes.c_size_t(48)):
        size, state = struct.unpack_from("QI", region, 24)
        address, total = address + size, total + size * (state != 0x10000)  # MEM_FREE
    return total


def _statm(column):
    with open("/proc/self/statm") as file:
        return int(file.read().split()[column]) * mmap.PAGESIZE


def in_own_process(test):
    """For a test that may kill its process, or that leaves it unfit for others."""

    @functools.wraps(test)
    def run(**arguments):
        context = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
        child = context.Process(target=_run, args=(test.__module__, test.__name__, arguments))
        child.start()
        child.join(200)
        child.kill()
        assert child.exitcode == 0

    return pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")(run)


def _run(module, name, arguments):
    tanjit.api.compiled.ALWAYS_STRICT = True
    inspect.unwrap(getattr(importlib.import_module(module), name))(**arguments)
