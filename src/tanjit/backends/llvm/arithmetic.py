"""Core's elementwise operations on LLVM scalars and vectors. None of them can trap."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tanjit.backends.llvm import elementary, special
from tanjit.backends.llvm.text import V, Variable, Writer, bits, int_of, literal, suffix
from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.nodes import Op
from tanjit.core.types import FLOAT, DType, real_dtype


class Complex(NamedTuple):
    real: V
    imag: V


Number = V | Complex


@functools.cache
def element_of(dtype: DType) -> str:
    """The LLVM type of a value, or of each part of a complex one."""
    if dtype.kind in "fc":
        return {2: "half", 4: "float", 8: "double"}[real_dtype(dtype).itemsize]
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def constant(value: Any, dtype: DType) -> Number:
    element = element_of(dtype)
    if dtype.kind == "c":
        return Complex(literal(value.real, element), literal(value.imag, element))
    return literal(value, element)


def identity(by: str, dtype: DType) -> Number:
    """What a reduction starts from."""
    return constant(dtype.type(ew.identity_of(ew.TABLE[by], dtype)), dtype)


def split(x: Number) -> list[V]:
    """Its real and imaginary parts, or itself."""
    return list(x) if isinstance(x, Complex) else [x]


def resize_float(w: Writer, x: V, element: str) -> V:
    if {x.element, element} == {"half", "double"}:  # the direct way needs a routine that may not be linked
        x = resize_float(w, x, "float") if x.element == "half" else _rounded_to_odd(w, x)
    return w.convert("fpext" if bits(element) > bits(x.element) else "fptrunc", x, element)


def _rounded_to_odd(w: Writer, x: V) -> V:
    """A double as a float whose last bit tells that digits were lost, so that rounding it again does no harm."""
    raw, lost = w.convert("bitcast", x, "i64"), 2**29 - 1
    sticky = w.binary("or", raw, w.add(w.binary("and", raw, lost), lost))
    return w.convert("fptrunc", w.convert("bitcast", w.binary("and", sticky, ~lost), "double"), "float")


def cast(w: Writer, x: Number, source: DType, target: DType) -> Number:
    element = element_of(target)
    if isinstance(x, Complex):
        return Complex(*(resize_float(w, part, element) for part in x))
    if target.kind in "fc":
        if not x.is_float:
            x = w.convert("sitofp" if source.kind == "i" else "uitofp", x, "float" if element == "half" else element)
        x = resize_float(w, x, element)
        return Complex(x, literal(0, element)) if target.kind == "c" else x
    if x.is_float:
        wide = resize_float(w, x, "double")
        whole = w.convert("fptosi", wide, "i64")
        # Out of range, NumPy gives the processor's answer: on x86 the least integer.
        x = w.select(w.compare("olt", w.intrinsic("fabs", wide), 2.0**63), whole, -(2**63))
        if target.kind == "u" and element == "i64":
            large = w.both(w.compare("oge", wide, 2.0**63), w.compare("olt", wide, 2.0**64))
            x = w.select(large, w.convert("fptoui", wide, "i64"), x)
    return w.convert(
        "trunc" if bits(element) < bits(x.element) else "sext" if source.kind == "i" else "zext", x, element
    )


def emit(w: Writer, op: Op, dtype: DType, xs: list[Any], wanted: V | None = None) -> Any:
    """`dtype` is that of the last operand. In a vector loop, `wanted` says which lanes count."""
    if op is ew.DETACH:
        return xs[0]
    if dtype.kind == "c":
        return _complex(w, op, xs, wanted)
    if op is ew.WHERE:
        return w.select(*xs)
    if op is ew.MAKE_COMPLEX:
        return Complex(*xs)
    xs = w.alike(*xs)
    if dtype.kind == "f" and op in (ew.FLOOR_DIVIDE, ew.REMAINDER):
        if xs[0].element == "half":  # as in NumPy, only the result is rounded to so few digits
            return resize_float(w, emit(w, op, dtype, [resize_float(w, x, "float") for x in xs], wanted), "half")
        on_device = not w.module.target.vector_bytes  # which may have no doubles for the library's way
        rest = w.binary("rem", *xs) if on_device else emit(w, ew.FMOD, dtype, xs, wanted)
        return _float_divmod(w, xs[0], xs[1], rest)[op is ew.REMAINDER]
    rule = (_FLOAT if dtype.kind == "f" else _SIGNED if dtype.kind == "i" else _UNSIGNED).get(op)
    if rule:
        return rule(w, *xs)
    routine = special.ON_DOUBLES.get(op) or elementary.from_c(c_name(op))
    element = "double" if op in special.ON_DOUBLES or xs[0].element == "half" else xs[0].element
    (y,) = elementary.emit(w, routine, [resize_float(w, x, element) for x in xs], wanted)
    return resize_float(w, y, xs[0].element)


def c_name(op: Op) -> str:
    return "pow" if op is ew.POWER else op.name.replace("arc", "a")


Rule = Callable[..., V]


def _binary(op: str) -> Rule:
    return lambda w, x, y: w.binary(op, x, y)


def _compare(predicate: str) -> Rule:
    return lambda w, x, y: w.compare(predicate, x, y)


def _intrinsic(name: str) -> Rule:
    return lambda w, *xs: w.intrinsic(name, *xs)


def _is_zero(w: Writer, x: V) -> V:
    return w.compare("oeq" if x.is_float else "eq", x, 0)


def _extremum(predicate: str) -> Rule:
    return lambda w, x, y: w.select(w.compare("uno", x, x), x, w.select(w.compare(predicate, x, y), x, y))


def _chain(w: Writer, x: V, y: V) -> V:
    product = w.mul(x, y)
    if x.width > 1:
        return w.select(w.either(_is_zero(w, x), _is_zero(w, y)), 0, product)
    # One lane: test only a NaN, in a branch, which keeps the test off the chain of dependent operations.
    result = Variable(w, product)
    with w.when(w.compare("uno", product, product), likely=False):
        result.set(w.select(w.either(_is_zero(w, x), _is_zero(w, y)), 0, product))
    return result.get()


def _float_divmod(w: Writer, x: V, y: V, rest: V) -> tuple[V, V]:
    """The floored quotient and its remainder, from C's remainder."""
    wrong_side = w.both(w.compare("one", rest, 0), w.compare("ne", w.compare("olt", y, 0), w.compare("olt", rest, 0)))
    quotient = w.binary("div", w.sub(x, rest), y)
    quotient = w.select(wrong_side, w.sub(quotient, 1), quotient)
    below = w.intrinsic("floor", quotient)  # it is nearly whole, and NumPy rounds a tie down
    quotient = w.select(w.compare("ogt", w.sub(quotient, below), 0.5), w.add(below, 1), below)
    plain = w.binary("div", x, y)
    quotient = w.select(_is_zero(w, quotient), w.intrinsic("copysign", 0, plain), quotient)
    rest = w.select(_is_zero(w, rest), w.intrinsic("copysign", 0, y), w.select(wrong_side, w.add(rest, y), rest))
    return w.select(_is_zero(w, y), plain, quotient), rest


