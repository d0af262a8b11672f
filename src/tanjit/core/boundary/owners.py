"""What DLPack leaves to each library: making an array, a view of one, and waiting. A library is never imported here."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, cast

from tanjit.core.types import DType
from tanjit.naming import module_name

if TYPE_CHECKING:
    from tanjit.core.boundary.dlpack import GpuArray

Ints = Sequence[int]


class Owner:
    def __init__(self, name: str) -> None:
        self.library: Any = sys.modules[name]

    def is_writable(self, x: Any) -> bool:
        return True

    def on_device_of(self, x: Any) -> AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def export(self, x: Any) -> Any:
        return x.__dlpack__()

    def empty(self, like: Any, shape: Ints, dtype: DType) -> Any:
        """In C order, on the same device."""
        raise NotImplementedError

    def view(self, base: GpuArray, offset: int, dtype: DType, shape: Ints, strides: Ints) -> Any:
        """The offset and the strides are in bytes. Unless it `has_view`, this is a copy, and `base` is in C order."""
        raise NotImplementedError

    def has_view(self, strides: Ints) -> bool:
        return True

    def note_write(self, x: Any) -> None:
        pass

    def wait(self, x: Any) -> None:
        """For the library's work on that device."""
        raise NotImplementedError

    def copy(self, like: Any, x: Any, dtype: DType) -> Any:
        """Of one of its arrays, in C order."""
        with self.on_device_of(like):
            (made := self.empty(like, x.shape, dtype))[...] = x
        return made


class _Torch(Owner):
    def on_device_of(self, x: Any) -> Any:
        return self.library.cuda.device_of(x)

    def export(self, x: Any) -> Any:
        if x.is_neg():  # which DLPack would not tell
            raise BufferError("it has the negative bit set")
        return x.__dlpack__()

    def empty(self, like: Any, shape: Ints, dtype: DType) -> Any:
        return self.library.empty(tuple(shape), dtype=getattr(self.library, dtype.name), device=like.device)

    def view(self, base: GpuArray, offset: int, dtype: DType, shape: Ints, strides: Ints) -> Any:
        x = base.array if dtype == base.dtype else self.library.view_as_real(base.array)
        backward = [axis for axis, stride in enumerate(strides) if stride < 0]
        offset += sum(strides[axis] * max(shape[axis] - 1, 0) for axis in backward)
        steps = [abs(stride) // dtype.itemsize for stride in strides]
        view = x.as_strided(shape, steps, x.storage_offset() + offset // dtype.itemsize)
        return view.flip(backward) if backward else view

    def has_view(self, strides: Ints) -> bool:
        return min(strides, default=0) >= 0

    def note_write(self, x: Any) -> None:
        """So that `backward` refuses what it had saved of it."""
        if not x.is_inference():
            self.library.autograd.graph.increment_version(x)

    def wait(self, x: Any) -> None:
        self.library.get_device_module(x.device).synchronize(x.device)


class _CuPy(Owner):
    def on_device_of(self, x: Any) -> Any:
        return x.device

    def empty(self, like: Any, shape: Ints, dtype: DType) -> Any:
        with like.device:
            return self.library.empty(tuple(shape), dtype)

    def view(self, base: GpuArray, offset: int, dtype: DType, shape: Ints, strides: Ints) -> Any:
        return self.library.ndarray(tuple(shape), dtype, base.array.data + offset, tuple(strides))

    def wait(self, x: Any) -> None:
        x.device.synchronize()


class _Jax(Owner):
    """We write only to an array that nothing has seen yet, or to a buffer that XLA has given a callback to fill."""

    def is_writable(self, x: Any) -> bool:
        return bool(getattr(x, "writeable", False))

    def empty(self, like: Any, shape: Ints, dtype: DType) -> Any:
        (device,) = like.devices()
        with self.library.enable_x64(True):
            zeros = self.library.numpy.zeros(shape, dtype, device=device)
            return zeros if shape else zeros.copy()  # a number may be a shared constant

    def view(self, base: GpuArray, offset: int, dtype: DType, shape: Ints, strides: Ints) -> Any:
        jnp = self.library.numpy
        with self.library.enable_x64(True):
            places = sum(jnp.ix_(*(jnp.arange(n) * stride for n, stride in zip(shape, strides))), offset)
            return base.array.ravel().view(dtype)[places // dtype.itemsize]

    def has_view(self, strides: Ints) -> bool:
        return False


_OWNERS = {"torch": _Torch, "cupy": _CuPy, "jax": _Jax}


def owner_of(x: Any) -> Owner | None:
    return _owner_of(cast(Hashable, type(x))) if hasattr(type(x), "__dlpack__") else None


@functools.cache
def _owner_of(kind: type) -> Owner | None:
    packages = [module_name(x).partition(".")[0].removesuffix("lib") for x in kind.__mro__]
    is_traced = any(x.__name__ == "Tracer" for x in kind.__mro__)
    return None if is_traced else next((_OWNERS[name](name) for name in packages if name in _OWNERS), None)
