"""An array's attributes, and the functions that look at the same elements in another shape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const, is_const
from tanjit.core.types import DType, Layout, c_order
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import flag, known_index, known_int, scalar
from tanjit.lib.python.operators import only_element, to_int
from tanjit.lib.registry import attribute, emits
from tanjit.lib.values import PYTHON_TYPES, Arg, Array, Data, Num, Throw, dtype_of, is_number, is_weak, number, rank_of


@attribute("shape")
@emits(np.shape)
def _shape(b: Builder, a: Arg) -> tuple[Num, ...]:
    return tuple(number(n, weak=True) for n in arrays.shape_of(b, arrays.as_operand(b, a)))


@attribute("ndim")
@emits(np.ndim)
def _ndim(b: Builder, a: Arg) -> int:
    return rank_of(arrays.as_operand(b, a))


@attribute("size")
@emits(np.size)
def _size(b: Builder, a: Arg, axis: Arg = None) -> Num:
    shape = arrays.shape_of(b, arrays.as_operand(b, a))
    return number(arrays.size_of(b, [shape[k] for k in arrays.as_axes(b, axis, len(shape))]), weak=True)


@attribute("dtype")
def _dtype(b: Builder, a: Data) -> DType:
    return dtype_of(a)


@attribute("itemsize")
def _itemsize(b: Builder, a: Data) -> int:
    return dtype_of(a).itemsize


@attribute("device")
def _device(b: Builder, a: Data) -> str:
    return "cpu"


@emits(normalize_axis_index)
def _normalize_axis_index(b: Builder, axis: Arg, ndim: Arg, msg_prefix: Arg = None) -> int:
    return arrays.as_axis(b, axis, known_index(b, ndim, "a rank"))


@emits(normalize_axis_tuple)
def _normalize_axis_tuple(b: Builder, axis: Arg, ndim: Arg, argname: Arg = None, allow_duplicate: Arg = False) -> Arg:
    rank = known_index(b, ndim, "a rank")
    axes = [arrays.as_axis(b, k, rank) for k in arrays.one_or_several(b, axis, "a list of axes")]
    return tuple(axes) if flag(b, allow_duplicate, "allow_duplicate") else arrays.as_axes(b, axes, rank)


@emits(np.ndarray.__array_wrap__)
def _wrap(b: Builder, a: Data, array: Array, context: Arg = None, return_scalar: Arg = False, /) -> Data:
    return number(b.read(array.ref)) if not array.ref.rank and flag(b, return_scalar, "return_scalar") else array


@attribute("real")
@emits(np.real)
def _real(b: Builder, val: Arg) -> Data:
    return _part(b, arrays.as_operand(b, val), imaginary=False)


@attribute("imag")
@emits(np.imag)
def _imag(b: Builder, val: Arg) -> Data:
    return _part(b, arrays.as_operand(b, val), imaginary=True)


def _as_int(b: Builder, z: Data) -> Data:
    """The parts of a Python bool are ints."""
    return to_int(b, z) if is_weak(z) and dtype_of(z).kind == "b" else z


def _part(b: Builder, z: Data, imaginary: bool) -> Data:
    z = _as_int(b, z)
    if dtype_of(z).kind == "c":
        if isinstance(z, Array):
            return Array(b.emit(ops.PART, z.ref, imaginary=imaginary), z.writable)
        return number(b.emit(ew.IMAG_PART if imaginary else ew.REAL_PART, scalar(b, z)), is_weak(z))
    if not imaginary:
        return z
    zero = const(0, dtype_of(z))
    return Array(b.new(b.spread(zero, z.ref)), writable=False) if isinstance(z, Array) else number(zero, is_weak(z))


@emits(np.ndarray.conj, np.ndarray.conjugate)
def _conjugate(b: Builder, a: Data) -> Data:
    if dtype_of(a).kind != "c":
        return _as_int(b, a)
    z = b.emit(ew.CONJUGATE, arrays.tensor(b, a, dtype_of(a)))
    return number(z, weak=True) if is_weak(a) else arrays.result(b, z, layouts.elementwise([a], z.rank))


@emits(np.ndarray.item)
def item(b: Builder, a: Data) -> Num:
    x = a if is_number(a) else only_element(b, a, ValueError, "can only convert an array of size 1 to a Python scalar")
    if dtype_of(x).kind == "u":
        return to_int(b, x)
    wide = next(dtype for dtype in PYTHON_TYPES if dtype.kind == dtype_of(x).kind)
    return number(scalar(b, x, wide), weak=True)


def permuted(b: Builder, a: Array, order: Sequence[int]) -> Array:
    shape = b.shape(a.ref)
    return Array(
        b.rearranged(a.ref, [order.index(axis) for axis in range(len(shape))], [shape[k] for k in order]), a.writable
    )


def with_axis_last(b: Builder, ref: Value, axis: int) -> Value:
    return permuted(b, Array(ref), [*(k for k in range(ref.rank) if k != axis), axis]).ref


@attribute("T")
@emits(np.transpose)
def _transpose(b: Builder, a: Arg, axes: Arg = None) -> Data:
    if is_number(a) and not is_weak(a):
        return a
    x = arrays.as_array(b, a)
    order = c_order(x.ref.rank)[::-1] if axes is None else arrays.as_axes(b, axes, x.ref.rank)
    if len(order) != x.ref.rank:
        raise Throw(ValueError("axes don't match array"))
    return permuted(b, x, order)


@emits(np.ndarray.transpose)
def _transpose_method(b: Builder, a: Arg, *axes: Arg) -> Data:
    return _transpose(b, a, axes[0] if len(axes) == 1 else axes or None)


@emits(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(b: Builder, a: Arg, axis1: Arg, axis2: Arg) -> Array:
    x = arrays.as_array(b, a)
    i, j = (arrays.as_axis(b, axis, x.ref.rank) for axis in (axis1, axis2))
    return permuted(b, x, [j if k == i else i if k == j else k for k in range(x.ref.rank)])


def _is_packed(a: Array) -> bool:
    return a.ref.ref.layout == Layout.packed(c_order(a.ref.rank))


def _view_or_copy(b: Builder, a: Array, extents: Sequence[Value], viewable: Value) -> Array:
    def copy() -> list[Value]:
        return [b.emit(ops.RESHAPE, b.new(b.read(a.ref)), *extents)]

    (ref,) = b.branch(viewable, lambda: [b.emit(ops.RESHAPE, a.ref, *extents)], copy)
    return Array(ref, a.writable or None)


def _regrouped(b: Builder, a: Array, extents: Sequence[Value]) -> Array | None:
    """The view that keeps an order other than C's, where a reshape only regroups axes that are adjacent in memory."""
    stored, shape = layouts.long_axes(a.ref), b.shape(a.ref)
    old, new = sorted(stored), [k for k, n in enumerate(extents) if n is not ONE]
    if stored == old:
        return None
    places: dict[int, list[int]] = {}
    for end in (0, -1):
        while len(old) > 1 and len(new) > 1 and b.equal(shape[old[end]].form, extents[new[end]].form, speculate=True):
            places[old.pop(end)] = [new.pop(end)]
    first = stored.index(old[0])
    if stored[first : first + len(old)] != old or not (len(old) == 1 or a.ref.ref.layout.dense):
        return None
    places[old[0]] = new
    order = [*(k for k, n in enumerate(extents) if n is ONE), *(k for axis in stored for k in places.get(axis, ()))]
    view = b.emit(ops.RESHAPE, permuted(b, a, a.ref.ref.order).ref, *(extents[k] for k in order))
    return Array(b.rearranged(view, order, extents), a.writable)


