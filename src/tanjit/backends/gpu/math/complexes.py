"""Elementary functions of complex numbers, which no device has. They take and give doubles."""

from __future__ import annotations

import math
from collections.abc import Callable

from tanjit.backends.llvm.arithmetic import Complex, with_whole_powers
from tanjit.backends.llvm.text import V, Writer, literal
from tanjit.core import elementwise as ew
from tanjit.core.nodes import Op

_LARGEST_EXPONENT = 700.0


def _call(w: Writer, name: str, *args: V) -> V:
    return w.call(name, "double", *args)


def _is(w: Writer, x: V, magnitude: float) -> V:
    return w.compare("oeq", w.intrinsic("fabs", x), magnitude)


def _scaled(w: Writer, a: V, b: V) -> V:
    """A product in which an exact zero beats an infinity, since it stands for a part that is not there."""
    product = w.mul(a, b)
    return w.select(w.both(w.compare("uno", product, product), w.either(_is(w, a, 0), _is(w, b, 0))), 0, product)


def _exp(w: Writer, z: Complex) -> Complex:
    """In two factors where the size overflows but a part may not."""
    large = w.compare("ogt", z.real, _LARGEST_EXPONENT)
    size = _call(w, "exp", w.select(large, w.sub(z.real, _LARGEST_EXPONENT), z.real))
    rest = w.select(large, literal(math.exp(_LARGEST_EXPONENT), "double"), 1.0)
    real, imag = (w.mul(_scaled(w, size, _call(w, name, z.imag)), rest) for name in ("cos", "sin"))
    return Complex(
        w.select(w.both(w.compare("oeq", z.real, math.inf), w.compare("uno", real, real)), z.real, real), imag
    )


def _log(w: Writer, z: Complex) -> Complex:
    x, y = (w.intrinsic("fabs", part) for part in z)
    wide = w.compare("ogt", x, y)
    large, small = w.select(wide, x, y), w.select(wide, y, x)
    huge = w.compare("ogt", large, 2.0**1000)
    shrunk = (w.select(huge, w.mul(part, 0.25), part) for part in z)
    far = w.add(_call(w, "log", _call(w, "hypot", *shrunk)), w.select(huge, literal(math.log(4), "double"), 0))
    # Near the unit circle, the logarithm of a rounded size would have no digits left.
    excess = w.intrinsic("fma", small, small, w.mul(w.sub(large, 1), w.add(large, 1)))
    near = w.compare("olt", w.intrinsic("fabs", excess), 0.5)
    return Complex(w.select(near, w.mul(_call(w, "log1p", excess), 0.5), far), _call(w, "atan2", z.imag, z.real))


def _sqrt(w: Writer, z: Complex) -> Complex:
    tiny = w.compare("olt", w.add(*(w.intrinsic("fabs", part) for part in z)), 2.0**-900)
    scale = w.select(tiny, literal(2.0**100, "double"), 0.5)
    x, y = (w.mul(w.intrinsic("fabs", part), w.mul(scale, scale)) for part in z)
    large = w.binary("div", w.intrinsic("sqrt", w.mul(w.add(x, _call(w, "hypot", x, y)), 0.5)), scale)
    small = w.select(_is(w, large, 0), 0, w.binary("div", w.intrinsic("fabs", z.imag), w.add(large, large)))
    small = w.select(_is(w, z.imag, math.inf), math.inf, small)
    large = w.select(_is(w, z.imag, math.inf), math.inf, large)
    left = w.compare("olt", z.real, 0)
    return Complex(w.select(left, small, large), w.intrinsic("copysign", w.select(left, large, small), z.imag))


def _hyperbolic(along: str, across: str) -> Callable[[Writer, Complex], Complex]:
    def function(w: Writer, z: Complex) -> Complex:
        p, q = _call(w, along, z.real), _call(w, across, z.real)
        cosine, sine = _call(w, "cos", z.imag), _call(w, "sin", z.imag)
        return Complex(*(_scaled(w, a, b) for a, b in ((p, cosine), (q, sine))))

    return function


_sinh, _cosh = _hyperbolic("sinh", "cosh"), _hyperbolic("cosh", "sinh")


def _tanh(w: Writer, z: Complex) -> Complex:
    """Far out, the squares would overflow, and the real part has long been 1."""
    t, s = _call(w, "tan", z.imag), _call(w, "sinh", z.real)
    secants = w.intrinsic("fma", t, t, 1)
    below = w.intrinsic("fma", w.mul(secants, s), s, 1)
    near = w.mul(w.mul(secants, s), _call(w, "cosh", z.real)), t
    size = w.intrinsic("fabs", z.real)
    vanishing = _scaled(w, w.mul(w.binary("div", t, secants), 4), _call(w, "exp", w.mul(size, -2)))
    far = w.intrinsic("copysign", 1, z.real), vanishing
    real, imag = (w.select(w.compare("ogt", size, 22), x, w.binary("div", y, below)) for x, y in zip(far, near))
    return Complex(real, w.select(_is(w, z.imag, 0), z.imag, imag))