def _truncated_divmod(w: Writer, x: V, y: V, *, signed: bool, known: int | None) -> tuple[V, V]:
    """As in C, by a divisor that can't trap. `known` is its value, if it is a constant.

    No SIMD unit divides ints. But the rounded quotient of two that doubles hold exactly has the right whole part.
    """
    prefix = "s" if signed else "u"
    # For a constant LLVM shifts, or takes the upper half of a product, which SIMD units lack for 64 bits.
    if x.width == 1 or (known is not None and (x.element != "i64" or known.bit_count() <= 1)):
        return w.binary(f"{prefix}div", x, y), w.binary(f"{prefix}rem", x, y)
    doubles = (w.convert(f"{prefix}itofp", z, "double") for z in (x, y))
    quotient = Variable(w, w.convert(f"fpto{prefix}i", w.binary("div", *doubles), x.element))
    if x.element == "i64":
        spans = (w.add(z, 2**52) if signed else z for z in (x, y))
        with w.when(w.any(w.compare("uge", w.either(*spans), 2**53)), likely=False):
            quotient.set(w.binary(f"{prefix}div", x, y))
    return quotient.get(), w.sub(x, w.mul(quotient.get(), y))


def _signed_divmod(w: Writer, x: V, y: V) -> tuple[V, V, V]:
    """The floored quotient, its remainder, and C's remainder. Dividing by 0 or -1 would trap."""
    may_trap = w.compare("ule", w.add(y, 1), 1)
    divisor = w.select(may_trap, 1, y)
    quotient, rest = _truncated_divmod(w, x, divisor, signed=True, known=int_of(y))
    wrong_side = w.both(w.compare("ne", rest, 0), w.compare("slt", w.binary("xor", rest, divisor), 0))
    floored = w.select(may_trap, w.mul(x, y), w.select(wrong_side, w.sub(quotient, 1), quotient))
    return floored, w.select(wrong_side, w.add(rest, divisor), rest), rest


