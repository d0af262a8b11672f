"""The driver's functions, called through ctypes as the real ones are. What `cuda.h` forbids is noted in `faults`.

A stream runs nothing until it is waited for, and reads the host's memory only then. New memory holds rubbish.
"""

import ctypes
import itertools
import math
import threading
import traceback
from collections import Counter
from types import SimpleNamespace

import numpy as np

from mock_cuda import machine
from tanjit.backends.gpu.cuda.library import PARAMETERS

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE, INVALID_PTX, ILLEGAL_ADDRESS = 1, 2, 100, 101, 218, 700
_WORDS = {
    NO_DEVICE: b"no CUDA-capable device is detected",
    ILLEGAL_ADDRESS: b"an illegal memory access was encountered",
}
_NEED_NO_CONTEXT = ("cuDriver", "cuGetError", "cuInit", "cuDevice", "cuCtxPush")
_WHILE_CAPTURING = ("cuLaunchKernel", "cuMemcpyDtoDAsync_v2", "cuStreamEndCapture")


class Refused(Exception):
    """With a status, for what a correct caller may meet too."""


class Stream:
    def __init__(self):
        self.work, self.captured = [], None

    def add(self, work):
        (self.work if self.captured is None else self.captured).append(work)

    def finish(self):
        while self.work:
            self.work.pop(0)()


def _put(kind, address, value):
    kind.from_address(address).value = value


