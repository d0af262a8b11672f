"""Sums, means, extremes and their kin, along any axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import BOOL, FLOAT, INT, DType, real_dtype
from tanjit.errors import CompileError
from tanjit.lib import arrays, shaping
from tanjit.lib.registry import EMITTERS, emits
from tanjit.lib.ufuncs import KERNELS, is_nan
from tanjit.lib.values import Array, Throw, constant, dtype_of, scalar


@dataclass(frozen=True)
class Reduction:
    """An array, and the axes along which it is to be reduced."""

    b: Builder
    array: Array
    axes: tuple[int, ...]
    keepdims: bool

    @staticmethod
    def of(b: Builder, a: Any, axis: Any, keepdims: Any) -> Reduction:
        x = arrays.as_array(b, a)
        return Reduction(
            b, x, tuple(sorted(arrays.as_axes(b, axis, x.ref.rank))), bool(constant(b, keepdims, "`keepdims`"))
        )

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(self.array.ref.rank) if axis not in self.axes)

    @property
    def count(self) -> Value:
        return arrays.size_of(self.b, [self.b.shape(self.array.ref)[axis] for axis in self.axes])

    def values(self, dtype: DType) -> Value:
        return arrays.tensor(self.b, self.array, dtype)

    def masked(self, x: Value, where: Any, fill: Any) -> Value:
        if where is True:
            return x
        b, mask = self.b, arrays.as_operand(self.b, where)
        extents = arrays.broadcast_shape(b, [arrays.shape_of(b, mask)], into=b.shape(x))
        return b.where(arrays.tensor(b, mask, BOOL, extents), x, const(fill, x.dtype))

    def reduce(self, x: Value, by: str) -> Value:
        return self.b.reduce(x, "maximum" if by == "add" and x.dtype == BOOL else by, self.axes)

    def back(self, y: Value) -> Value:
        """A reduced value, repeated along the axes again."""
        return self.b.emit(ops.EXPAND, y, *self.b.shape(self.array.ref), axes=self.kept)

    def deliver(self, y: Value, out: Any, name: str) -> Any:
        if self.keepdims:
            extents = [ONE if axis in self.axes else n for axis, n in enumerate(self.b.shape(self.array.ref))]
            y = self.b.emit(ops.EXPAND, y, *extents, axes=self.kept)
        return arrays.deliver(self.b, y, out, name)

    def require_some(self, message: str) -> None:
        for axis in self.axes:
            n = self.b.shape(self.array.ref)[axis]
            if not self.b.proves(n.form - 1, wish=True):
                self.b.check(self.b.emit(ew.LESS, ZERO, n), ValueError, message)


def total_dtype(a: Array, dtype: Any, out: Any = None) -> DType:
    if dtype is not None or out is not None:
        return dtype_of(arrays.output(out)) if dtype is None else arrays.as_dtype(dtype)
    own = a.ref.dtype
    return INT if own.kind in "bi" else np.dtype(np.uint64) if own.kind == "u" else own


@emits(np.sum, np.ndarray.sum)
def _sum(
    b: Builder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    y = r.reduce(r.masked(r.values(total_dtype(r.array, dtype, out)), where, 0), "add")
    return r.deliver(y if initial is None else KERNELS[np.add](b, y, scalar(b, initial, y.dtype)), out, "add")


def _mean_dtype(r: Reduction, dtype: Any) -> DType:
    own = r.array.ref.dtype
    return arrays.as_dtype(dtype) if dtype is not None else own if own.kind in "fc" else FLOAT


def _average(r: Reduction, x: Value, where: Any = True, ddof: Any = 0) -> Value:
    b = r.b
    count = r.count if where is True else r.reduce(r.masked(b.spread(ONE, x), where, 0), "add")
    wide = np.result_type(x.dtype, FLOAT)
    divisor = b.emit(ew.MAXIMUM, b.subtract(b.cast(count, FLOAT), scalar(b, ddof, FLOAT)), const(0, FLOAT))
    total = r.reduce(b.cast(r.masked(x, where, 0), wide if x.dtype == np.float16 else x.dtype), "add")
    return b.cast(b.emit(ew.DIVIDE, b.cast(total, wide), b.cast(divisor, wide)), x.dtype)


@emits(np.mean, np.ndarray.mean)
def _mean(
    b: Builder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    return r.deliver(_average(r, r.values(_mean_dtype(r, dtype)), where), out, "mean")


def _spread(
    root: bool,
    b: Builder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    x = r.values(_mean_dtype(r, dtype))
    deviation = b.subtract(x, r.back(_average(r, x, where)))
    square = b.multiply(deviation, KERNELS[np.conjugate](b, deviation))
    variance = _average(r, b.cast(square, real_dtype(x.dtype)), where, ddof)
    return r.deliver(b.emit(ew.SQRT, variance) if root else variance, out, "var")


def _ordered(r: Reduction) -> Value:
    if r.array.ref.dtype.kind == "c":
        raise CompileError("ordering complex numbers can't be compiled", "Compare their `abs` or their real parts.")
    return r.values(r.array.ref.dtype)


def _extreme(
    by: str,
    b: Builder,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    if initial is None and where is not True:
        raise Throw(
            ValueError(
                f"reduction operation '{by}' does not have an identity, so to use a where mask one has to specify 'initial'"
            )
        )
    if initial is None:
        r.require_some(f"zero-size array to reduction operation {by} which has no identity")
    x = _ordered(r)
    y = r.reduce(r.masked(x, where, ew.identity_of(ew.TABLE[by], x.dtype)), by)
    return r.deliver(y if initial is None else b.emit(ew.TABLE[by], y, scalar(b, initial, y.dtype)), out, by)


def _nan_extreme(by: str, b: Builder, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    r.require_some(f"zero-size array to reduction operation {by} which has no identity")
    x = _ordered(r)
    y = r.reduce(b.where(is_nan(b, x), const(ew.identity_of(ew.TABLE[by], x.dtype), x.dtype), x), by)
    if x.dtype.kind == "f":
        y = b.where(r.reduce(is_nan(b, x), "minimum"), const(np.nan, x.dtype), y)
    return r.deliver(y, out, by)


def _arg_extreme(by: str, b: Builder, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    r.require_some(f"attempt to get arg{by[:3]} of an empty sequence")
    x, shape, place = _ordered(r), b.shape(r.array.ref), ZERO
    for k in r.axes:
        place = b.add(b.multiply(place, shape[k]), b.emit(ops.EXPAND, b.emit(ops.IOTA, shape[k]), *shape, axes=(k,)))
    wins = b.emit(ew.OR, b.emit(ew.EQUAL, x, r.back(r.reduce(x, by))), is_nan(b, x))
    return r.deliver(r.reduce(b.where(wins, place, r.count), "minimum"), out, by)


def _quantify(
    by: str, b: Builder, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    return r.deliver(r.reduce(r.masked(r.values(BOOL), where, by == "minimum"), by), out, by)


for _emitter, _option, _names in (
    (_spread, False, "var"), (_spread, True, "std"),
    (_extreme, "maximum", "max amax"), (_extreme, "minimum", "min amin"),
    (_nan_extreme, "maximum", "nanmax"), (_nan_extreme, "minimum", "nanmin"),
    (_arg_extreme, "maximum", "argmax"), (_arg_extreme, "minimum", "argmin"),
    (_quantify, "maximum", "any"), (_quantify, "minimum", "all"),
):  # fmt: skip
    _targets = [getattr(owner, name) for name in _names.split() for owner in (np, np.ndarray) if hasattr(owner, name)]
    EMITTERS.update(dict.fromkeys(_targets, functools.partial(_emitter, _option)))  # type: ignore[arg-type]


def _running(ufunc: np.ufunc, b: Builder, x: Array, axis: int, dtype: DType, out: Value | None = None) -> Value:
    """Combine the slices along `axis` one by one, keeping each step in `out` if given. Give the last."""
    order = [axis, *(k for k in range(x.ref.rank) if k != axis)]
    rows, steps = shaping.permuted(b, x, order).ref, out and shaping.permuted(b, Array(out), order).ref
    total = b.alloc(b.shape(rows)[1:], dtype)
    b.write(total, const(ufunc.identity, dtype))

    def step(i: Value, *carried: Value) -> Sequence[Value]:
        y = KERNELS[ufunc](
            b, carried[0] if carried else b.read(total), b.cast(b.read(arrays.row_of(b, rows, i)), dtype)
        )
        if steps:
            b.write(arrays.row_of(b, steps, i), y)
        if not carried:
            b.write(total, y)
        return [y] if carried else []

    last = b.repeat(b.shape(rows)[0], step, *([] if total.rank else [const(ufunc.identity, dtype)]))
    return last[0] if last else b.read(total)


@emits(np.prod, np.ndarray.prod)
def _prod(b: Builder, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    r = Reduction.of(b, a, axis, keepdims)
    y = r.values(total_dtype(r.array, dtype, out))
    for k in reversed(r.axes):
        y = _running(np.multiply, b, Array(b.new(y)), k, y.dtype)
    return r.deliver(y, out, "multiply")


def _cumulative(ufunc: np.ufunc, b: Builder, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    x = shaping.ravel(b, a) if axis is None else arrays.as_array(b, a)
    steps = b.alloc(b.shape(x.ref), total_dtype(x, dtype, out))
    _running(ufunc, b, x, arrays.as_axis(b, axis or 0, x.ref.rank), steps.dtype, steps)
    return Array(steps) if out is None else arrays.deliver(b, b.read(steps), out, ufunc.__name__)


EMITTERS.update(dict.fromkeys((np.cumsum, np.ndarray.cumsum), functools.partial(_cumulative, np.add)))
EMITTERS.update(dict.fromkeys((np.cumprod, np.ndarray.cumprod), functools.partial(_cumulative, np.multiply)))
