"""Core's elementwise operations in StableHLO, with NumPy's answers where the two differ.

What StableHLO has no operation or short formula for is left to CHLO, which XLA expands.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import HloValue, apply, broadcast, constant, emit, maximum, minimum, select
from tanjit.core import elementwise as ew
from tanjit.core import ops, special
from tanjit.core.nodes import Const, Op, Program
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.core.types import BOOL, FLOAT, INT, DType, real_dtype
from tanjit.errors import CompileError


def elementwise(
    op: Op, xs: Sequence[HloValue], dtype: DType, attributes: dict[str, Any], exact: bool = False
) -> HloValue:
    """The operands are scalars, or have one shape. With `exact`, a product has the same bits wherever it is used."""
    shape = max((x.shape for x in xs), key=len)
    if all(x.known is not None for x in xs) and not any(x.drift for x in xs):
        with np.errstate(all="ignore"):
            return constant(xs[0].w, op.evaluate(*(x.known for x in xs), **attributes), dtype, shape)
    if op not in _RULES:
        raise CompileError(f"XLA has no `{op.name}`", "Use the CPU back end.")
    result = _RULES[op](*xs, **attributes)
    result = rounded(result) if exact and op is ew.MULTIPLY and dtype.kind == "f" else result
    return result if result.rank else broadcast(result, shape)


def looks_for_ties(program: Program) -> bool:
    """Whether it may compare a float with itself computed again, as in finding which element was the largest.

    XLA fuses a product with a sum in one place and not in another, and then none would be.
    """
    return any(
        (s.op in (ew.EQUAL, ew.NOT_EQUAL) and len({x for x in s.operands if not isinstance(x, Const)}) > 1)
        or (s.op is ops.REDUCE and s["by"] != "add")
        for s in program.walk()
        if s.operands and not s.operands[0].is_memory and s.operands[0].dtype.kind == "f"
    )


def has_rule(op: Op) -> bool:
    return op in _RULES


def _named(name: str) -> Callable[..., HloValue]:
    return functools.partial(apply, name)


sqrt, log, log1p, exp, expm1 = map(_named, ("sqrt", "log", "log_plus_one", "exponential", "exponential_minus_one"))
atan2, floor, fmod = map(_named, ("atan2", "floor", "remainder"))


def real(z: HloValue) -> HloValue:
    return apply("real", z, dtype=real_dtype(z.dtype), fold=np.real)


def imag(z: HloValue) -> HloValue:
    return apply("imag", z, dtype=real_dtype(z.dtype), fold=np.imag)


def make_complex(x: HloValue, y: HloValue) -> HloValue:
    return apply("complex", x, y, dtype=np.result_type(x.dtype, np.complex64))


def conjugate(z: HloValue) -> HloValue:
    return make_complex(real(z), -imag(z)) if z.dtype.kind == "c" else z


def chain(x: HloValue, y: HloValue) -> HloValue:
    product = x * y
    if any(z.known is not None and np.isfinite(z.known) and z.known != 0 for z in (x, y)):
        return product
    return select(product.ne(product) & (x.eq(0) | y.eq(0)), 0, product)


def rounded(product: HloValue) -> HloValue:
    """The same number, which can no longer be fused with a sum. XLA drops any barrier that would say so."""
    return select(product.ne(product), math.nan, product)


def opaque_divisor(x: HloValue, y: HloValue) -> HloValue:
    """It gives the same quotient, and XLA's simplifier can't see that `x / y` might be `x * (1 / y)`."""
    is_power_of_two = y.known is not None and abs(np.frexp(y.known)[0]) == 0.5
    return y if is_power_of_two else select(x.ne(x), x, y)


def _bits(x: HloValue, dtype: DType | None = None) -> HloValue:
    return emit("bitcast_convert", [x], dtype or np.dtype(f"i{x.dtype.itemsize}"), x.shape)


def _signbit(x: HloValue) -> HloValue:
    return _bits(x) < 0


def _copysign(x: HloValue, y: HloValue) -> HloValue:
    return select(_signbit(y), -abs(x), abs(x))


def _divisor(y: HloValue) -> HloValue:
    """NumPy gives 0 for a division by zero, and the least integer over -1 must not trap."""
    return select(y.eq(0) | y.eq(-1) if y.dtype.kind == "i" else y.eq(0), 1, y)


def _fmod(x: HloValue, y: HloValue) -> HloValue:
    return fmod(x, y if x.dtype.kind == "f" else _divisor(y))


def _opposed(rest: HloValue, y: HloValue) -> HloValue:
    return rest.ne(0) & (rest < 0).ne(y < 0)


def _remainder(x: HloValue, y: HloValue) -> HloValue:
    rest = _fmod(x, y)
    if x.dtype == INT and y.low > 0:
        return (rest if x.low >= 0 else select(rest < 0, rest + y, rest)).within(0, y.high - 1, {})
    wrapped = select(_opposed(rest, y), rest + y, rest)
    return select(rest.eq(0), _copysign(x.like(0), y), wrapped) if x.dtype.kind == "f" else wrapped


def _floor_divide(x: HloValue, y: HloValue) -> HloValue:
    if x.dtype == INT and x.low >= 0 and y.low > 0:
        return x / y
    if x.dtype == np.float16:  # as in NumPy, only the result is rounded to so few digits
        return _widened(_floor_divide)(x, y)
    rest = _fmod(x, y)
    borrow = _opposed(rest, y).to(x.dtype)
    if x.dtype.kind != "f":
        quotient = select(y.eq(0), 0, x / _divisor(y) - borrow)
        quotient = select(y.eq(-1), -x, quotient) if x.dtype.kind == "i" else quotient
        return quotient.within(min(x.low, 0), max(x.high, 0), {}) if y.low > 0 else quotient
    near = (x - rest) / y - borrow
    whole = floor(near) + (near - floor(near) > 0.5).to(x.dtype)
    return select(y.eq(0), x / y, select(near.eq(0), _copysign(x.like(0), x / y), whole))


def _gcd(x: HloValue, y: HloValue) -> HloValue:
    def step(a: HloValue, b: HloValue) -> list[HloValue]:
        return [select(b.eq(0), a, b), _fmod(a, b)]

    def goes_on(a: HloValue, b: HloValue) -> HloValue:
        return shapes.reduce(b.ne(0), "maximum", range(b.rank))

    return abs(shapes.iterate(goes_on, step, *(shapes.resize(z, x.shape or y.shape) for z in (x, y)))[0])


def _complex_power(x: HloValue, y: HloValue) -> HloValue:
    """As in NumPy a whole power under 100 is a product, and up to a cube it does not start from 1."""
    size = abs(real(y))
    applies = imag(y).eq(0) & floor(size).eq(size) & (size > 0) & (size < 100) & x.ne(0)
    n, is_direct = select(applies, size, 0).to(INT), (real(y) > 0) & (size < 4)
    total, square = x.like(1), x
    for bit in (1 << k for k in range(7)):
        product = select(is_direct & (n & (bit - 1)).eq(0), square, total * square)
        total, square = select((n & bit).ne(0), product, total), square * square
    return select(applies, select(real(y) < 0, x.like(1) / total, total), apply("power", x, y))


def _power(x: HloValue, y: HloValue) -> HloValue:
    if x.dtype.kind in "fc":
        return _complex_power(x, y) if x.dtype.kind == "c" else apply("power", x, y)
    y = maximum(y, 0)
    most = y.static if y.known is not None else y.high if y.dtype == INT else np.iinfo(y.dtype).max
    result = x.like(1)
    for bit in range((most or 0).bit_length()):  # XLA's own looks at six bits only
        result, x = select((y & (1 << bit)).ne(0), result * x, result), x * x
    return result


def _sign(x: HloValue) -> HloValue:
    return x.ne(0).to(x.dtype) if x.dtype.kind == "u" else select(x.eq(0), 0, apply("sign", x))


def _absolute(x: HloValue) -> HloValue:
    return abs(x).within(0, max(-x.low, x.high)) if x.low > INT_MIN else abs(x)


def _cast(x: HloValue, dtype: DType) -> HloValue:
    if dtype == BOOL:
        return x.ne(0)
    if dtype.kind == "c" and x.dtype.kind != "c":
        part = x.to(real_dtype(dtype))
        return make_complex(part, part.like(0))
    if x.dtype.kind != "f" or dtype.kind not in "iu" or dtype == INT:
        return x.to(dtype)
    wrapped = x.to(INT).to(dtype)  # XLA saturates, where NumPy wraps around
    return select(x < 0, wrapped, x.to(dtype)) if dtype.itemsize == 8 else wrapped


def _overflows(combine: Callable[[Any, Any], Any], test: Callable[[HloValue, HloValue, HloValue], HloValue]) -> Any:
    def rule(x: HloValue, y: HloValue) -> HloValue:
        corners = [combine(a, b) for a in (x.low, x.high) for b in (y.low, y.high)]
        safe = min(corners) >= INT_MIN and max(corners) <= INT_MAX
        return constant(x.w, False, BOOL) if safe else test(x, y, combine(x, y))

    return rule


def _hypot(x: HloValue, y: HloValue) -> HloValue:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    # Scaling by a power of two is exact, so the sides 3 and 4 give exactly 5.
    far = 2.0 ** (np.finfo(x.dtype).maxexp * 5 // 8)
    scale = select(large > far**0.5, 1 / far, select(large < far**-0.5, far, x.like(1)))
    length = sqrt((large * scale) * (large * scale) + (small * scale) * (small * scale)) / scale
    return select(abs(x).eq(math.inf) | abs(y).eq(math.inf), math.inf, length)


def _cosh(x: HloValue) -> HloValue:
    root = exp(abs(x) * 0.5)  # its square may overflow where half of that does not
    return select(x.eq(0), 1, root * 0.5 * root + x.like(0.5) / root / root)


def _sinh(x: HloValue) -> HloValue:
    t = expm1(abs(x))
    return _copysign(select(abs(x) < 20, (t + t / (t + 1)) * 0.5, _cosh(x)), x)


def _far_out(x: HloValue, near: HloValue) -> HloValue:
    return select(x > 2.0 ** (np.finfo(x.dtype).nmant // 2 + 2), log(x) + math.log(2), near)


def _arcsinh(x: HloValue) -> HloValue:
    return _copysign(_far_out(abs(x), log1p(abs(x) + x * x / (sqrt(x * x + 1) + 1))), x)


def _arccosh(x: HloValue) -> HloValue:
    return _far_out(x, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def _other_side(x: HloValue) -> HloValue:
    return sqrt((x.like(1) - x) * (x + 1))


def _logarithm(base: int) -> Callable[[HloValue], HloValue]:
    """Exact at the powers of the base, since such a result often becomes an integer."""

    def rule(x: HloValue) -> HloValue:
        near = log(x) * (1 / math.log(base))
        whole = apply("round_nearest_even", near)
        return select(apply("power", x.like(base), whole).eq(x), whole, near)

    return rule


def _widened(formula: Callable[..., HloValue], complex_name: str = "") -> Callable[..., HloValue]:
    """A formula for real numbers, which float16 is too narrow for."""

    def rule(*xs: HloValue) -> HloValue:
        dtype = xs[0].dtype
        if dtype.kind == "c":
            return apply(f"chlo.{complex_name}", *xs)
        return formula(*(x.to(np.dtype(np.float32) if dtype.itemsize < 4 else dtype) for x in xs)).to(dtype)

    return rule


def _right_shift(x: HloValue, y: HloValue) -> HloValue:
    return apply("shift_right_arithmetic" if x.dtype.kind == "i" else "shift_right_logical", x, y)


def _scale(x: HloValue, n: HloValue) -> HloValue:
    """In three steps, each by a power of two that is a normal number."""
    wide, rest = x.to(FLOAT), maximum(minimum(n.to(FLOAT), 3000), -3000).to(INT)
    for _ in range(3):
        step = maximum(minimum(rest, 1000), -1000)
        wide, rest = wide * _bits(apply("shift_left", step + 1023, step.like(52)), FLOAT), rest - step
    return wide.to(x.dtype)


def _logb(x: HloValue) -> HloValue:
    bits = _bits(abs(x).to(FLOAT))
    exponent = (_right_shift(bits, bits.like(52)) - 1023).to(x.dtype)
    return select(x.eq(0), -math.inf, select(abs(x) < math.inf, exponent, abs(x)))


_SAME = {
    ew.FLOOR: "floor", ew.CEIL: "ceil", ew.RINT: "round_nearest_even", ew.SQRT: "sqrt", ew.EXP: "exponential",
    ew.LOG: "log", ew.SIN: "sine", ew.COS: "cosine", ew.TAN: "tan", ew.TANH: "tanh", ew.CBRT: "cbrt",
    ew.LOG1P: "log_plus_one", ew.ARCTAN2: "atan2", ew.LEFT_SHIFT: "shift_left",
    ew.ERF: "chlo.erf", ew.ERFC: "chlo.erfc", special.ERFINV: "chlo.erf_inv", special.NEXTAFTER: "chlo.next_after",
    special.LGAMMA: "chlo.lgamma", special.GAMMALN: "chlo.lgamma", special.PSI: "chlo.digamma",
}  # fmt: skip

_RULES: dict[Op, Callable[..., HloValue]] = {
    **{op: _named(name) for op, name in _SAME.items()},
    ew.ADD: operator.add,
    ew.SUBTRACT: operator.sub,
    ew.MULTIPLY: operator.mul,
    ew.NEGATIVE: operator.neg,
    ew.DIVIDE: operator.truediv,
    ew.FLOOR_DIVIDE: _floor_divide,
    ew.REMAINDER: _remainder,
    ew.FMOD: _fmod,
    ew.POWER: _power,
    ew.ABSOLUTE: _absolute,
    ew.SIGN: _sign,
    ew.MAXIMUM: maximum,
    ew.MINIMUM: minimum,
    ew.COPYSIGN: _copysign,
    ew.TRUNC: lambda x: _copysign(floor(abs(x)), x),
    ew.SINH: _widened(_sinh, "sinh"),
    ew.COSH: _widened(_cosh, "cosh"),
    ew.ARCSIN: _widened(lambda x: atan2(x, _other_side(x)), "asin"),
    ew.ARCCOS: _widened(lambda x: atan2(_other_side(x), x), "acos"),
    ew.ARCTAN: _widened(lambda x: atan2(x, x.like(1)), "atan"),
    ew.ARCSINH: _widened(_arcsinh, "asinh"),
    ew.ARCCOSH: _widened(_arccosh, "acosh"),
    ew.ARCTANH: _widened(lambda x: _copysign((log1p(abs(x)) - log1p(-abs(x))) * 0.5, x), "atanh"),
    ew.EXP2: lambda x: apply("power", x.like(2), x),
    ew.EXPM1: _widened(expm1),
    ew.LOG2: _widened(_logarithm(2)),
    ew.LOG10: _widened(_logarithm(10)),
    ew.HYPOT: _widened(_hypot),
    ew.AND: operator.and_,
    ew.OR: operator.or_,
    ew.XOR: operator.xor,
    ew.NOT: operator.invert,
    ew.RIGHT_SHIFT: _right_shift,
    ew.EQUAL: HloValue.eq,
    ew.NOT_EQUAL: HloValue.ne,
    ew.LESS: operator.lt,
    ew.LESS_EQUAL: operator.le,
    ew.SIGNBIT: _signbit,
    ew.WITHIN: lambda k, n: (k >= 0) & (k < n),
    ew.ADD_OVERFLOWS: _overflows(operator.add, lambda x, y, z: (x ^ z) & (y ^ z) < 0),
    ew.SUBTRACT_OVERFLOWS: _overflows(operator.sub, lambda x, y, z: (x ^ y) & (x ^ z) < 0),
    ew.MULTIPLY_OVERFLOWS: _overflows(
        operator.mul, lambda x, y, z: select(x.eq(-1), y.eq(INT_MIN), x.ne(0) & (z / _divisor(x)).ne(y))
    ),
    ew.CONJUGATE: conjugate,
    ew.REAL_PART: real,
    ew.IMAG_PART: imag,
    ew.MAKE_COMPLEX: make_complex,
    ew.CHAIN: chain,
    ew.DETACH: lambda x: x,
    ew.WHERE: select,
    ew.CAST: _cast,
    special.GCD: _gcd,
    special.SCALE: _scale,
    special.LOGB: _logb,
    special.BIT_COUNT: lambda x: apply("popcnt", abs(x)),
}