def _in_order(b: Builder, a: Arg, order: Arg) -> Array:
    """The array with its axes turned so that C order visits it in NumPy's `order`."""
    x, order = arrays.as_array(b, a), arrays.as_order(order)
    if order == "K" and x.ref.ref.layout.order and not layouts.broadcast_axes(x.ref):
        return permuted(b, x, x.ref.ref.order)
    if order not in ("C", "F", None):
        raise CompileError(f"order={order!r} can't be compiled here", "Use 'C' or 'F'.")
    return permuted(b, x, c_order(x.ref.rank)[::-1]) if order == "F" else x


@emits(np.reshape)
def reshape(b: Builder, a: Arg, shape: Arg, order: Arg = "C", *, copy: Arg = None) -> Array:
    if (order := arrays.as_order(order)) == "K":
        raise Throw(ValueError("order 'K' is not permitted for reshaping"))
    x, extents = _in_order(b, a, order), arrays.as_shape(b, shape)
    size = arrays.size_of(b, b.shape(x.ref))
    message = f"cannot reshape {{}} elements to the shape {arrays.shape_text(len(extents))}"
    details = (size, *extents)
    unknown = [k for k, n in enumerate(extents) if b.proves(-n.form - 1, speculate=True)]
    if len(unknown) > 1:
        raise Throw(ValueError("a shape has more than one unknown length"))
    known = ONE
    for n in (n for k, n in enumerate(extents) if k not in unknown):
        if not b.proves(n.form, speculate=True):
            b.check(b.emit(ew.LESS_EQUAL, ZERO, n), CompileError, "the -1 of a reshape must be known at compile time")
        b.check(b.emit(ew.NOT, b.emit(ew.MULTIPLY_OVERFLOWS, known, n)), ValueError, message, *details)
        known = b.multiply(known, n)
    for k in unknown:
        b.check(b.emit(ew.LESS, ZERO, known), ValueError, message, *details)
        extents[k] = b.emit(ew.FLOOR_DIVIDE, size, known)
        known = b.multiply(known, extents[k])
    arrays.require_equal(b, size, known, message, *details)
    extents = extents[::-1] if order == "F" else extents
    if copy is not None and flag(b, copy, "copy"):
        x = Array(b.new(b.read(x.ref)))
    elif copy is not None:
        b.check(b.emit(ops.RESHAPABLE, x.ref, *extents), ValueError, "Unable to avoid creating a copy while reshaping.")
    if _is_packed(x):
        y = Array(b.emit(ops.RESHAPE, x.ref, *extents), x.writable)
    else:
        y = _regrouped(b, x, extents) or _view_or_copy(b, x, extents, b.emit(ops.RESHAPABLE, x.ref, *extents))
    return _in_order(b, y, order)


