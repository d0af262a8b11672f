"""Functions that make or convert arrays. Each has NumPy's memory order, and copies only where NumPy does."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, TRUE, ZERO, Value, const
from tanjit.core.symbolic.affine import INT_MAX, MAX_EXTENT
from tanjit.core.types import DTYPES, FLOAT, INT, DType, Layout, c_order
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import as_number, constant, flag, index, known_index, scalar
from tanjit.lib.numpy import axis_slices, indexing
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Array, Data, Throw, canonical, dtype_of, is_number, is_weak, number, promote

_MUST_COPY = "this array can't be made without a copy, and `copy` is false"


def layout_for(order: Arg, rank: int, like: Value | None = None) -> tuple[int, ...]:
    """The order of the axes in memory, for NumPy's `order=`."""
    if not isinstance(order, str | None):
        raise Throw(TypeError("order must be a str"))
    letter = (order or ("K" if like else "C")).upper()
    if letter not in ("C", "F", "A", "K"):
        raise Throw(ValueError(f"`order` takes 'C', 'F', 'A' or 'K', not {order!r}"))
    fortran = c_order(rank)[::-1]
    if like is not None and like.rank == rank and letter in "AK":
        return layouts.like(like) if letter == "K" else fortran if layouts.is_fortran(like) else c_order(rank)
    return fortran if letter == "F" else c_order(rank)


