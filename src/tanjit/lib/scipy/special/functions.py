"""`scipy.special`, with SciPy's dtypes and special values.

What is a short formula in elementary functions is written as one, so that it vectorises. The rest is SciPy's own code.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import special

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, Op
from tanjit.core.types import FLOAT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays, formulas, layouts
from tanjit.lib.conversions import flag
from tanjit.lib.formulas import Expression, apply, exp, expm1, log, log1p, real_operands, weighted, where, xlogy
from tanjit.lib.numpy.math.reductions import NO_IDENTITY, Reduction
from tanjit.lib.numpy.math.ufuncs import loop_dtypes
from tanjit.lib.python.math import integers
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Throw, dtype_of, number, promote, rank_of


def _decay(x: Expression) -> Expression:
    """exp(-|x|), by `where` and not by `abs`, whose derivative of 0 at 0 would be wrong for a smooth function."""
    return exp(where(x < 0, x, -x))


def _expit(x: Expression) -> Expression:
    small = _decay(x)
    return where(x < 0, small, 1) / (1 + small)


def _logit(x: Expression) -> Expression:
    return where(x < 0.25, log(x / (1 - x)), log1p((2 * x - 1) / (1 - x)))


def _xlog1py(x: Expression, y: Expression) -> Expression:
    return where(y.is_nan, y, weighted(x, log1p(y)))


def _rel_entr(x: Expression, y: Expression) -> Expression:
    ratio = x / y
    far = where((ratio > 1e-300) & (ratio < 1e300), log(ratio), log(x) - log(y))
    inside = weighted(x, where(abs(ratio - 1) < 0.5, log1p((x - y) / y), far))
    return where(x.is_nan | y.is_nan, math.nan, where(_comparable(x, y), inside, math.inf))


def _comparable(x: Expression, y: Expression) -> Expression:
    return ((x > 0) & (y > 0)) | (x.equals(0) & (y >= 0))


def _kl_div(x: Expression, y: Expression) -> Expression:
    return _rel_entr(x, y) + where(_comparable(x, y), y - x, 0)


def _huber(delta: Expression, r: Expression) -> Expression:
    return where(delta < 0, math.inf, where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta)))


def _whole_order(op: Op, n: Expression, x: Expression) -> Expression:
    return apply(op, apply(ew.TRUNC, n), x)


def _exprel(x: Expression) -> Expression:
    near = 1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6))))  # the quotient's derivatives cancel there
    return where(abs(x) < 5e-3, near, where(x > 717, math.inf, expm1(x) / x))


def _box_cox(logarithm: Expression, power: Expression) -> Expression:
    is_small = abs(power * logarithm) < 1
    return where(
        is_small,
        logarithm * _exprel(power * logarithm),
        where(power.equals(0), logarithm, expm1(power * logarithm) / power),
    )


def _inverse_box_cox(y: Expression, power: Expression) -> Expression:
    """The logarithm of it."""
    z = power * y
    return where(
        abs(z) < 1e-4, y * (1 - z * (1 / 2 - z * (1 / 3 - z / 4))), where(power.equals(0), y, log1p(z) / power)
    )


def _voigt_profile(x: Expression, sigma: Expression, gamma: Expression) -> Expression:
    scale, squares = math.sqrt(0.5) / sigma, x * x + gamma * gamma
    z = apply(ew.MAKE_COMPLEX, x * scale, gamma * scale)
    general = apply(sp.OF_COMPLEX["wofz"], z).real * scale / math.sqrt(math.pi)
    # The term in sigma is there for its second derivative.
    cauchy = gamma / (math.pi * squares) * (1 + weighted(sigma * sigma, (4 * x * x / squares - 1) / squares))
    limit = where(gamma.equals(0) & ~x.is_nan, where(x.equals(0), math.inf, 0), where(x.is_inf, 0, cauchy))
    return where(sigma.equals(0), limit, general)


def _or_complex(name: str, real: formulas.PointwiseFormula | None) -> formulas.PointwiseFormula:
    op = sp.OF_COMPLEX[name]
    of_complex = formulas.rounded_from_double(lambda *xs: apply(op, *(x.astype(xs[-1].dtype) for x in xs)))
    return lambda *xs: (real if real and xs[-1].dtype.kind == "f" else of_complex)(*xs)


_FORMULAS: dict[str, formulas.PointwiseFormula] = {
    name: functools.partial(apply, op) for op, name in sp.FROM_SCIPY.items()
} | {
    "ndtr": formulas.ndtr,
    "expit": _expit,
    "logit": _logit,
    "log_expit": lambda x: where(x < 0, x, 0) - log1p(_decay(x)),
    "xlogy": xlogy,
    "xlog1py": _xlog1py,
    "entr": lambda x: where(x < 0, -math.inf, 0 - xlogy(x, x)),
    "rel_entr": _rel_entr,
    "kl_div": _kl_div,
    "huber": _huber,
    "expm1": expm1,
    "log1p": log1p,
    "cbrt": functools.partial(apply, ew.CBRT),
    "exp2": functools.partial(apply, ew.EXP2),
    "exp10": functools.partial(apply, ew.POWER, 10),
    "exprel": _exprel,
    "boxcox": lambda x, power: _box_cox(log(x), power),
    "boxcox1p": lambda x, power: _box_cox(log1p(x), power),
    "inv_boxcox": lambda y, power: exp(_inverse_box_cox(y, power)),
    "inv_boxcox1p": lambda y, power: expm1(_inverse_box_cox(y, power)),
    "expn": functools.partial(_whole_order, sp.EXPN),
    "voigt_profile": _voigt_profile,
}
_FORMULAS = {name: formulas.rounded_from_double(formula) for name, formula in _FORMULAS.items()}
_FORMULAS |= {op.name: functools.partial(apply, op) for op in (ew.ERF, ew.ERFC)}
_FORMULAS |= {name: _or_complex(name, _FORMULAS.get(name)) for name in sp.OF_COMPLEX if "spherical" not in name}
for _name, _formula in _FORMULAS.items():
    formulas.define(getattr(special, _name), _formula)


def _loop_dtype(ufunc: np.ufunc, b: Builder, *args: Arg) -> DType:
    """The result's dtype, for arguments that SciPy makes into arrays first."""
    return loop_dtypes(ufunc, [dtype_of(arrays.as_operand(b, x)).type(0) for x in args])[-1]


