"""One of NVIDIA's GPUs as a `Driver`.

It uses the device's primary context, as other libraries do, and a stream of its own, which is idle between calls.
"""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import itertools
import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from tanjit.backends.gpu import layout
from tanjit.backends.gpu.cuda import library, routines
from tanjit.backends.gpu.cuda.assembler import CAPABILITY
from tanjit.backends.gpu.cuda.library import Constant, DriverError, Library
from tanjit.backends.gpu.cuda.writer import SLAB, PTXWriter
from tanjit.backends.gpu.driver import GPU, BuiltKernel, Command, Written
from tanjit.errors import CompileError

_MASK = 2**64 - 1
_MOST_PARAMETERS = len(SLAB) + 1 + len(layout.Preamble._fields) + layout.MAX_WORDS


class Owned:
    """Something of the driver's. It may be dropped on any thread and at any time, so it is only released later."""

    __slots__ = ("dropped", "handle", "release")

    def __init__(self, device: Device, handle: int, release: str) -> None:
        self.dropped, self.handle, self.release = device.dropped, handle, release

    def __del__(self) -> None:
        self.dropped.append((self.release, self.handle))


class Device:
    is_cpu = False

    def __init__(self, cuda: Library, ordinal: int) -> None:
        self.cuda, self.ordinal = cuda, ordinal
        self.raw = cuda.made(c_int, "cuDeviceGet", ordinal)
        cuda.call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), self.raw)
        self.name = name.value.decode()
        major, minor = self._attributes(Constant.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 2)
        self.capability = f"{major}.{minor}"
        if (major, minor) < CAPABILITY:
            needed = "backend='cuda' needs {}.{} or later".format(*CAPABILITY)
            cause = f"the GPU {self.name!r} has compute capability {self.capability}, and {needed}"
            raise CompileError(cause, "Choose another GPU with CUDA_VISIBLE_DEVICES, or use backend='cpu'.")
        (self.units,) = self._attributes(Constant.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        self.largest_sides = self._attributes(Constant.CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 3)
        self.largest_grid = self._attributes(Constant.CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 3)
        self.largest_buffer = cuda.made(c_size_t, "cuDeviceTotalMem_v2", self.raw)
        self.kept_bytes = self.largest_buffer // 4
        self.occupancy = dataclasses.replace(GPU, memory=self.largest_buffer, has_routine=routines.has)
        self.context = cuda.made(c_void_p, "cuDevicePrimaryCtxRetain", self.raw)
        self.lock = threading.RLock()
        self.dropped: list[tuple[str, int]] = []
        self.sent: list[bytes] = []
        """What the stream may still have to read."""
        self.parameters = (c_uint64 * _MOST_PARAMETERS)()
        """Those of the next launch. The driver copies them, and takes the low half of a word for a narrow one."""
        start = ctypes.addressof(self.parameters)
        self.pointers = (c_void_p * _MOST_PARAMETERS)(*range(start, start + 8 * _MOST_PARAMETERS, 8))
        with self._current():
            self.stream = cuda.made(c_void_p, "cuStreamCreate", Constant.CU_STREAM_NON_BLOCKING)

    def _attributes(self, first: int, count: int = 1) -> list[int]:
        return [self.cuda.made(c_int, "cuDeviceGetAttribute", first + k, self.raw) for k in range(count)]

    def description(self) -> dict[str, Any]:
        return {
            "device": self.name,
            "compute_capability": self.capability,
            "driver": f"CUDA {self.cuda.version}",
            "multiprocessors": self.units,
            "shared_memory_bytes": self._attributes(Constant.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)[0],
            "memory_bytes": self.largest_buffer,
        }

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        self.cuda.call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            self.cuda.made(c_void_p, "cuCtxPopCurrent_v2")

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        self.cuda.require_own_process()
        with self.lock, self._current():
            try:
                yield
            finally:
                self._release()

    def _release(self) -> None:
        self.wait()
        while self.dropped:
            self.cuda.call(*self.dropped.pop())

    def allocate(self, size: int) -> Owned:
        if self.dropped:
            self._release()
        try:
            return Owned(self, self.cuda.made(c_uint64, "cuMemAlloc_v2", size), "cuMemFree_v2")
        except MemoryError:
            raise MemoryError(f"the GPU {self.name!r} is out of memory: it has no room for {size} bytes") from None

    def copy(self, target: Owned, source: Owned, size: int) -> None:
        self.cuda.call("cuMemcpyDtoDAsync_v2", target.handle, source.handle, size, self.stream)

    def copy_in(self, buffer: Owned, start: int, address: int, size: int) -> None:
        self.cuda.call("cuMemcpyDtoDAsync_v2", buffer.handle + start, address, size, self.stream)

    def copy_out(self, address: int, buffer: Owned, start: int, size: int) -> None:
        self.cuda.call("cuMemcpyDtoDAsync_v2", address, buffer.handle + start, size, self.stream)

    def write(self, buffer: Owned, start: int, data: np.ndarray[Any, Any] | bytes) -> None:
        if isinstance(data, bytes):
            self.sent.append(data)
            self.cuda.call("cuMemcpyHtoDAsync_v2", buffer.handle + start, data, len(data), self.stream)
        else:
            self.cuda.call("cuMemcpyHtoDAsync_v2", buffer.handle + start, data.ctypes.data, data.nbytes, self.stream)
            self.wait()

    def read(self, buffer: Owned, start: int, into: np.ndarray[Any, Any]) -> None:
        self.cuda.call("cuMemcpyDtoHAsync_v2", into.ctypes.data, buffer.handle + start, into.nbytes, self.stream)
        self.wait()

    def wait(self) -> None:
        self.cuda.call("cuStreamSynchronize", self.stream)
        self.sent.clear()

    def wait_for(self, stream: int) -> None:
        """Wait for another library's stream."""
        with self._current():
            self.cuda.call("cuStreamSynchronize", stream)

    def captured(self, enqueue: Callable[[], None]) -> Owned:
        """A graph of what the function enqueues, none of which runs now."""
        graph = c_void_p()
        self.cuda.call("cuStreamBeginCapture_v2", self.stream, Constant.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            try:
                enqueue()
            finally:
                self.cuda.call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
            return Owned(self, self.cuda.made(c_void_p, "cuGraphInstantiateWithFlags", graph, 0), "cuGraphExecDestroy")
        finally:
            if graph:
                self.cuda.call("cuGraphDestroy", graph)

    def batched(self, buffer: Owned, commands: Sequence[Command]) -> Callable[[Any], None]:
        """What the host wrote is kept on the device, and the graph copies it from there."""
        data = [bytes(x.data) if isinstance(x, Written) else b"" for x in commands]
        kept = self.allocate(len(joined := b"".join(data) or b"\0"))
        self.write(kept, 0, joined)

        def enqueue() -> None:
            for command, piece, start in zip(commands, data, itertools.accumulate(map(len, data), initial=0)):
                if isinstance(command, Written):
                    self.copy_in(buffer, command.start, kept.handle + start, len(piece))
                else:
                    command.kernel.launch(buffer, *command[1:])

        return functools.partial(self._launch_graph, self.captured(enqueue), kept)

    def _launch_graph(self, graph: Owned, data: Owned, buffer: Owned) -> None:
        """It is given `data` only to keep that alive."""
        self.cuda.call("cuGraphLaunch", graph.handle, self.stream)

    multiply, run = routines.multiply, routines.run

    def build(self, module: bytes, names: Iterable[str]) -> dict[str, BuiltKernel]:
        self.cuda.require_own_process()
        with self._current():  # with no lock: a call that has it may be waiting for the compiler
            try:
                loaded = Owned(self, self.cuda.made(c_void_p, "cuModuleLoadData", module), "cuModuleUnload")
            except DriverError as error:
                remedy = "Upgrade the driver, or use backend='cpu'. For details, run `ptxas` on `tj.code_ptx`'s text."
                raise CompileError(f"NVIDIA's driver could not load the kernels: {error}", remedy) from None
            return {name: _Kernel(self, loaded, name) for name in names}


class _Kernel:
    smallest_group = PTXWriter.warp

    def __init__(self, device: Device, module: Owned, name: str) -> None:
        self.device, self.module = device, module
        self.raw = device.cuda.made(c_void_p, "cuModuleGetFunction", module.handle, name.encode())
        most = Constant.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        self.largest_group = device.cuda.made(c_int, "cuFuncGetAttribute", most, self.raw)

    def launch(self, buffer: Owned, words: Sequence[int], groups: Sequence[int], sides: Sequence[int]) -> None:
        device, (x, y, z, *_), block = self.device, (*groups, 1, 1), (*sides, 1, 1)[:3]
        _, most_y, most_z = device.largest_grid
        own = [buffer.handle, *(word & _MASK for word in words)]
        for first_z, first_y in itertools.product(range(0, z, most_z), range(0, y, most_y)):
            struct.pack_into(f"{len(SLAB) + len(own)}Q", device.parameters, 0, first_y, first_z, y, z, *own)
            slab = x, min(y - first_y, most_y), min(z - first_z, most_z)
            device.cuda.call("cuLaunchKernel", self.raw, *slab, *block, 0, device.stream, device.pointers, None)


def chosen(ordinal: int = 0) -> Device:
    """The driver numbers the devices that `CUDA_VISIBLE_DEVICES` leaves."""
    (cuda := library.loaded()).require_own_process()
    try:
        return _opened(cuda, ordinal)
    except DriverError as error:
        raise CompileError(f"NVIDIA's driver could not open GPU {ordinal}: {error}", "Use backend='cpu'.") from None


_opened = functools.cache(Device)