def allocate(b: Builder, extents: Sequence[Value], dtype: DType, order: tuple[int, ...] | None = None) -> Array:
    for n in extents:
        axis_slices.require_natural(b, n, "an array can't have negative dimensions")
        b.check(b.emit(ew.LESS_EQUAL, n, const(INT_MAX // dtype.itemsize)), ValueError, "the array is too big")
        b.check(b.emit(ew.LESS_EQUAL, n, const(MAX_EXTENT)), MemoryError, "an extent of {} can't be allocated", n)
    return Array(b.alloc(extents, dtype, order))


def _on_cpu(device: Arg, like: Arg = None) -> None:
    if device not in (None, "cpu") or like is not None:
        raise CompileError("only NumPy's own arrays can be made", "Drop `device=` and `like=`.")


@emits(np.empty)
def _empty(
    b: Builder, shape: Arg, dtype: Arg = None, order: Arg = "C", *, device: Arg = None, like: Arg = None
) -> Array:
    _on_cpu(device, like)
    if arrays.as_order(order) in ("A", "K"):
        raise Throw(ValueError("only 'C' or 'F' order is permitted"))
    extents = arrays.as_shape(b, shape)
    return allocate(b, extents, arrays.as_dtype(dtype), layout_for(order, len(extents)))


@emits(np.ndarray)
def _ndarray(b: Builder, shape: Arg, dtype: Arg = None, *, order: Arg = None) -> Array:
    return _empty(b, shape, dtype, order)


@emits(np.empty_like)
def _empty_like(
    b: Builder,
    prototype: Arg,
    dtype: Arg = None,
    order: Arg = "K",
    subok: Arg = True,
    shape: Arg = None,
    *,
    device: Arg = None,
) -> Array:
    _on_cpu(device)
    like = arrays.as_array(b, prototype).ref
    extents = b.shape(like) if shape is None else arrays.as_shape(b, shape)
    kind = like.dtype if dtype is None else arrays.as_dtype(dtype)
    return allocate(b, extents, kind, layout_for(order, len(extents), like))


def _filled(b: Builder, out: Array, fill: Arg) -> Array:
    """Only a Python int must fit. Any other number is cast."""
    is_checked = is_weak(fill) and dtype_of(fill) == INT
    arrays.assign(b, out, fill if is_checked or not is_number(fill) else number(b.cast(scalar(b, fill), out.ref.dtype)))
    return out


def _fill_with(make: Callable[..., Array], fill: int, b: Builder, *args: Arg, **options: Arg) -> Array:
    return _filled(b, make(b, *args, **options), fill)


for _function, _make, _fill in (
    (np.zeros, _empty, 0), (np.ones, _empty, 1), (np.zeros_like, _empty_like, 0), (np.ones_like, _empty_like, 1)
):  # fmt: skip
    declare(_function, emitter=functools.partial(_fill_with, _make, _fill))


@emits(np.full)
def _full(b: Builder, shape: Arg, fill_value: Arg, dtype: Arg = None, order: Arg = "C", **options: Arg) -> Array:
    fill = arrays.as_operand(b, fill_value)
    return _filled(b, _empty(b, shape, dtype_of(fill) if dtype is None else dtype, order, **options), fill)


@emits(np.full_like)
def _full_like(b: Builder, a: Arg, fill_value: Arg, *args: Arg, **options: Arg) -> Array:
    return _filled(b, _empty_like(b, a, *args, **options), fill_value)


@emits(np.ndarray.fill)
def _fill_method(b: Builder, a: Array, value: Arg) -> None:
    arrays.assign(b, a, as_number(b, value, "fill"))


@emits(np.array)
def _array(
    b: Builder,
    object: Arg,
    dtype: Arg = None,
    *,
    copy: Arg = True,
    order: Arg = "K",
    subok: Arg = False,
    ndmin: Arg = 0,
    like: Arg = None,
) -> Array:
    _on_cpu(None, like)
    copy, ndmin = constant(b, copy, "`copy`"), known_index(b, ndmin, "`ndmin`")
    copy = (False, True, None)[copy.value] if isinstance(copy, enum.Enum) else copy  # NumPy's `_CopyMode`
    x = arrays.as_array(b, object, None if dtype is None else arrays.as_dtype(dtype))
    layout = layout_for(order, x.ref.rank, x.ref)
    if copy and x is object:
        x = Array(b.new(b.read(x.ref), layout))
    elif arrays.as_order(order) in ("C", "F") and x.ref.ref.layout != Layout.packed(layout):
        x = _packed(b, x, layout, may_copy=copy is not False)
    elif copy is False and x is not object:
        raise Throw(ValueError(_MUST_COPY))
    lead = max(ndmin - x.ref.rank, 0)
    return axis_slices.with_ones(b, x, lead) if lead else x


def _packed(b: Builder, x: Array, layout: tuple[int, ...], may_copy: bool) -> Array:
    """`x` itself if it turns out to have this layout, and else a copy that has."""
    turned = shaping.permuted(b, x, layout).ref
    already = b.emit(ops.CONTIGUOUS, turned)
    b.check(TRUE if may_copy else already, ValueError, _MUST_COPY)

    def itself() -> list[Value]:
        """With that layout in its type, so that what is made from it has it too."""
        ordered = turned if turned.ref.order == c_order(turned.rank) else b.emit(ops.RESHAPE, turned, *b.shape(turned))
        return [b.rearranged(ordered, layout, b.shape(x.ref))]

    (ref,) = b.branch(already, itself, lambda: [b.new(b.read(x.ref), layout)])
    return Array(ref, x.writable or None)


@emits(np.asarray, np.asanyarray)
def _asarray(
    b: Builder, a: Arg, dtype: Arg = None, order: Arg = None, *, device: Arg = None, copy: Arg = None, like: Arg = None
) -> Array:
    _on_cpu(device, like)
    return _array(b, a, dtype, copy=copy, order=order)


@emits(np.ascontiguousarray)
def _ascontiguousarray(b: Builder, a: Arg, dtype: Arg = None) -> Array:
    return _array(b, a, dtype, copy=None, order="C", ndmin=1)


@emits(np.asfortranarray)
def _asfortranarray(b: Builder, a: Arg, dtype: Arg = None) -> Array:
    return _array(b, a, dtype, copy=None, order="F", ndmin=1)


@emits(np.copy)
def _copy(b: Builder, a: Arg, order: Arg = "K", subok: Arg = False) -> Array:
    return _array(b, a, order=order)


@emits(np.ndarray.copy)
def _copy_method(b: Builder, a: Arg, order: Arg = "C") -> Data:
    return a if is_number(a) else _array(b, a, order=order)


@emits(np.ndarray.astype, np.astype)
def _astype(
    b: Builder, a: Data, dtype: Arg, order: Arg = "K", casting: Arg = "unsafe", subok: Arg = True, copy: Arg = True
) -> Data:
    arrays.require_cast(dtype_of(a), arrays.as_dtype(dtype), casting)
    if is_number(a):
        return number(b.cast(scalar(b, a), arrays.as_dtype(dtype)))
    return _array(b, a, arrays.as_dtype(dtype), copy=constant(b, copy, "`copy`") or None, order=order)


def _convert(dtype: DType, b: Builder, x: Arg, /) -> Data:
    if not is_number(x):
        converted = arrays.as_array(b, x, dtype)
        return converted if converted.ref.rank else number(b.read(converted.ref))
    return number(arrays.converted(b, x, dtype))


# `np.int64` and `np.longlong` are two classes, though their dtypes are equal.
for _dtype in (*DTYPES, *map(canonical, DTYPES)):
    declare(_dtype.type, emitter=functools.partial(_convert, canonical(_dtype)))


@emits(np.arange)
def _arange(
    b: Builder,
    start: Arg = None,
    stop: Arg = None,
    step: Arg = None,
    dtype: Arg = None,
    *,
    device: Arg = None,
    like: Arg = None,
) -> Array:
    _on_cpu(device, like)
    given = (0, start) if stop is None else (0 if start is None else start, stop)
    bounds = [as_number(b, x, "arange") for x in (*given, 1 if step is None else step)]
    common = np.result_type(INT, *map(dtype_of, bounds))
    if common.kind == "c":
        raise CompileError("np.arange of complex numbers can't be compiled", "Scale a real range.")
    first, last, stride = (scalar(b, x, common) for x in bounds)
    b.check(b.emit(ew.NOT_EQUAL, stride, const(0, common)), ZeroDivisionError, "division by zero")
    if common == INT:
        count = indexing.steps_between(b, first, last, stride)
    else:
        count = arrays.truncated(b, b.emit(ew.CEIL, b.emit(ew.DIVIDE, b.subtract(last, first), stride)))
    count = indexing.at_least_zero(b, count)
    b.check(b.emit(ew.LESS_EQUAL, count, const(MAX_EXTENT)), ValueError, "Maximum allowed size exceeded")
    # As NumPy does: the first two elements are converted, and their difference is the step.
    kind = common if dtype is None else arrays.as_dtype(dtype)
    origin = b.cast(first, kind)
    delta = b.subtract(b.cast(b.add(first, stride), kind), origin)
    return Array(b.new(b.add(b.multiply(b.cast(b.emit(ops.IOTA, count), kind), delta), origin)))


@emits(np.linspace)
def _linspace(
    b: Builder,
    start: Arg,
    stop: Arg,
    num: Arg = 50,
    endpoint: Arg = True,
    retstep: Arg = False,
    dtype: Arg = None,
    axis: Arg = 0,
    *,
    device: Arg = None,
) -> Arg:
    _on_cpu(device)
    ends, count = [arrays.as_operand(b, x) for x in (start, stop)], index(b, num)
    closed, kind = flag(b, endpoint, "endpoint"), promote(*ends, 1.0)
    b.check(b.emit(ew.WITHIN, count, const(MAX_EXTENT)), ValueError, "`num` must be non-negative, and is {}", count)
    shape = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in ends])
    first, last = (arrays.tensor(b, x, kind, shape) for x in ends)
    gaps = b.subtract(count, ONE) if closed else count
    some = b.emit(ew.LESS, ZERO, gaps)
    step = b.emit(ew.DIVIDE, b.subtract(last, first), b.cast(b.where(some, gaps, ONE), kind))
    place = arrays.as_axis(b, axis, len(shape) + 1)
    extents, others = [*shape[:place], count, *shape[place:]], tuple(k + (k >= place) for k in range(len(shape)))

    def spread(x: Value) -> Value:
        return b.emit(ops.EXPAND, x, *extents, axes=others) if x.rank else x

    i = axis_slices.coordinate(b, extents, place)
    y = b.add(b.multiply(b.cast(i, kind), spread(step)), spread(first))
    if closed:
        y = b.where(b.emit(ew.AND, b.emit(ew.EQUAL, i, gaps), some), spread(last), y)
    if dtype is not None:
        y = b.cast(b.emit(ew.FLOOR, y) if arrays.as_dtype(dtype).kind in "iu" else y, arrays.as_dtype(dtype))
    samples = Array(b.new(y))
    retstep = flag(b, retstep, "retstep")
    if shape and retstep:
        b.check(
            some, CompileError, "the step of np.linspace is a float, and not an array, without two points: test `num`"
        )
    results = (samples, arrays.result(b, b.where(some, step, const(np.nan, kind)))) if retstep else samples
    return layouts.as_original(b, results, np.linspace, *ends, 2, retstep=retstep, axis=place)


@emits(np.eye)
def _eye(b: Builder, N: Arg, M: Arg = None, k: Arg = 0, dtype: Arg = FLOAT, order: Arg = "C", **options: Arg) -> Array:
    out = _empty(b, (N, N if M is None else M), dtype, order, **options)
    extents = b.shape(out.ref)
    i, j = (axis_slices.coordinate(b, extents, axis) for axis in range(2))
    return Array(b.new(b.cast(b.emit(ew.EQUAL, b.add(i, index(b, k)), j), out.ref.dtype), out.ref.ref.order))
