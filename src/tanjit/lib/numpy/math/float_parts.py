"""The ufuncs that work on a number's digits, and those with two results."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.nodes import const
from tanjit.core.types import FLOAT
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts, releases
from tanjit.lib.formulas import Expression, apply, define, log1p, rounded_from_double, where
from tanjit.lib.numpy.math.ufuncs import loop_dtypes
from tanjit.lib.registry import declare
from tanjit.lib.values import Arg, Throw, rank_of

Pair = tuple[Expression, Expression]


def ldexp(x: Expression, n: Expression) -> Expression:
    return apply(sp.SCALE, x.astype(FLOAT), n.astype(FLOAT)).astype(x.dtype)


def frexp(x: Expression) -> Pair:
    wide = x.astype(FLOAT)
    exponent = where(wide.is_finite & ~wide.equals(0), apply(sp.LOGB, wide) + 1, 0)
    return ldexp(x, -exponent), exponent.astype(np.dtype(np.int32))


def _frexp(x: Expression) -> Pair:
    fraction, exponent = frexp(x)
    if releases.FREXP_OF_INFINITY:
        exponent = where(x.is_finite, exponent, releases.FREXP_OF_INFINITY)
    return fraction, exponent


def modf(x: Expression) -> Pair:
    return where(x.is_inf, apply(ew.COPYSIGN, 0, x), apply(ew.FMOD, x, 1)), apply(ew.TRUNC, x)


def _spacing(x: Expression) -> Expression:
    # NumPy steps away from zero, but upward in half precision.
    toward = math.inf if x.dtype == np.float16 else where(x < 0, -math.inf, Expression(x.b, const(math.inf, x.dtype)))
    return apply(sp.NEXTAFTER, x, toward) - x + (x - x if x.dtype == np.float16 else 0)


def _lcm(x: Expression, y: Expression) -> Expression:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    first, second = ((abs(z) if z.dtype.kind == "i" else z).astype(unsigned) for z in (x, y))
    return (apply(ew.FLOOR_DIVIDE, first, apply(sp.GCD, first, second)) * second).astype(x.dtype)


def _reciprocal(x: Expression) -> Expression:
    if x.dtype.kind in "fc":
        return 1 / x
    with np.errstate(all="ignore"):
        (of_zero,) = np.reciprocal(np.zeros(1, x.dtype))  # whatever this processor makes of infinity
    return where(x.equals(0), of_zero, where((abs(x) if x.dtype.kind == "i" else x).equals(1), x, 0))


def _logaddexp2(x: Expression, y: Expression) -> Expression:
    high, low = where(y < x, x, y), where(y < x, y, x)
    return where(x.is_inf & x.equals(y), x, high + log1p(apply(ew.EXP2, low - high)) / math.log(2))


define(np.ldexp, ldexp)
define(np.nextafter, functools.partial(apply, sp.NEXTAFTER))
define(np.spacing, _spacing)
define(np.gcd, functools.partial(apply, sp.GCD))
define(np.lcm, _lcm)
define(np.bitwise_count, lambda x: apply(sp.BIT_COUNT, x).astype(np.dtype(np.uint8)))
define(np.reciprocal, _reciprocal)
define(np.logaddexp2, rounded_from_double(_logaddexp2))


def _call_with_two_results(
    ufunc: np.ufunc, formula: Callable[..., Pair], b: Builder, *args: Arg, out: Arg = None, where: Arg = True
) -> tuple[Arg, ...]:
    name, given = ufunc.__name__, args[ufunc.nin :]
    if not ufunc.nin <= len(args) <= ufunc.nargs or (given and out is not None):
        raise Throw(TypeError(f"{name}() takes {ufunc.nin} operands, and each of its two outputs once"))
    outs = (*given, None, None)[:2] if out is None else out
    if not isinstance(outs, tuple) or len(outs) != 2:
        raise Throw((ValueError if isinstance(outs, tuple) else TypeError)("'out' must be a tuple of two arrays"))
    targets = [None if x is None else arrays.output(x) for x in outs]
    if where is not True and None in targets:
        raise CompileError("`where=` without `out=` leaves elements unset", "Pass both outputs, or use np.where.")
    operands, mask = [arrays.as_operand(b, x) for x in args[: ufunc.nin]], arrays.as_mask(b, where)
    shapes = [arrays.shape_of(b, x) for x in (*operands, mask, *targets) if rank_of(x)]
    extents = arrays.broadcast_shape(b, shapes)
    for array in filter(None, targets):
        arrays.broadcast_shape(b, [extents], into=b.shape(array.ref))
    xs = [Expression(b, arrays.tensor(b, x, t, extents)) for x, t in zip(operands, loop_dtypes(ufunc, operands))]
    chosen, results = arrays.tensor(b, mask, np.dtype(bool), extents), []
    for y, target in zip(formula(*xs), targets):
        if target is None:
            whole = y.value if y.value.rank or not extents else b.emit(ops.EXPAND, y.value, *extents, axes=())
            results.append(arrays.result(b, whole, layouts.elementwise([*operands, mask, *targets], len(extents))))
            continue
        arrays.require_castable(y.dtype, target.ref.dtype, name)
        b.write(arrays.writable(target), b.where(chosen, b.cast(y.value, target.ref.dtype), b.read(target.ref)))
        results.append(target)
    return tuple(results)


def _divmod(x: Expression, y: Expression) -> Pair:
    return apply(ew.FLOOR_DIVIDE, x, y), apply(ew.REMAINDER, x, y)


for _ufunc, _formula in ((np.frexp, _frexp), (np.modf, modf), (np.divmod, _divmod)):
    declare(_ufunc, emitter=functools.partial(_call_with_two_results, _ufunc, _formula))