@emits(special.polygamma)
def _polygamma(b: Builder, n: Arg, x: Arg) -> Array:
    order, z = real_operands(b, "polygamma", n, x)
    dtypes = [dtype_of(arrays.as_operand(b, operand)) for operand in (n, x)]
    dtype = np.result_type(dtypes[0].type(0) + 1.0, _loop_dtype(special.psi, b, x), np.float32)
    y = where(order.equals(0), apply(sp.PSI, z), apply(sp.POLYGAMMA, order, z))
    return Array(b.new(y.astype(dtype).value))


def _one_integer(b: Builder, name: str, x: Arg) -> Expression:
    operand = arrays.as_operand(b, x)
    if rank_of(operand) or dtype_of(operand).kind not in "iu":
        raise CompileError(f"`{name}` with `exact=True` compiles only for single integers", "Leave `exact` out.")
    return integers.integer(b, operand)


@emits(special.factorial)
def _factorial(b: Builder, n: Arg, exact: Arg = False) -> Data:
    if flag(b, exact, "exact"):
        whole = _one_integer(b, "factorial", n)
        return number(where(whole < 0, 0, integers.factorial(where(whole < 0, 0, whole))).value, weak=True)
    operand = arrays.as_operand(b, n)
    if dtype_of(operand).kind in "bc":
        raise Throw(ValueError("`factorial` can't take an `n` of this dtype"))
    x = Expression(b, arrays.tensor(b, operand, dtype_of(operand) if dtype_of(operand) == np.float32 else FLOAT))
    y = where(x < 0, 0, apply(sp.GAMMA, x + 1))
    return arrays.result(b, (y.astype(FLOAT) if rank_of(operand) else y).value)


