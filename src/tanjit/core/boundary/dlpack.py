"""Arrays that CuPy, PyTorch or JAX has on an NVIDIA GPU, as DLPack describes them.

The compiler sees such an array as its *outline*: a NumPy array of the same dtype, shape and strides, over zeros that
take no room. Its contents are never looked at.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tanjit.core.boundary.owners import Owner, owner_of
from tanjit.core.types import DTYPES, DType
from tanjit.errors import CompileError

GPU_TYPES = frozenset({2, 13})
"""DLPack's `kDLCUDA` and `kDLCUDAManaged`."""
_DTYPES = {({"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[x.kind], 8 * x.itemsize, 1): x for x in DTYPES}
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def strided_bounds(start: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """A strided array's first byte, and the one after its last."""
    if 0 in shape:
        return start, start
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides)]
    return start + sum(min(x, 0) for x in reaches), start + sum(max(x, 0) for x in reaches) + itemsize


@dataclass(frozen=True, eq=False)
class GpuArray:
    """Strides are in bytes."""

    array: Any
    owner: Owner
    ordinal: int
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def bounds(self) -> tuple[int, int]:
        return strided_bounds(self.address, self.shape, self.strides, self.dtype.itemsize)

    def precede(self, stream: int) -> None:
        """Have that stream wait for all that its owner has enqueued on it."""
        with self.owner.on_device_of(self.array):
            self.array.__dlpack__(stream=stream)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        low, high = self.bounds()
        start = _zeros((high - low).bit_length()).ctypes.data + low % 16 + self.address - low
        data = start, not self.owner.is_writable(self.array)
        return {"version": 3, "data": data, "typestr": self.dtype.str, "shape": self.shape, "strides": self.strides}


@functools.cache
def _zeros(bits: int) -> np.ndarray[Any, Any]:
    return np.frombuffer(mmap.mmap(-1, 2**bits + 16, mmap.MAP_PRIVATE | _NO_RESERVE), np.uint8)


def is_on_gpu(x: Any) -> bool:
    try:
        return owner_of(x) is not None and x.__dlpack_device__()[0] in GPU_TYPES
    except (BufferError, ValueError):  # it is on several devices, or on one that DLPack has no name for
        return False


def described(x: Any) -> GpuArray | None:
    """None unless it is on a GPU, with one of our dtypes."""
    if not is_on_gpu(x) or not (owner := owner_of(x)):
        return None
    try:
        with owner.on_device_of(x):
            capsule = owner.export(x)
    except BufferError as error:
        remedy = "Pass a plain copy of it. For PyTorch's derivatives, use `tanjit.interop.to_torch`."
        raise CompileError(f"an array on the GPU can't be used where it lies: {error}", remedy) from None
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    if (dtype := _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))) is None:
        return None
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = (
        tensor.strides[: tensor.ndim] if tensor.strides else [int(np.prod(shape[k + 1 :])) for k in range(len(shape))]
    )
    strides = tuple(step * dtype.itemsize for step in steps)
    return GpuArray(x, owner, int(x.__dlpack_device__()[1]), tensor.data + tensor.byte_offset, dtype, shape, strides)


_OUTLINES = weakref.WeakValueDictionary[tuple[Any, ...], np.ndarray[Any, Any]]()
"""An array that is passed twice has one outline, as `is` may ask."""


def outline(x: Any) -> np.ndarray[Any, Any] | None:
    if not (found := described(x)):
        return None
    return _OUTLINES.setdefault((id(x), found.address, found.dtype, found.shape, found.strides), np.asarray(found))


def behind(x: Any) -> GpuArray | None:
    """What an outline stands for."""
    return x.base if type(x) is np.ndarray and isinstance(x.base, GpuArray) else None


def bounds_of(x: np.ndarray[Any, Any]) -> tuple[int, int]:
    """Of a NumPy array, or of what an outline stands for. The host and its GPUs have one space of addresses."""
    return found.bounds() if (found := behind(x)) else byte_bounds(x)


def may_share_memory(x: np.ndarray[Any, Any], y: np.ndarray[Any, Any]) -> bool:
    if not (behind(x) or behind(y)):
        return bool(np.may_share_memory(x, y))
    (p, q), (r, s) = bounds_of(x), bounds_of(y)
    return max(p, r) < min(q, s)
