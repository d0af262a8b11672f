"""What imported IR calls where NumPy has no such function. Each has a plain meaning, and an emitter that gives it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.nodes import ZERO, Value, const
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.core.types import INT, DType, Layout, c_order
from tanjit.interop.importer.module import Shape
from tanjit.lib import arrays
from tanjit.lib.conversions import scalar
from tanjit.lib.registry import declare, emits, rewrites
from tanjit.lib.values import Array, Throw, dtype_of, has_axes, is_data, is_weak, number, promote, rank_of, type_name

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Plain Python that imported IR calls, and the compiler reads through. It never returns a view of an argument."""
    return rewrites(function)(function)


def _wanted(position: int, dtype: type, shape: Shape) -> str:
    return f"argument {position} must be {np.dtype(dtype)} of shape {shape}"


def argument(x: Any, position: int, dtype: type, shape: Shape) -> Any:
    """An argument of `@main`, checked. A Python number may stand for a scalar that NumPy would promote it to."""
    if not isinstance(x, np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"{_wanted(position, dtype, shape)}, and is a {type(x).__name__}")
    if (x.dtype if isinstance(x, np.ndarray | np.generic) else np.result_type(x, dtype)) != dtype:
        raise TypeError(f"{_wanted(position, dtype, shape)}, and is {np.result_type(x)}")
    if np.shape(x) != shape:
        raise ValueError(f"{_wanted(position, dtype, shape)}, and has shape {np.shape(x)}")
    return x if shape else dtype(x)


declare(argument, converts=True)


@emits(argument)
def _argument(b: Builder, x: Any, position: int, dtype: type, shape: Shape) -> Any:
    wanted = _wanted(position, dtype, shape)
    if not is_data(x):
        raise Throw(TypeError(f"{wanted}, and is a {type_name(x)}"))
    if (promote(x, dtype(0)) if is_weak(x) else dtype_of(x)) != dtype:
        raise Throw(TypeError(f"{wanted}, and is {dtype_of(x)}"))
    if rank_of(x) != len(shape):
        raise Throw(ValueError(f"{wanted}, and has rank {rank_of(x)}"))
    if not has_axes(x):
        return number(arrays.tensor(b, x, np.dtype(dtype)))
    found = b.shape(x.ref)
    for n, size in zip(found, shape):
        arrays.require_equal(b, n, const(size), f"{wanted}, and has shape {arrays.shape_text(len(shape))}", *found)
    packed = x.ref if x.ref.ref.layout == Layout.packed(c_order(len(shape))) else b.new(b.read(x.ref))
    return Array(b.emit(ops.RESHAPE, packed, *map(const, shape)), x.writable)


def _span(size: int | None, step: int) -> int:
    return 1 if size is None else max((size - 1) * step + 1, 0)


_TOO_LARGE = "a window does not fit in its array"


def window(x: Any, sizes: tuple[int | None, ...], steps: Shape, *starts: Any) -> Any:
    """A view, whose starts are moved as little as it takes to keep it inside. A size of None drops its axis."""
    key: list[Any] = []
    for n, size, step, start in zip(x.shape, sizes, steps, starts, strict=True):
        if (span := _span(size, step)) > n:
            raise IndexError(_TOO_LARGE)
        first = min(max(int(start), 0), n - span)
        key.append(first if size is None else slice(first, first + span, step))
    return x[(*key, ...)]


@emits(window)
def _window(b: Builder, x: Array, sizes: tuple[int | None, ...], steps: Shape, *starts: Any) -> Array:
    if min(steps) < 1 or any(size is not None and size < 0 for size in sizes):
        raise Throw(ValueError("a window needs positive steps, and sizes that are not negative"))
    firsts = []
    for n, size, step, start in zip(b.shape(x.ref), sizes, steps, starts, strict=True):
        last, first = b.subtract(n, const(_span(size, step))), scalar(b, start)
        b.check(b.emit(ew.LESS_EQUAL, ZERO, last), IndexError, _TOO_LARGE)
        if first.dtype == np.uint64:
            first = b.emit(ew.MINIMUM, first, const(INT_MAX, first.dtype))
        firsts.append(b.emit(ew.MINIMUM, b.emit(ew.MAXIMUM, b.cast(first, INT), ZERO), last))
    kept = [k for k, size in enumerate(sizes) if size is not None]
    axes = tuple(kept.index(k) if k in kept else None for k in range(len(sizes)))
    strides = tuple(const(step) if k in kept else ZERO for k, step in enumerate(steps))
    extents = tuple(const(sizes[k]) for k in kept)
    return Array(b.view(ops.Window(x.ref, axes, tuple(firsts), strides, extents)), x.writable)


def expand(x: Any, shape: Shape, axes: tuple[int | None, ...]) -> Any:
    """A new array, in which axis k of `x` is `axes[k]`, or has extent 1 and is dropped. Unlike a view, it fuses."""
    return np.array(ops.EXPAND.evaluate(np.asarray(x), *shape, axes=axes), order="C")[()]


@emits(expand)
def _expand(b: Builder, x: Any, shape: Shape, axes: tuple[int | None, ...]) -> Any:
    kept = [axis for axis in axes if axis is not None]
    if min((*shape, *kept), default=0) < 0 or len(set(kept)) < len(kept):
        raise Throw(ValueError("`expand` needs extents that are not negative, and axes that differ"))
    for n, axis in zip(arrays.shape_of(b, x), axes, strict=True):
        arrays.require_equal(b, n, const(1 if axis is None else shape[axis]), "an axis of {} does not fit its place", n)
    return arrays.result(b, b.emit(ops.EXPAND, arrays.tensor(b, x, dtype_of(x)), *map(const, shape), axes=axes))


def bitcast(x: Any, dtype: type) -> Any:
    """The same bits, as real numbers of another dtype of the same size."""
    return np.array(x).view(dtype)[()]


@emits(bitcast)
def _bitcast(b: Builder, x: Any, dtype: type) -> Any:
    value, target = arrays.tensor(b, x, dtype_of(x)), np.dtype(dtype)
    return arrays.result(b, value if value.dtype == target else _reinterpreted(b, value, target))


def _reinterpreted(b: Builder, x: Value, dtype: DType) -> Value:
    bits = b.emit(sp.TO_BITS, x) if x.dtype.kind == "f" else b.cast(x, np.dtype(f"u{dtype.itemsize}"))
    return b.emit(sp.FROM_BITS, bits) if dtype.kind == "f" else b.cast(bits, dtype)


def step(x: Any) -> Any:
    """A copy of integers that are a step function of any float whose bits they come from, and so lose no derivative."""
    return np.array(x)[()]


@emits(step)
def _step(b: Builder, x: Any) -> Any:
    return arrays.result(b, b.emit(ew.DETACH, arrays.tensor(b, x, dtype_of(x))))


def make_complex(real: Any, imag: Any) -> Any:
    """Unlike `real + 1j * imag`, it keeps an infinite part apart from the other."""
    return ew.MAKE_COMPLEX.evaluate(real, imag)


@emits(make_complex)
def _make_complex(b: Builder, real: Any, imag: Any) -> Any:
    extents = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in (real, imag)])
    return arrays.result(b, b.emit(ew.MAKE_COMPLEX, *(arrays.tensor(b, x, dtype_of(x), extents) for x in (real, imag))))