class Driver:
    def __init__(self):
        self.version, self.devices, self.memory, self.free = 13000, 2, 2**31, 2**31
        self.attributes = {2: 1024, 3: 1024, 4: 64, 5: 2**31 - 1, 6: 65535, 7: 65535, 8: 49152, 16: 4, 75: 9, 76: 0}
        self.failing = {}
        """A status for a function to give."""
        self.faults, self.calls, self.to_host, self.to_device = [], Counter(), [], []
        self.objects, self.numbers, self.own, self.lent = {}, itertools.count(2**40, 16), {}, {}
        self.local, self.is_started, self.capturing = threading.local(), False, None
        self.library = SimpleNamespace(**{name: self._native(name) for name in PARAMETERS})

    def _native(self, name):
        def function(*args):
            self.calls[name] += 1
            try:
                assert self.is_started or name.startswith(_NEED_NO_CONTEXT[:3]), "before cuInit"
                assert self.contexts or name.startswith(_NEED_NO_CONTEXT), "with no context"
                assert name in _WHILE_CAPTURING or self.capturing != threading.get_ident(), "during a capture"
                return self.failing.get(name) or getattr(self, name)(*args) or 0
            except Refused as refusal:
                return refusal.args[0]
            except BaseException:
                self.faults.append(f"{name}: {traceback.format_exc()}")
                return INVALID_VALUE

        kinds = [ctypes.c_void_p if hasattr(x, "contents") else x for x in PARAMETERS[name]]
        callback = ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(function)
        bare = ctypes.cast(callback, ctypes.CFUNCTYPE(ctypes.c_int))  # as a library's functions are, at first
        bare.argtypes, bare.callback = None, callback
        return bare

    @property
    def contexts(self):
        return vars(self.local).setdefault("stack", [])

    def _new(self, out, x):
        self.objects[handle := next(self.numbers)] = x
        self.objects[handle, "context"] = self.contexts[-1]
        _put(ctypes.c_void_p, out, handle)

    def _get(self, handle):
        assert self.objects[handle, "context"] == self.contexts[-1], "of another context"
        return self.objects[handle]

    def _drop(self, handle):
        self._get(handle)
        self.require_rest()
        del self.objects[handle]

    def require_rest(self):
        assert not any(isinstance(x, Stream) and x.work for x in self.objects.values()), "while it may be in use"

    def ranges(self):
        return [*((start, start + len(x)) for start, x in self.own.items()), *self.lent]

    def _require_device(self, start, size):
        assert any(low <= start and start + size <= high for low, high in self.ranges()), "not the device's memory"

    # Devices and contexts

    def cuDriverGetVersion(self, out):
        _put(ctypes.c_int, out, self.version)

    def cuGetErrorString(self, status, out):
        _put(ctypes.c_char_p, out, _WORDS.get(status))

    def cuInit(self, flags):
        assert flags == 0
        self.is_started = self.devices > 0
        return 0 if self.is_started else NO_DEVICE

    def cuDeviceGet(self, out, ordinal):
        return _put(ctypes.c_int, out, ordinal) if ordinal < self.devices else INVALID_DEVICE

    def cuDeviceGetName(self, out, room, device):
        ctypes.memmove(out, name := b"Mock %d\0" % device, min(len(name), room))

    def cuDeviceGetAttribute(self, out, attribute, device):
        _put(ctypes.c_int, out, self.attributes[attribute])

    def cuDeviceTotalMem_v2(self, out, device):
        _put(ctypes.c_size_t, out, self.memory)

    def cuDevicePrimaryCtxRetain(self, out, device):
        _put(ctypes.c_void_p, out, 2**41 + device)

    def cuCtxPushCurrent_v2(self, context):
        assert context - 2**41 in range(self.devices)
        self.contexts.append(context)

    def cuCtxPopCurrent_v2(self, out):
        _put(ctypes.c_void_p, out, self.contexts.pop())

    def cuStreamCreate(self, out, flags):
        self._new(out, Stream())

    def cuStreamSynchronize(self, stream):
        assert self._get(stream).captured is None
        self._get(stream).finish()

    # Memory

    def cuMemAlloc_v2(self, out, size):
        assert size > 0
        if size > self.free:
            raise Refused(OUT_OF_MEMORY)
        padded = np.empty(size + 256, np.uint8)
        padded[: 2**24] = 0xFB
        memory = padded[-padded.ctypes.data % 256 :][:size]
        self.own[memory.ctypes.data], self.free = memory, self.free - size
        _put(ctypes.c_uint64, out, memory.ctypes.data)

    def cuMemFree_v2(self, address):
        self.require_rest()
        self.free += len(self.own.pop(address))

    def _copy(self, target, source, size, stream, *on_device):
        def copy():
            for address in on_device:
                self._require_device(address, size)
            ctypes.memmove(target, source, size)

        assert size > 0
        self._get(stream).add(copy)

    def cuMemcpyHtoDAsync_v2(self, target, source, size, stream):
        self.to_device.append(size)
        self._copy(target, source, size, stream, target)

    def cuMemcpyDtoHAsync_v2(self, target, source, size, stream):
        self.to_host.append(size)
        self._copy(target, source, size, stream, source)

    def cuMemcpyDtoDAsync_v2(self, target, source, size, stream):
        self._copy(target, source, size, stream, target, source)

    # Kernels

    def cuModuleLoadData(self, out, image):
        self._new(out, machine.kernels_of(ctypes.string_at(image).decode()))

    def cuModuleUnload(self, module):
        self._drop(module)

    def cuModuleGetFunction(self, out, module, name):
        self._new(out, (module, self._get(module)[name.decode()]))

    def cuFuncGetAttribute(self, out, attribute, function):
        assert attribute == 0 and self._get(function)
        _put(ctypes.c_int, out, 1024)

    def cuLaunchKernel(self, function, *args):
        (module, kernel), grid, block, (shared, stream, pointers, extra) = (
            self._get(function),
            args[:3],
            args[3:6],
            args[6:],
        )
        assert all(0 < n <= self.attributes[2 + k] for k, n in enumerate((*block, *grid))) and math.prod(block) <= 1024
        assert not shared and not extra and sum(kernel.sizes) <= 4096
        pointers = (ctypes.c_void_p * len(kernel.sizes)).from_address(pointers)
        words = [ctypes.string_at(pointer, size).ljust(8, b"\xff") for pointer, size in zip(pointers, kernel.sizes)]

        def run():
            assert module in self.objects, "its module is gone"
            fault = kernel.run(np.frombuffer(b"".join(words), np.int64), grid, block, self.ranges())
            assert not fault, f"{kernel.name}: {fault}"

        self._get(stream).add(run)

    def cuStreamBeginCapture_v2(self, stream, mode):
        assert mode in range(3)
        self._get(stream).captured, self.capturing = [], threading.get_ident()

    def cuStreamEndCapture(self, stream, out):
        assert self._get(stream).captured is not None
        self._new(out, self._get(stream).captured)
        self._get(stream).captured = self.capturing = None

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        assert flags == 0 and type(self._get(graph)) is list
        self._new(out, tuple(self._get(graph)))

    def cuGraphLaunch(self, graph, stream):
        assert type(self._get(graph)) is tuple
        self._get(stream).work += self._get(graph)

    def cuGraphDestroy(self, graph):
        assert type(self._get(graph)) is list
        del self.objects[graph]

    def cuGraphExecDestroy(self, graph):
        assert type(self._get(graph)) is tuple
        self._drop(graph)
