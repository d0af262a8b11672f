"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for every ufunc of the table.

NumPy itself, asked about an array of one element, tells the dtype of a reduction and rejects what it does not allow.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value
from tanjit.core.types import BOOL, DType, c_order
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import as_number, constant
from tanjit.lib.numpy import axis_slices, indexing
from tanjit.lib.numpy.manipulation import rearranging, shaping
from tanjit.lib.numpy.math.reductions import NO_IDENTITY, Reduction
from tanjit.lib.numpy.math.ufuncs import KERNELS, loop_dtypes, run_kernel
from tanjit.lib.registry import emits, emitter_of, rule_of
from tanjit.lib.values import Arg, Array, Data, Num, Throw, canonical, dtype_of, number

_AS_FUNCTION: dict[np.ufunc, Any] = {np.add: np.sum, np.maximum: np.max, np.minimum: np.min}
"""The reductions that Core has itself, and so fuses."""


def _working_dtype(ufunc: np.ufunc, method: str, x: Array, *args: Arg, dtype: Arg, out: Arg, **options: Arg) -> DType:
    """The dtype in which a method works."""
    _require_kernel(ufunc, method)
    if dtype is not None or out is not None:
        options["dtype"] = dtype_of(arrays.output(out)) if dtype is None else arrays.as_dtype(dtype)
    try:
        return canonical(getattr(ufunc, method)(np.ones((1,) * x.ref.rank, x.ref.dtype), *args, **options).dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Throw(TypeError(str(error)) if isinstance(error, TypeError) else error) from None


def _require_kernel(ufunc: np.ufunc, method: str) -> None:
    if ufunc not in KERNELS:
        raise CompileError(f"`{ufunc.__name__}.{method}` can't be compiled", "Write it as a loop.")


def _fold(
    b: Builder, ufunc: np.ufunc, first: Value, count: Value, item: Callable[[Value], Value], keep: Value | None = None
) -> Value:
    """Combine `first` with each item in turn. Row i of `keep` gets what is reached with item i."""
    total = b.new(first) if first.rank else None

    def step(i: Value, *carried: Value) -> list[Value]:
        y = b.cast(run_kernel(b, ufunc, [b.read(total) if total else carried[0], item(i)]), first.dtype)
        for target in filter(None, (total, keep and arrays.row_of(b, keep, i))):
            b.write(target, y)
        return [] if total else [y]

    last = b.repeat(count, step, *([] if total else [first]))
    return b.read(total) if total else last[0]


def _row(b: Builder, rows: Value, dtype: DType, offset: Value = ZERO) -> Callable[[Value], Value]:
    return lambda i: b.cast(b.read(arrays.row_of(b, rows, b.add(i, offset))), dtype)


@emits(np.ufunc.reduce)
def _reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Arg,
    axis: Arg = 0,
    dtype: Arg = None,
    out: Arg = None,
    keepdims: Arg = False,
    initial: Arg = ...,
    where: Arg = True,
) -> Arg:
    x, axis = arrays.as_array(b, array), constant(b, axis, "an axis")
    kind = _working_dtype(ufunc, "reduce", x, axis=axis, dtype=dtype, out=out)
    x, axis, start = arrays.as_array(b, x, kind), axis if x.ref.rank else None, None if initial is ... else initial
    if ufunc in _AS_FUNCTION and initial is not None:
        typed = {"dtype": kind} if ufunc is np.add else {}
        return emitter_of(_AS_FUNCTION[ufunc])(
            b, x, axis, out=out, keepdims=keepdims, initial=start, where=where, **typed
        )
    if ufunc in (np.logical_and, np.logical_or) and initial is ...:
        return emitter_of(np.all if ufunc is np.logical_and else np.any)(b, x, axis, out, keepdims, where=where)
    r = Reduction.of(b, x, axis, keepdims)
    identity = None if ufunc.identity is None or initial is None else np.asarray(ufunc.identity).astype(kind)[()]
    start = cast(Num | None, identity) if start is None else as_number(b, start, "reduce")
    if where is not True:
        if identity is None:
            raise CompileError(
                f"`{ufunc.__name__}.reduce` with `where=` can't be compiled", "Select the elements first."
            )
        x = Array(b.new(r.masked(r.values(kind), where, identity)))
    shape = b.shape(x.ref)
    others = [shape[k] for k in r.kept]
    rows = shaping.permuted(b, x, [*r.axes, *r.kept])
    if len(r.axes) != 1:
        rows = shaping.reshape(b, rows, [number(n) for n in (r.count, *others)])
    if start is None:
        r.require_some(NO_IDENTITY.format(ufunc.__name__))
        y = _fold(b, ufunc, _row(b, rows.ref, kind)(ZERO), b.subtract(r.count, ONE), _row(b, rows.ref, kind, ONE))
    else:
        first = b.emit(ops.EXPAND, arrays.element(b, start, kind), *others, axes=())
        y = _fold(b, ufunc, first, r.count, _row(b, rows.ref, kind))
    return r.deliver(y, out, ufunc.__name__, where)


def _axis_first(b: Builder, ref: Value, axis: Arg) -> Value:
    return rearranging.moveaxis(b, Array(ref), 0 if axis is None else axis, 0).ref