def _unsigned_divmod(w: Writer, x: V, y: V) -> tuple[V, V, V]:
    """As `_signed_divmod`. The two remainders are the same."""
    parts = _truncated_divmod(w, x, w.select(_is_zero(w, y), 1, y), signed=False, known=int_of(y))
    quotient, rest = (w.select(_is_zero(w, y), 0, part) for part in parts)
    return quotient, rest, rest


def _shift(op: str) -> Rule:
    def rule(w: Writer, x: V, y: V) -> V:
        beyond = w.binary(op, x, bits(x.element) - 1) if op == "ashr" else 0
        return w.select(w.compare("ult", y, bits(x.element)), w.binary(op, x, y), beyond)

    return rule


def _integer_power(signed: bool) -> Rule:
    def rule(w: Writer, x: V, y: V) -> V:
        base, exponent = V("%x", x.element, x.width), V("%y", x.element, x.width)

        def build(f: Writer) -> None:
            total, square = Variable(f, f.alike(base, 1)[1]), Variable(f, base)
            rest = Variable(f, f.intrinsic("smax", exponent, 0) if signed else exponent)
            f.jump("more")
            f.place("more")
            total.set(f.select(f.convert("trunc", rest.get(), "i1"), f.mul(total.get(), square.get()), total.get()))
            square.set(f.mul(square.get(), square.get()))
            rest.set(f.binary("lshr", rest.get(), 1))
            f.fork(f.any(f.compare("ne", rest.get(), 0)), "more", "done")
            f.place("done")
            f.do(f"ret {total.get()}")

        helper = w.module.helper(f"power.{signed:d}.{suffix(x)}", x.type, [base, exponent], build, "")
        return w.call(helper, x.element, x, y, width=x.width)

    return rule


def _overflows(op: str) -> Rule:
    return lambda w, x, y: w.overflows(op, x, y)


def _sign(below: str, above: str) -> Rule:
    return lambda w, x: w.select(
        w.compare(above, x, 0), 1, w.select(w.compare(below, x, 0), -1, w.select(_is_zero(w, x), 0, x))
    )


_COMMON: dict[Op, Rule] = {
    ew.ADD: Writer.add,
    ew.SUBTRACT: Writer.sub,
    ew.MULTIPLY: Writer.mul,
    ew.NEGATIVE: Writer.neg,
}
_FLOAT: dict[Op, Rule] = _COMMON | {
    ew.DIVIDE: _binary("div"),
    ew.ABSOLUTE: _intrinsic("fabs"),
    **{op: _intrinsic(op.name) for op in (ew.SQRT, ew.FLOOR, ew.CEIL, ew.TRUNC, ew.RINT, ew.COPYSIGN)},
    ew.SIGN: _sign("olt", "ogt"),
    ew.SIGNBIT: lambda w, x: w.compare("slt", w.convert("bitcast", x, f"i{bits(x.element)}"), 0),
    ew.MAXIMUM: _extremum("ogt"),
    ew.MINIMUM: _extremum("olt"),
    ew.CHAIN: _chain,
    sp.NEXTAFTER: special.next_after,
    sp.TO_BITS: lambda w, x: w.convert("bitcast", x, f"i{bits(x.element)}"),
    ew.EQUAL: _compare("oeq"),
    ew.NOT_EQUAL: _compare("une"),
    ew.LESS: _compare("olt"),
    ew.LESS_EQUAL: _compare("ole"),
}