def _is_huge(w: Writer, z: Complex) -> V:
    """So large that 1 is lost beside its square."""
    return w.either(*(w.compare("ogt", w.intrinsic("fabs", part), 2.0**30) for part in z))


def _log_of_twice(w: Writer, z: Complex) -> Complex:
    real, imag = _log(w, z)
    return Complex(w.add(real, math.log(2)), imag)


def _either(w: Writer, condition: V, then: Complex, otherwise: Complex) -> Complex:
    return Complex(*(w.select(condition, x, y) for x, y in zip(then, otherwise)))


def _roots(w: Writer, z: Complex) -> tuple[Complex, Complex, V]:
    """Those of 1 - z and 1 + z, which have the cuts of arcsin and arccos, and the imaginary part of arcsin."""
    p, q = _sqrt(w, Complex(w.sub(1, z.real), w.neg(z.imag))), _sqrt(w, Complex(w.add(1, z.real), z.imag))
    near = _call(w, "asinh", w.sub(w.mul(p.real, q.imag), w.mul(p.imag, q.real)))
    return p, q, w.intrinsic("copysign", w.select(_is_huge(w, z), _log_of_twice(w, z).real, near), z.imag)


def _arcsin(w: Writer, z: Complex) -> Complex:
    p, q, imag = _roots(w, z)
    across = w.sub(w.mul(p.real, q.real), w.mul(p.imag, q.imag))
    return Complex(_call(w, "atan2", z.real, w.select(_is_huge(w, z), w.intrinsic("fabs", z.imag), across)), imag)


def _arccos(w: Writer, z: Complex) -> Complex:
    p, q, imag = _roots(w, z)
    far, near = _call(w, "atan2", w.intrinsic("fabs", z.imag), z.real), w.mul(_call(w, "atan2", p.real, q.real), 2)
    return Complex(w.select(_is_huge(w, z), far, near), w.neg(imag))


def _arccosh(w: Writer, z: Complex) -> Complex:
    real, imag = _arccos(w, z)
    return Complex(w.intrinsic("fabs", imag), w.intrinsic("copysign", real, z.imag))


def _arctanh(w: Writer, z: Complex) -> Complex:
    """Half the logarithm of (1 + z) / (1 - z), in the right half-plane."""
    x, y = w.intrinsic("fabs", z.real), z.imag
    distance = _call(w, "hypot", w.sub(1, x), y)
    ratio = w.binary("div", w.mul(w.binary("div", x, distance), 4), distance)
    at_pole = w.mul(w.sub(math.log(2), _call(w, "log", distance)), 0.5)
    real = w.select(w.compare("olt", distance, 2.0**-60), at_pole, w.mul(_call(w, "log1p", ratio), 0.25))
    across = w.sub(w.mul(w.sub(1, x), w.add(1, x)), w.mul(y, y))
    near = Complex(real, w.mul(_call(w, "atan2", w.add(y, y), across), 0.5))
    far = Complex(w.select(_is(w, distance, math.inf), 0, real), w.intrinsic("copysign", math.pi / 2, y))
    real, imag = _either(w, w.compare("ogt", distance, 2.0**60), far, near)
    return Complex(w.intrinsic("copysign", real, z.real), imag)


def _turned(function: Callable[[Writer, Complex], Complex]) -> Callable[[Writer, Complex], Complex]:
    """-i f(i z), which makes a circular function of a hyperbolic one, and the other way round."""

    def turned(w: Writer, z: Complex) -> Complex:
        y = function(w, Complex(w.neg(z.imag), z.real))
        return Complex(y.imag, w.neg(y.real))

    return turned


def _power(w: Writer, z: Complex, exponent: Complex) -> Complex:
    (p, q), (a, b) = _log(w, z), exponent
    y = _exp(w, Complex(w.sub(w.mul(a, p), _scaled(w, b, q)), w.add(w.mul(a, q), _scaled(w, b, p))))
    is_one, is_of_zero = (w.both(_is(w, x.real, 0), _is(w, x.imag, 0)) for x in (exponent, z))
    of_zero = w.select(w.compare("ogt", a, 0), literal(0, "double"), math.nan)
    y = _either(w, is_of_zero, Complex(of_zero, of_zero), y)
    y = _either(w, is_one, Complex(literal(1, "double"), literal(0, "double")), y)
    return with_whole_powers(w, z, exponent, y)


FUNCTIONS: dict[Op, Callable[..., Complex]] = {
    ew.EXP: _exp,
    ew.LOG: _log,
    ew.SQRT: _sqrt,
    ew.POWER: _power,
    ew.SINH: _sinh,
    ew.COSH: _cosh,
    ew.TANH: _tanh,
    ew.SIN: _turned(_sinh),
    ew.COS: lambda w, z: _cosh(w, Complex(w.neg(z.imag), z.real)),
    ew.TAN: _turned(_tanh),
    ew.ARCSIN: _arcsin,
    ew.ARCCOS: _arccos,
    ew.ARCTAN: _turned(_arctanh),
    ew.ARCSINH: _turned(_arcsin),
    ew.ARCCOSH: _arccosh,
    ew.ARCTANH: _arctanh,
}