@emits(special.comb)
def _comb(b: Builder, N: Arg, k: Arg, *, exact: Arg = False, repetition: Arg = False) -> Data:
    exact, repetition = flag(b, exact, "exact"), flag(b, repetition, "repetition")
    kinds, chosen = [_one_integer(b, "comb", x) for x in (N, k)] if exact else real_operands(b, "comb", N, k)
    n = kinds + chosen - 1 if repetition else kinds
    valid = (chosen <= n) & (chosen >= 0)
    if exact:
        y = integers.comb(where(valid, n, 0), where(valid, chosen, 1))
    else:
        y = apply(sp.BINOM, n, chosen) if repetition else where(valid, apply(sp.BINOM, n, chosen), 0)
    y = where(chosen.equals(0) & (kinds >= 0), 1, y) if repetition else y
    if exact:
        return number(y.value, weak=True)
    return arrays.result(b, y.astype(_loop_dtype(special.binom, b, N, k)).value)


# Sums of exponentials. The shift by the largest element cancels, so it is held constant in a derivative.


def _floats(r: Reduction, name: str, dtype: DType) -> Expression:
    if dtype.kind == "c":
        raise CompileError(f"`{name}` of complex numbers can't be compiled", "Write it with np.exp and np.sum.")
    return Expression(r.b, r.values(dtype))


def _over(r: Reduction, by: str, x: Expression) -> Expression:
    return Expression(r.b, r.reduce(x.value, by))


def _back(r: Reduction, x: Expression) -> Expression:
    return Expression(r.b, r.back(x.value))


def _peak(r: Reduction, x: Expression) -> Expression:
    return apply(ew.DETACH, _over(r, "maximum", x))


def _centred(b: Builder, name: str, x: Arg, axis: Arg, always: bool) -> tuple[Reduction, Expression]:
    r = Reduction.of(b, x, axis, keepdims=False)
    r.require_some(NO_IDENTITY.format("maximum"))
    values = _floats(r, name, loop_dtypes(np.exp, [r.array])[0])
    peak = _peak(r, values)
    return r, values - _back(r, peak if always else where(peak.is_finite, peak, 0))


@emits(special.softmax)
def _softmax(b: Builder, x: Arg, axis: Arg = None) -> Data:
    r, centred = _centred(b, "softmax", x, axis, always=True)
    return arrays.result(b, (exp(centred) / _back(r, _over(r, "add", exp(centred)))).value)


@emits(special.log_softmax)
def _log_softmax(b: Builder, x: Arg, axis: Arg = None) -> Data:
    r, centred = _centred(b, "log_softmax", x, axis, always=False)
    return arrays.result(b, (centred - _back(r, log(_over(r, "add", exp(centred))))).value)


@emits(special.logsumexp)
def _logsumexp(
    builder: Builder, /, a: Arg, axis: Arg = None, b: Arg = None, keepdims: Arg = False, return_sign: Arg = False
) -> Arg:
    operands = [arrays.as_operand(builder, x) for x in ((a,) if b is None else (a, b))]
    dtype = promote(*operands, 0.0)
    extents = arrays.broadcast_shape(builder, [arrays.shape_of(builder, x) for x in operands]) or [ONE]
    wholes = [Array(arrays.stretched(builder, arrays.as_array(builder, x).ref, extents)) for x in operands]
    r = Reduction.of(builder, wholes[0], axis, keepdims)
    x = _floats(r, "logsumexp", dtype)
    weights = None if b is None else Expression(builder, arrays.tensor(builder, wholes[1], dtype))
    peak = _peak(r, x if weights is None else where(weights.equals(0), -math.inf, x))
    shift = where(peak.is_finite, peak, 0)
    terms = exp(x - _back(r, shift))
    # The largest terms are summed apart, so that a small rest is not rounded away against them.
    is_top = x.equals(_back(r, shift))
    if weights is not None:
        terms, is_top = weighted(weights, terms), is_top & weights.equals(1)
    tops = is_top.astype(dtype)
    leading, rest = _over(r, "add", tops), _over(r, "add", terms - tops)
    total = leading + rest
    y = where(leading.equals(1) & (rest > -0.5), log1p(rest), log(abs(total))) + shift
    if flag(builder, return_sign, "return_sign"):
        empty = Expression(builder, r.count).equals(0)
        sign = where(empty, -1, apply(ew.SIGN, total))
        return r.deliver(y.value, None, "logsumexp"), r.deliver(sign.value, None, "logsumexp")
    return r.deliver(where(total < 0, math.nan, y).value, None, "logsumexp")


layouts.follow_originals(special.polygamma, special.factorial, special.comb)
layouts.follow_originals(special.softmax, special.log_softmax, special.logsumexp)