@emits(np.ufunc.accumulate)
def _accumulate(b: Builder, ufunc: np.ufunc, array: Arg, axis: Arg = 0, dtype: Arg = None, out: Arg = None) -> Data:
    x, axis = arrays.as_array(b, array), constant(b, axis, "an axis")
    kind = _working_dtype(ufunc, "accumulate", x, axis=axis, dtype=dtype, out=out)
    made = b.alloc(b.shape(x.ref), kind, layouts.elementwise([x], x.ref.rank))
    rows, steps = _axis_first(b, x.ref, axis), _axis_first(b, made, axis)
    n = b.shape(rows)[0]

    def run() -> list[Value]:
        first, rest = _row(b, rows, kind)(ZERO), b.subtract(n, ONE)
        b.write(arrays.row_of(b, steps, ZERO), first)
        _fold(b, ufunc, first, rest, _row(b, rows, kind, ONE), axis_slices.slab(b, steps, 0, ONE, rest))
        return []

    b.branch(b.emit(ew.LESS, ZERO, n), run)
    return Array(made) if out is None else arrays.deliver(b, b.read(made), out, ufunc.__name__)


@emits(np.ufunc.reduceat)
def _reduceat(
    b: Builder, ufunc: np.ufunc, array: Arg, indices: Arg, axis: Arg = 0, dtype: Arg = None, out: Arg = None
) -> Data:
    x, axis = arrays.as_array(b, array), constant(b, axis, "an axis")
    kind = _working_dtype(ufunc, "reduceat", x, [0], axis=axis, dtype=dtype, out=out)
    rows, starts = _axis_first(b, x.ref, axis), b.new(arrays.as_integers(b, indices, "safe"))
    if starts.rank != 1:
        raise Throw(ValueError("the indices of reduceat must be one-dimensional"))
    n, (count,) = b.shape(rows)[0], b.shape(starts)
    axis_slices.require_all(
        b, b.emit(ew.WITHIN, b.read(starts), n), IndexError, "an index of reduceat is out of bounds"
    )
    made = b.alloc(axis_slices.replaced(b.shape(x.ref), arrays.as_axis(b, axis or 0, x.ref.rank), count), kind)

    def segment(k: Value) -> None:
        start, following = b.read(starts, k), b.add(k, ONE)
        (stop,) = b.branch(b.emit(ew.LESS, following, count), lambda: [b.read(starts, following)], lambda: [n])
        second = b.add(start, ONE)
        more = b.emit(ew.MAXIMUM, b.subtract(stop, second), ZERO)
        y = _fold(b, ufunc, _row(b, rows, kind)(start), more, _row(b, rows, kind, second))
        b.write(arrays.row_of(b, _axis_first(b, made, axis), k), y)

    b.repeat(count, segment)
    if out is not None:
        return arrays.deliver(b, b.read(made), out, ufunc.__name__)
    return layouts.as_original(b, Array(made), np.maximum.reduceat, x, [0, 0], axis)


@emits(np.ufunc.outer)
def _outer(b: Builder, ufunc: np.ufunc, first: Arg, second: Arg, /, **options: Arg) -> Arg:
    if ufunc.nin != 2:
        raise Throw(ValueError("outer product only supported for binary functions"))
    if ufunc.signature or not rule_of(ufunc).emitter:
        _require_kernel(ufunc, "outer")
    x, y = arrays.as_array(b, first), arrays.as_array(b, second)
    return emitter_of(ufunc)(b, axis_slices.with_ones(b, x, 0, y.ref.rank), y, **options)


@emits(np.ufunc.at)
def _at(b: Builder, ufunc: np.ufunc, a: Arg, key: Arg, values: Arg = None, /) -> None:
    _require_kernel(ufunc, "at")
    if not isinstance(a, Array):
        raise Throw(TypeError("first operand must be array"))
    if ufunc.nout != 1 or ufunc.nin != 1 + (values is not None):
        raise Throw(ValueError(f"`{ufunc.__name__}.at` was given the wrong number of operands"))
    given = [] if values is None else [arrays.as_array(b, values)]
    own, *theirs = loop_dtypes(ufunc, [a, *given])
    view, indices, extents = indexing.coordinates(b, arrays.writable(a), key)
    arrays.broadcast_shape(b, [b.shape(x.ref) for x in given], into=extents)
    operands = [arrays.tensor(b, x, dtype, extents) for x, dtype in zip(given, theirs)]
    if ufunc in (np.add, np.subtract) and own == view.dtype != BOOL:
        change = b.emit(ops.EXPAND, operands[0], *extents, axes=c_order(operands[0].rank))
        b.accumulate(view, change if ufunc is np.add else b.emit(ew.NEGATIVE, change), *indices)
        return
    stored = [indexing.by_element(b, x) for x in (*indices, *operands)]

    def update(at: tuple[Value, ...]) -> None:
        found = [source(at) for source in stored]
        place = found[: len(indices)]
        y = run_kernel(b, ufunc, [b.cast(b.read(view, *place), own), *found[len(indices) :]])
        b.write(view, b.cast(y, view.dtype), *place)

    indexing.for_each(b, extents, update)
