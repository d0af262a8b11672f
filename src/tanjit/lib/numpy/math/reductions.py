"""Sums, products, means, variances and extremes along any axes, with NumPy's dtypes and memory order."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import BOOL, FLOAT, INT, DType, real_dtype
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import as_number, flag, scalar
from tanjit.lib.numpy import axis_slices, indexing
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.numpy.math.ufuncs import KERNELS, is_nan
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Array, Data, Throw, dtype_of, is_number, promote

NO_IDENTITY = "the {} of a zero-size array is undefined, since it has no identity"


@dataclass(frozen=True)
class Reduction:
    """An array, and the axes along which it is to be reduced."""

    b: Builder
    array: Array
    axes: tuple[int, ...]
    keepdims: bool

    @staticmethod
    def of(b: Builder, a: Arg, axis: Arg, keepdims: Arg) -> Reduction:
        x = arrays.as_array(b, a)
        if not x.ref.rank and is_number(axis):
            arrays.as_axis(b, axis, 1)  # NumPy grants a scalar one axis
            axis = None
        return Reduction(b, x, tuple(sorted(arrays.as_axes(b, axis, x.ref.rank))), flag(b, keepdims, "keepdims"))

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(self.array.ref.rank) if axis not in self.axes)

    @property
    def count(self) -> Value:
        return arrays.size_of(self.b, [self.b.shape(self.array.ref)[axis] for axis in self.axes])

    @property
    def result_shape(self) -> list[Value]:
        shape = enumerate(self.b.shape(self.array.ref))
        return [n if axis in self.kept else ONE for axis, n in shape if self.keepdims or axis in self.kept]

    def values(self, dtype: DType) -> Value:
        return arrays.tensor(self.b, self.array, dtype)

    def masked(self, x: Value, where: Arg, fill: object) -> Value:
        if where is True:
            return x
        b, mask = self.b, arrays.as_mask(self.b, where)
        extents = arrays.broadcast_shape(b, [arrays.shape_of(b, mask)], into=b.shape(x))
        return b.where(arrays.tensor(b, mask, BOOL, extents), x, const(fill, x.dtype))

    def reduce(self, x: Value, by: str) -> Value:
        if x.dtype == np.float16:  # its own sums would stop growing at 2048
            return self.b.cast(self.reduce(self.b.cast(x, np.dtype(np.float32)), by), x.dtype)
        y = self.b.reduce(x, "maximum" if by == "add" and x.dtype == BOOL else by, self.axes)
        # A sum of constant length may be spelled out from its first term. NumPy's starts at 0, and so is never -0.
        is_short = self.axes and all(x.extents[axis].static is not None for axis in self.axes)
        return self.b.add(y, const(0, y.dtype)) if by == "add" and is_short and _may_be_minus_zero(x) else y

    def back(self, y: Value) -> Value:
        """A reduced value, repeated along the axes again."""
        return self.b.emit(ops.EXPAND, y, *self.b.shape(self.array.ref), axes=self.kept)

    def deliver(self, y: Value, out: Arg, name: str, where: Arg = True, c_ordered: bool = False) -> Data:
        """The axes that are left keep their order in memory, which decides whether a `ravel` of them is a view."""
        order = layouts.elementwise([] if c_ordered else [self.array, where], self.array.ref.rank)
        if self.keepdims:
            y = self.b.emit(ops.EXPAND, y, *self.result_shape, axes=self.kept)
        else:
            order = tuple(self.kept.index(axis) for axis in order if axis in self.kept)
        return _deliver(self.b, y, out, name, order)

    def require_some(self, message: str) -> None:
        for axis in self.axes:
            axis_slices.require_positive(self.b, self.b.shape(self.array.ref)[axis], message)


def _may_be_minus_zero(x: Value) -> bool:
    product = x.made_by(ew.MULTIPLY)
    is_square = product is not None and product.operands[0] is product.operands[1] and x.dtype.kind == "f"
    return x.dtype.kind in "fc" and not is_square and not x.made_by(ew.ABSOLUTE, ew.EXP)


def _deliver(b: Builder, y: Value, out: Arg, name: str, order: tuple[int, ...] | None = None) -> Data:
    """Unlike an elementwise function, a reduction converts its result to any dtype of `out`."""
    return arrays.deliver(b, y if out is None else b.cast(y, dtype_of(arrays.output(out))), out, name, order)


def _total_dtype(a: Array, dtype: Arg, out: Arg = None) -> DType:
    if dtype is not None:
        return arrays.as_dtype(dtype)
    own = a.ref.dtype
    if out is not None:
        return np.result_type(own, dtype_of(arrays.output(out)))
    return INT if own.kind in "bi" else np.dtype(np.uint64) if own.kind == "u" else own


def _total(
    ufunc: np.ufunc,
    b: Builder,
    a: Arg,
    axis: Arg = None,
    dtype: Arg = None,
    out: Arg = None,
    keepdims: Arg = False,
    initial: Arg = None,
    where: Arg = True,
) -> Data:
    r = Reduction.of(b, a, axis, keepdims)
    y = r.masked(r.values(_total_dtype(r.array, dtype, out)), where, ufunc.identity)
    if ufunc is np.add:
        y = r.reduce(y, "add")
    else:
        for k in reversed(r.axes):
            y = _running(ufunc, b, Array(b.new(y)), k, y.dtype)
    return r.deliver(_with_initial(b, ufunc, y, initial), out, ufunc.__name__, where)


def _with_initial(b: Builder, ufunc: np.ufunc, y: Value, initial: Arg) -> Value:
    return y if initial is None else KERNELS[ufunc](b, y, arrays.element(b, as_number(b, initial, "reduce"), y.dtype))


def _sample(b: Builder, a: Arg, axis: Arg, keepdims: Arg) -> Reduction:
    """A statistic, unlike a sum, does not grant a scalar an axis."""
    r = Reduction.of(b, a, axis, keepdims)
    arrays.as_axes(b, axis, r.array.ref.rank)
    return r


def _mean_dtype(r: Reduction, dtype: Arg) -> DType:
    own = r.array.ref.dtype
    return arrays.as_dtype(dtype) if dtype is not None else own if own.kind in "fc" else FLOAT


def _average(r: Reduction, x: Value, where: Arg = True, ddof: Arg = 0) -> Value:
    b = r.b
    count = r.count if where is True else r.reduce(r.masked(b.spread(ONE, x), where, 0), "add")
    wide = np.result_type(x.dtype, FLOAT)
    freedom = b.subtract(b.cast(count, FLOAT), scalar(b, as_number(b, ddof, "var"), FLOAT))
    divisor = b.emit(ew.MAXIMUM, freedom, const(0, FLOAT))
    total = r.reduce(b.cast(r.masked(x, where, 0), wide if x.dtype == np.float16 else x.dtype), "add")
    return b.cast(b.emit(ew.DIVIDE, b.cast(total, wide), b.cast(divisor, wide)), x.dtype)


@emits(np.mean, np.ndarray.mean)
def _mean(
    b: Builder,
    a: Arg,
    axis: Arg = None,
    dtype: Arg = None,
    out: Arg = None,
    keepdims: Arg = False,
    *,
    where: Arg = True,
) -> Data:
    r = _sample(b, a, axis, keepdims)
    return r.deliver(_average(r, r.values(_mean_dtype(r, dtype)), where), out, "mean", where)


def _variance(
    root: bool,
    b: Builder,
    a: Arg,
    axis: Arg = None,
    dtype: Arg = None,
    out: Arg = None,
    ddof: Arg = 0,
    keepdims: Arg = False,
    *,
    where: Arg = True,
    mean: Arg = None,
    correction: Arg = None,
) -> Data:
    r = _sample(b, a, axis, keepdims)
    if correction is not None and ddof != 0:
        raise Throw(ValueError("give `ddof` or `correction`, not both"))
    if dtype is not None and arrays.as_dtype(dtype).kind not in "fc":
        raise CompileError("a variance in an integer dtype can't be compiled", "Convert its result instead.")
    if mean is None:
        centre = r.back(_average(r, r.values(_mean_dtype(r, dtype)), where))
    else:
        given = arrays.as_operand(b, mean)
        extents = arrays.broadcast_shape(b, [arrays.shape_of(b, given)], into=b.shape(r.array.ref))
        centre = arrays.tensor(b, given, promote(r.array, given), extents)
    common = np.result_type(r.array.ref.dtype, centre.dtype)
    deviation = b.subtract(r.values(common), b.cast(centre, common))
    square = b.cast(b.multiply(deviation, KERNELS[np.conjugate](b, deviation)), real_dtype(deviation.dtype))
    kind = arrays.as_dtype(dtype) if dtype is not None else square.dtype if square.dtype.kind == "f" else FLOAT
    variance = _average(r, b.cast(square, kind), where, ddof if correction is None else correction)
    return r.deliver(b.emit(ew.SQRT, variance) if root else variance, out, "var", where)


def _ordered(r: Reduction) -> Value:
    if r.array.ref.dtype.kind == "c":
        raise CompileError("ordering complex numbers can't be compiled", "Compare their `abs` or their real parts.")
    return r.values(r.array.ref.dtype)


def _extreme(
    ufunc: np.ufunc,
    b: Builder,
    a: Arg,
    axis: Arg = None,
    out: Arg = None,
    keepdims: Arg = False,
    initial: Arg = None,
    where: Arg = True,
) -> Data:
    r = Reduction.of(b, a, axis, keepdims)
    by = "maximum" if ufunc in (np.maximum, np.fmax) else "minimum"
    if initial is None and where is not True:
        raise Throw(ValueError(f"reduction operation '{by}' has no identity, so a where mask needs 'initial'"))
    if initial is None:
        r.require_some(NO_IDENTITY.format(by))
    x = _ordered(r)
    identity = ew.identity_of(ew.TABLE[by], x.dtype)
    if ufunc in (np.fmax, np.fmin) and x.dtype.kind == "f":
        x = r.masked(x, where, np.nan)
        y = r.reduce(b.where(is_nan(b, x), const(identity, x.dtype), x), by)
        y = b.where(r.reduce(is_nan(b, x), "minimum"), const(np.nan, x.dtype), y)
    else:
        y = r.reduce(r.masked(x, where, identity), by)
    return r.deliver(_with_initial(b, ufunc, y, initial), out, by, where)


def _arg_extreme(by: str, b: Builder, a: Arg, axis: Arg = None, out: Arg = None, *, keepdims: Arg = False) -> Data:
    if isinstance(axis, tuple | list):
        raise Throw(TypeError(f"arg{by[:3]} takes one axis, or None"))
    r = Reduction.of(b, a, axis, keepdims)
    r.require_some(f"attempt to get arg{by[:3]} of an empty sequence")
    x, shape, place = _ordered(r), b.shape(r.array.ref), ZERO
    for k in r.axes:
        place = b.add(b.multiply(place, shape[k]), axis_slices.coordinate(b, shape, k))
    wins = b.emit(ew.OR, b.emit(ew.EQUAL, x, r.back(r.reduce(x, by))), is_nan(b, x))
    return r.deliver(r.reduce(b.where(wins, place, r.count), "minimum"), out, by, c_ordered=True)


def _any_or_all(
    by: str, b: Builder, a: Arg, axis: Arg = None, out: Arg = None, keepdims: Arg = False, *, where: Arg = True
) -> Data:
    r = Reduction.of(b, a, axis, keepdims)
    return r.deliver(r.reduce(r.masked(r.values(BOOL), where, by == "minimum"), by), out, by, where)


for _emitter, _option, _names in (
    (_total, np.add, "sum"), (_total, np.multiply, "prod"),
    (_variance, False, "var"), (_variance, True, "std"),
    (_extreme, np.maximum, "max amax"), (_extreme, np.minimum, "min amin"),
    (_extreme, np.fmax, "nanmax"), (_extreme, np.fmin, "nanmin"),
    (_arg_extreme, "maximum", "argmax"), (_arg_extreme, "minimum", "argmin"),
    (_any_or_all, "maximum", "any"), (_any_or_all, "minimum", "all"),
):  # fmt: skip
    _targets = [getattr(owner, name) for name in _names.split() for owner in (np, np.ndarray) if hasattr(owner, name)]
    declare(*_targets, emitter=functools.partial(_emitter, _option))  # type: ignore[arg-type]


def _running(ufunc: np.ufunc, b: Builder, x: Array, axis: int, dtype: DType, out: Value | None = None) -> Value:
    """Combine the slices along `axis` one by one, keeping each step in `out` if given. Give the last."""
    if x.ref.rank > 1 and axis == x.ref.ref.order[-1]:
        return _running_by_rows(ufunc, b, x, axis, dtype, out)
    order = [axis, *(k for k in range(x.ref.rank) if k != axis)]
    rows, steps = shaping.permuted(b, x, order).ref, out and shaping.permuted(b, Array(out), order).ref
    total = b.alloc(b.shape(rows)[1:], dtype)
    # Of the two zeros, only the negative one leaves every float as it is.
    start = const(-np.zeros((), dtype) if ufunc is np.add and dtype.kind in "fc" else ufunc.identity, dtype)
    b.write(total, start)

    def step(i: Value, *carried: Value) -> Sequence[Value]:
        y = KERNELS[ufunc](
            b, carried[0] if carried else b.read(total), b.cast(b.read(arrays.row_of(b, rows, i)), dtype)
        )
        if steps:
            b.write(arrays.row_of(b, steps, i), y)
        if not carried:
            b.write(total, y)
        return [y] if carried else []

    last = b.repeat(b.shape(rows)[0], step, *([] if total.rank else [start]))
    return last[0] if last else b.read(total)


def _running_by_rows(ufunc: np.ufunc, b: Builder, x: Array, axis: int, dtype: DType, out: Value | None) -> Value:
    """Along the axis that is contiguous in memory, finish each row before starting the next."""
    stacks = [shaping.with_axis_last(b, ref, axis) for ref in (x.ref, out) if ref]
    totals = b.alloc(b.shape(stacks[0])[:-1], dtype)

    def run(at: Sequence[Value]) -> None:
        row, *steps = (arrays.subarray(b, stack, at) for stack in stacks)
        b.write(totals, _running(ufunc, b, Array(row), 0, dtype, *steps), *at)

    indexing.for_each(b, b.shape(totals), run)
    return b.read(totals)


def _cumulative(ufunc: np.ufunc, b: Builder, a: Arg, axis: Arg = None, dtype: Arg = None, out: Arg = None) -> Data:
    x, k = shaping.flat_or_along(b, a, axis, scalars=True)
    steps = b.alloc(b.shape(x.ref), _total_dtype(x, dtype, out), layouts.elementwise([x], x.ref.rank))
    _running(ufunc, b, x, k, steps.dtype, steps)
    return Array(steps) if out is None else _deliver(b, b.read(steps), out, ufunc.__name__)


declare(np.cumsum, np.ndarray.cumsum, emitter=functools.partial(_cumulative, np.add))
declare(np.cumprod, np.ndarray.cumprod, emitter=functools.partial(_cumulative, np.multiply))