def _integer_rules(*, signed: bool) -> dict[Op, Rule]:
    prefix, divide = ("s", _signed_divmod) if signed else ("u", _unsigned_divmod)
    return _COMMON | {
        ew.FLOOR_DIVIDE: lambda w, x, y: divide(w, x, y)[0],
        ew.REMAINDER: lambda w, x, y: divide(w, x, y)[1],
        ew.FMOD: lambda w, x, y: divide(w, x, y)[2],
        ew.POWER: _integer_power(signed),
        sp.GCD: functools.partial(special.gcd, signed),
        sp.BIT_COUNT: functools.partial(special.bit_count, signed),
        ew.MAXIMUM: _intrinsic(f"{prefix}max"),
        ew.MINIMUM: _intrinsic(f"{prefix}min"),
        ew.AND: Writer.both,
        ew.OR: Writer.either,
        ew.XOR: _binary("xor"),
        ew.NOT: Writer.invert,
        ew.LEFT_SHIFT: _shift("shl"),
        ew.RIGHT_SHIFT: _shift("ashr" if signed else "lshr"),
        ew.EQUAL: _compare("eq"),
        ew.NOT_EQUAL: _compare("ne"),
        ew.LESS: _compare(f"{prefix}lt"),
        ew.LESS_EQUAL: _compare(f"{prefix}le"),
    }


_SIGNED: dict[Op, Rule] = _integer_rules(signed=True) | {
    ew.ABSOLUTE: functools.partial(special.magnitude, True),
    ew.SIGN: _sign("slt", "sgt"),
    ew.WITHIN: lambda w, x, n: w.compare("ult", x, w.intrinsic("smax", n, 0)),
    ew.ADD_OVERFLOWS: _overflows("add"),
    ew.SUBTRACT_OVERFLOWS: _overflows("sub"),
    ew.MULTIPLY_OVERFLOWS: _overflows("mul"),
}
_UNSIGNED: dict[Op, Rule] = _integer_rules(signed=False) | {
    sp.FROM_BITS: lambda w, x: w.convert("bitcast", x, {"i16": "half", "i32": "float", "i64": "double"}[x.element]),
    ew.SIGN: lambda w, x: w.intrinsic("umin", x, 1),
}


# Complex numbers


def _complex(w: Writer, op: Op, xs: list[Any], wanted: V | None = None) -> Any:
    x, y = xs[0], xs[-1]
    match op:
        case ew.WHERE:
            return Complex(*(w.select(x, a, b) for a, b in zip(xs[1], y)))
        case ew.ADD | ew.SUBTRACT | ew.NEGATIVE:
            return Complex(*(_COMMON[op](w, *parts) for parts in zip(*xs)))
        case ew.MULTIPLY:
            return Complex(
                w.sub(w.mul(x.real, y.real), w.mul(x.imag, y.imag)), w.add(w.mul(x.real, y.imag), w.mul(x.imag, y.real))
            )
        case ew.CHAIN:
            vanishes = w.either(*(w.both(_is_zero(w, z.real), _is_zero(w, z.imag)) for z in xs))
            return Complex(*(w.select(vanishes, 0, part) for part in _complex(w, ew.MULTIPLY, xs)))
        case ew.DIVIDE:
            return _complex_divide(w, x, y)
        case ew.CONJUGATE:
            return Complex(x.real, w.neg(x.imag))
        case ew.REAL_PART | ew.IMAG_PART:
            return x[op is ew.IMAG_PART]
        case ew.EQUAL | ew.NOT_EQUAL:
            return (w.both if op is ew.EQUAL else w.either)(*(_FLOAT[op](w, a, b) for a, b in zip(x, y)))
        case ew.ABSOLUTE:
            return emit(w, ew.HYPOT, FLOAT, list(x), wanted)
        case ew.SIGN:
            size = _complex(w, ew.ABSOLUTE, xs)
            return Complex(*(w.select(_is_zero(w, size), 0, w.binary("div", part, size)) for part in x))
    parts = w.alike(*(part for z in xs for part in z))
    result = elementary.emit(
        w, special.ON_DOUBLES.get(op) or elementary.complex_from_c("c" + c_name(op)), parts, wanted
    )
    if op is ew.POWER:
        trivial = w.both(_is_zero(w, y.real), _is_zero(w, y.imag))
        general = Complex(*(w.select(trivial, one, part) for one, part in zip((1, 0), result)))
        return with_whole_powers(w, Complex(*parts[:2]), Complex(*parts[2:]), general)
    return Complex(*result)


