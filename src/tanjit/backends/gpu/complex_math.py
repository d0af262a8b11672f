"""Elementary functions of complex numbers, which OpenCL lacks. They take and give doubles."""

from __future__ import annotations

import math
from collections.abc import Callable

from tanjit.backends.llvm.arithmetic import Complex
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


def _sin(w: Writer, z: Complex) -> Complex:
    turned = _sinh(w, Complex(w.neg(z.imag), z.real))
    return Complex(turned.imag, w.neg(turned.real))


FUNCTIONS: dict[Op, Callable[[Writer, Complex], Complex]] = {
    ew.EXP: _exp,
    ew.LOG: _log,
    ew.SQRT: _sqrt,
    ew.SINH: _sinh,
    ew.COSH: _cosh,
    ew.SIN: _sin,
    ew.COS: lambda w, z: _cosh(w, Complex(w.neg(z.imag), z.real)),
}