@emits(np.ndarray.reshape)
def _reshape_method(b: Builder, a: Arg, *shape: Arg, order: Arg = "C", copy: Arg = None) -> Data:
    y = reshape(b, a, shape[0] if len(shape) == 1 else shape, order, copy=copy)
    return a if is_number(a) and not y.ref.rank else y


@emits(np.ravel, np.ndarray.ravel)
def ravel(b: Builder, a: Arg, order: Arg = "C") -> Array:
    x = _in_order(b, a, order)
    size = arrays.size_of(b, b.shape(x.ref))
    if _is_packed(x):
        return Array(x.ref if x.ref.rank == 1 else b.emit(ops.RESHAPE, x.ref, size), x.writable)
    return _view_or_copy(b, x, [size], b.emit(ops.CONTIGUOUS, x.ref))


def flat_or_along(b: Builder, a: Arg, axis: Arg, *, scalars: bool = False) -> tuple[Array, int]:
    """The array and the axis, for a function that flattens when `axis` is None. With `scalars`, one has an axis too."""
    x = arrays.as_array(b, a)
    if axis is None or (scalars and not x.ref.rank):
        x = ravel(b, x)
    return x, arrays.as_axis(b, 0 if axis is None else axis, x.ref.rank)


@emits(np.ndarray.flatten)
def _flatten(b: Builder, a: Arg, order: Arg = "C") -> Array:
    return ravel(b, Array(b.new(b.read(_in_order(b, a, order).ref))))


@emits(np.expand_dims)
def expand_dims(b: Builder, a: Arg, axis: Arg) -> Array:
    x = arrays.as_array(b, a)
    rank = x.ref.rank + len(arrays.one_or_several(b, axis, "a list of axes"))
    added, own = arrays.as_axes(b, axis, rank), iter(b.shape(x.ref))
    extents = [ONE if k in added else next(own) for k in range(rank)]
    return Array(b.rearranged(x.ref, [k for k in range(rank) if k not in added], extents), x.writable)


@emits(np.squeeze, np.ndarray.squeeze)
def _squeeze(b: Builder, a: Arg, axis: Arg = None) -> Data:
    x = arrays.as_array(b, a)
    if not x.ref.rank and (axis is None or is_number(axis)):
        arrays.as_axes(b, axis, 1)  # NumPy grants a scalar one axis
        return a if is_number(a) and not is_weak(a) else x
    shape = b.shape(x.ref)
    if axis is None:
        sure = [
            n if b.proves(n.form - 2, speculate=True) else const(known_int(b, n, "an extent that may be 1"))
            for n in shape
        ]
        dropped = tuple(k for k, n in enumerate(sure) if is_const(n, 1))
    else:
        dropped = arrays.as_axes(b, axis, len(shape))
    for k in dropped:
        arrays.require_equal(b, shape[k], ONE, "`squeeze` can only remove an axis of length one")
    kept = [k for k in range(len(shape)) if k not in dropped]
    axes = [kept.index(k) if k in kept else None for k in range(len(shape))]
    return Array(b.rearranged(x.ref, axes, [shape[k] for k in kept]), x.writable)


@emits(np.broadcast_to)
def _broadcast_to(b: Builder, array: Arg, shape: Arg, subok: Arg = False) -> Array:
    x, extents = arrays.as_array(b, array), arrays.as_shape(b, shape)
    for n in extents:
        b.check(b.emit(ew.LESS_EQUAL, ZERO, n), ValueError, "the shape to broadcast to has a negative length")
    arrays.broadcast_shape(b, [b.shape(x.ref)], into=extents)
    return Array(arrays.stretched(b, x.ref, extents), writable=False)