def with_whole_powers(w: Writer, z: Complex, exponent: Complex, general: Complex) -> Complex:
    """`general`, but as in NumPy a whole power under 100 is a product, so that `1j ** 2` is exactly -1."""
    size = w.intrinsic("fabs", exponent.real)
    is_whole = w.both(w.compare("oeq", w.intrinsic("floor", size), size), _is_zero(w, exponent.imag))
    is_small = w.both(w.compare("ogt", size, 0), w.compare("olt", size, 100))
    applies = w.both(w.both(is_whole, is_small), w.invert(w.both(_is_zero(w, z.real), _is_zero(w, z.imag))))
    result = [Variable(w, part) for part in general]

    def get(parts: list[Variable]) -> Complex:
        return Complex(*(part.get() for part in parts))

    def set_where(condition: V, parts: list[Variable], new: Complex) -> None:
        for part, x in zip(parts, new):
            part.set(w.select(condition, x, part.get()))

    with w.when(w.any(applies), likely=False):
        one = Complex(*w.alike(size, 1, 0)[1:])
        n = w.convert("fptosi", w.select(applies, size, 0), "i64")
        total, square = [Variable(w, part) for part in one], [Variable(w, part) for part in z]
        # Up to a cube NumPy does not start from 1, whose zero would make NaN of an infinity.
        is_direct = w.both(w.compare("ogt", exponent.real, 0), w.compare("olt", size, 4))
        with w.counting(literal(0), literal(7), is_hot=False) as k:
            bit = w.binary("shl", 1, k)
            is_first = w.both(is_direct, _is_zero(w, w.binary("and", n, w.sub(bit, 1))))
            product = _complex(
                w, ew.WHERE, [is_first, get(square), _complex(w, ew.MULTIPLY, [get(total), get(square)])]
            )
            set_where(w.compare("ne", w.binary("and", n, bit), 0), total, product)
            set_where(applies, square, _complex(w, ew.MULTIPLY, [get(square)] * 2))
        set_where(w.compare("olt", exponent.real, 0), total, _complex_divide(w, one, get(total)))
        set_where(applies, result, get(total))
    return get(result)


def _complex_divide(w: Writer, x: Complex, y: Complex) -> Complex:
    """Smith's method: divide through by the larger part, so that nothing overflows needlessly."""
    flat = w.compare("oge", w.intrinsic("fabs", y.real), w.intrinsic("fabs", y.imag))
    large, small = w.select(flat, y.real, y.imag), w.select(flat, y.imag, y.real)
    p, q = w.select(flat, x.real, x.imag), w.select(flat, x.imag, x.real)
    ratio = w.binary("div", small, large)
    scale = w.add(large, w.mul(small, ratio))
    cross = w.select(flat, w.sub(q, w.mul(p, ratio)), w.sub(w.mul(p, ratio), q))
    by_zero = w.both(_is_zero(w, y.real), _is_zero(w, y.imag))
    parts = zip(x, (w.add(p, w.mul(q, ratio)), cross))
    return Complex(
        *(w.binary("div", w.select(by_zero, plain, top), w.select(by_zero, 0, scale)) for plain, top in parts)
    )
