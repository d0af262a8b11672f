"""Choose an OpenCL device that takes SPIR-V, and be its `Driver`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import math
import os
import struct
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tanjit import environment
from tanjit.backends.gpu import products
from tanjit.backends.gpu.driver import GPU, BuiltKernel, Command, enqueue
from tanjit.backends.gpu.opencl import intel_cpu
from tanjit.errors import CompileError, Position

VARIABLE = "TANJIT_SPIRV_DEVICE"
_WORD, _MASK = struct.Struct("Q").pack, 2**64 - 1
_GET_A_DRIVER = (
    "Install your GPU's OpenCL driver, or one for the CPU: `pip install intel-opencl-rt intel-cmplr-lib-rt`"
    " on x86-64 Linux, or conda-forge's `pocl-cpu`."
)
_LACKS = {
    "cl_khr_fp64": ("float64", "Python's floats and the totals of float32 sums are float64 too. "),
    "cl_khr_fp16": ("float16", "Convert to float32 before the call. "),
    "cl_khr_int64_base_atomics": ("64-bit atomics, which a scatter-add needs", ""),
}


def opencl() -> Any:
    try:
        return importlib.import_module("pyopencl")
    except ImportError:
        raise CompileError("backend='spirv' needs pyopencl", "Run `pip install 'tanjit[spirv]'`.") from None


class Device:
    kept_bytes = 2**30

    def __init__(self, raw: Any) -> None:
        cl = self.cl = opencl()
        self.raw, self.name, self.process = raw, raw.name.strip(), os.getpid()
        self.context = intel_cpu.sound_context(cl, raw)
        self.queue = cl.CommandQueue(self.context)
        self.allocations = 0
        self.largest_buffer: int = raw.max_mem_alloc_size
        self.extensions = set(raw.extensions.split())
        self.units: int = raw.max_compute_units
        self.largest_sides: list[int] = raw.max_work_item_sizes
        self.is_cpu = bool(raw.type & cl.device_type.CPU)
        self.occupancy = dataclasses.replace(GPU, memory=self.largest_buffer)
        side = min(math.isqrt(raw.max_work_group_size), *self.largest_sides[:2])
        self.tile = products.largest_tile(side, raw.local_mem_size)

    def description(self) -> dict[str, Any]:
        raw = self.raw
        return {
            "device": self.name,
            "platform": raw.platform.name,
            "driver": raw.driver_version,
            "compute_units": self.units,
            "max_work_group_size": raw.max_work_group_size,
            "max_sub_groups": self._optional("max_num_sub_groups"),
            "sub_group_size": self._optional("warp_size_nv") or self._optional("wavefront_width_amd"),
            "local_memory_bytes": raw.local_mem_size,
            "max_buffer_bytes": raw.max_mem_alloc_size,
        }

    def _optional(self, limit: str) -> int | None:
        """One that only some drivers tell."""
        try:
            return int(getattr(self.raw, limit))
        except (self.cl.Error, AttributeError):
            return None

    def require(self, extensions: Mapping[str, Position]) -> None:
        for extension, position in extensions.items():
            if extension not in self.extensions:
                what, hint = _LACKS[extension]
                remedy = f"{hint}Name a device that has {extension} in {VARIABLE}, or use backend='cpu'."
                raise CompileError(f"the device {self.name!r} has no {what}", remedy, position)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        if os.getpid() != self.process:
            cause = "an OpenCL driver does not work in a process that was forked after its first use"
            raise CompileError(cause, "Start processes with multiprocessing's 'spawn' method.")
        try:
            yield
        except self.cl.MemoryError as error:
            raise MemoryError(f"the device {self.name!r} is out of memory: {error}") from None

    def allocate(self, size: int) -> Any:
        self.allocations += 1
        return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE, size)

    def copy(self, target: Any, source: Any, size: int) -> None:
        self.cl.enqueue_copy(self.queue, target, source, byte_count=size)

    def write(self, buffer: Any, start: int, data: np.ndarray[Any, Any] | bytes) -> None:
        if isinstance(data, bytes):
            self.cl.enqueue_fill_buffer(self.queue, buffer, data, start, len(data))
        else:
            self.cl.enqueue_copy(self.queue, buffer, data, dst_offset=start)

    def read(self, buffer: Any, start: int, into: np.ndarray[Any, Any]) -> None:
        self.cl.enqueue_copy(self.queue, into, buffer, src_offset=start)

    def batched(self, buffer: Any, commands: Sequence[Command]) -> Callable[[Any], None]:
        return functools.partial(enqueue, self, commands)

    def wait(self) -> None:
        self.queue.finish()

    def build(self, module: bytes, names: Iterable[str]) -> dict[str, BuiltKernel]:
        cl = self.cl
        exact = self.raw.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        try:
            # A driver may log its success.
            with self.calling(), warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                built = cl.Program(self.context, module).build(["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(exact))
        except cl.Error as error:
            remedy = f"Upgrade the driver, name another device in {VARIABLE}, or use backend='cpu'."
            raise CompileError(f"the driver of {self.name!r} could not build the kernels: {error}", remedy) from None
        return {name: _Kernel(self, cl.Kernel(built, name)) for name in names}


class _Kernel:
    """It sets only the arguments that have changed since its last launch."""

    def __init__(self, device: Device, raw: Any) -> None:
        self.device, self.raw, self.allocations = device, raw, 0
        self.words: list[int | None] = [None] * (raw.num_args - 1)
        info = device.cl.kernel_work_group_info
        self.largest_group = raw.get_work_group_info(info.WORK_GROUP_SIZE, device.raw)
        self.smallest_group = raw.get_work_group_info(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device.raw)

    def launch(self, buffer: Any, words: Sequence[int], groups: Sequence[int], sides: Sequence[int]) -> None:
        device = self.device
        if self.allocations != device.allocations:
            self.raw.set_arg(0, buffer)
            self.allocations = device.allocations
        for k, word in enumerate(words):
            if word != self.words[k]:
                self.words[k] = None  # in case of an interrupt
                self.raw.set_arg(k + 1, _WORD(word & _MASK))
                self.words[k] = word
        size = tuple([n * side for n, side in zip(groups, sides)])
        device.cl.enqueue_nd_range_kernel(device.queue, self.raw, size, tuple(sides))


def chosen() -> Device:
    """The one that the environment names, or else the first GPU, or else the first."""
    cl, found, name = opencl(), _devices(), environment.text(VARIABLE)
    if not found:
        raise CompileError("backend='spirv' found no OpenCL driver", _GET_A_DRIVER)
    listing = ", ".join(repr(_title(raw)) for raw in found)
    if name:
        found = [raw for raw in found if name.lower() in _title(raw).lower()]
        if not found:
            raise CompileError(f"no OpenCL device has {name!r} in its name", f"Set {VARIABLE} to one of {listing}.")
    elif "PYOPENCL_CTX" in os.environ:
        try:
            found = cl.choose_devices(interactive=False)
        except (cl.Error, RuntimeError, LookupError) as error:
            raise CompileError(f"PYOPENCL_CTX names no device: {error}", f"There are {listing}.") from None
    usable = [raw for raw in found if _takes_spirv(raw)]
    if not usable:
        cause = f"the driver of {', '.join(repr(_title(raw)) for raw in found)} does not take 64-bit SPIR-V 1.2"
        raise CompileError(cause, _GET_A_DRIVER)
    return _opened(min(usable, key=lambda raw: not raw.type & cl.device_type.GPU))


_opened = functools.cache(Device)


def _title(raw: Any) -> str:
    return f"{raw.name.strip()} ({raw.platform.name.strip()})"


def _takes_spirv(raw: Any) -> bool:
    try:
        versions = raw.il_version.split()
    except (opencl().Error, AttributeError):  # older than OpenCL 2.1
        return False
    return raw.address_bits == 64 and any(x.startswith("SPIR-V_") and x >= "SPIR-V_1.2" for x in versions)


def _devices() -> list[Any]:
    cl, found = opencl(), []
    with intel_cpu.registered(), contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):  # a driver with no device
                found += platform.get_devices()
    return found
