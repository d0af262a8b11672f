import cmath
import math

import numpy as np
from lib.harness import Case, complexes, each, floats, ints

X, Y = floats(6, low=-9, high=9), floats(6, seed=1)
EDGES = np.array([0.0, -0.0, 1, -1, 2.5, -2.5, 1e-310, 1e300, np.inf, -np.inf, np.nan])
PAIRS = np.repeat(EDGES, len(EDGES)), np.tile(EDGES, len(EDGES))
WHOLE = ints(9, low=-40, high=40), ints(9, low=-12, high=12, seed=1)
LEAST = np.array([-128, -128, 0, 127, 1, -1], np.int8), np.array([0, 6, 0, 126, 3, -128], np.int8)
TIES = np.array([1 + 1j, 1 + 2j, 1 + 1j, complex(0, np.nan), 2]), np.array([1 + 2j, 1 + 1j, 1 + 1j, 1, np.nan + 0j])
NUMBERS = [0.0, -0.0, 1.0, -1.0, -2.5, 0.5, 5e-324, 171.5, 200.0, 1.7976931348623157e308, math.inf, -math.inf, math.nan]


def narrowed(*arrays):
    with np.errstate(over="ignore"):
        return [tuple(a.astype(dtype) for a in arrays) for dtype in (np.float32, np.float16)]


def into(x, y, out, exponents):
    np.divmod(x, y, out=(x, y))
    np.modf(out[0], out[1], out[2], where=x > 0)
    return np.frexp(y, out=(None, exponents))


def on_numbers(function, x, *rest, also=(), grad=True):
    others = [(number, *rest) for number in NUMBERS]
    return Case(function, lambda *xs: function(*xs), x, *rest, also=[*others, *also], grad=grad)


def on_complex(function):
    points = [0j, 1 + 0j, 1j, complex(-2, -0.0), 800 + 1j, 1 + 800j, complex(0, math.inf), complex(-math.inf, 1)]
    return Case(function, lambda z: function(z), 0.3 + 0.6j, also=[(z,) for z in (*points, complex(math.nan, 1), 2)])


def on_integers(function, *args, also):
    return Case(function, lambda *xs: function(*xs), *args, also=also)


_CMATH = "exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase polar"

CASES = [
    each((np.frexp, np.modf, np.spacing, np.fix), X, also=[(EDGES,), *narrowed(EDGES), (WHOLE[0],), (2.5,)]),
    each((np.divmod, np.nextafter, np.logaddexp2), X, Y, also=[PAIRS, *narrowed(*PAIRS), WHOLE, (X, 2)]),
    Case([np.divmod, np.modf, np.frexp], into, X, Y, floats(3, 6), ints(6)),
    Case(np.modf, lambda z: np.modf(z), complexes(6), raises=TypeError),
    Case(np.ldexp, lambda x, n: np.ldexp(x, n), X, ints(6, low=-3), also=[(EDGES, n) for n in (-1074, 2**31 - 1)]),
    each((np.gcd, np.lcm), *WHOLE, also=[LEAST, tuple(a.astype(np.uint8) for a in WHOLE), (X, Y)]),
    each((np.bitwise_count, np.reciprocal), WHOLE[1], also=[(LEAST[0],), (LEAST[0].astype(np.uint32),)]),
    each((np.reciprocal, np.i0, np.isposinf, np.isneginf), X, also=[(EDGES,), *narrowed(X), (WHOLE[0],), (2.0,)]),
    Case(np.isposinf, lambda z: np.isposinf(z), complexes(6), raises=TypeError),
    each((np.log2, np.log10, np.log1p, np.expm1, np.exp2, np.rint), complexes(6), also=[(np.array([0j, -1, -2]),)]),
    each((np.less, np.less_equal, np.greater, np.greater_equal), complexes(6), complexes(6, seed=1), also=[TIES]),
    each((np.maximum, np.minimum, np.fmax, np.fmin), complexes(6), complexes(6, seed=1), also=[TIES]),
    *(on_numbers(f, -2.3) for f in (math.gamma, math.lgamma, math.frexp, math.modf, math.ulp)),
    on_numbers(math.ldexp, 1.3, 4, also=[(1.0, -1080), (1.0, 2**40), (1.0, 2.0)]),
    on_numbers(math.remainder, 7.3, 2.0, also=[(1.0, 0.0), (1.0, math.inf)]),
    on_numbers(math.nextafter, 1.3, 0.0),
    on_numbers(math.isclose, 1 + 1e-10, 1.0, also=[(math.inf, math.inf), (1 + 1e-8, 1.0)]),
    Case(math.isclose, lambda x, t: math.isclose(x, 0, rel_tol=0.5, abs_tol=t), 0.1, 0.2, also=[(0.3, 0.2), (0, -1)]),
    Case(math.fsum, lambda a: (math.fsum(a), math.fsum(x * x for x in a), math.fsum([a.sum(), 1])), X),
    Case(
        math.fsum, lambda a: math.fsum(a), X, also=[(np.array(a),) for a in ([np.inf, -np.inf], [1e308] * 2, [np.inf])]
    ),
    Case(math.dist, lambda p, q: (math.dist(p, q), math.dist((p.sum(), 1), (0, 4))), X, Y, also=[(X, Y[:5])]),
    on_integers(math.factorial, 20, also=[(0,), (-1,), (2.5,)]),
    on_integers(math.comb, 66, 33, also=[(5, 7), (0, 0), (-1, 2), (3, -1), (2**62, 1), (2**62, 2**62 - 1)]),
    on_integers(math.perm, 30, 4, also=[(5, 7), (-1, 2), (6,), (30, 2**60)]),
    on_integers(math.gcd, 84, -36, also=[(0, 0), (12, 18, 27), (1.5, 2)]),
    on_integers(math.lcm, 84, -36, also=[(0, 0), (2**62, 2**62 - 1, 0), (4, 6, 10)]),
    on_integers(math.isqrt, 17, also=[(0,), (-1,), (2**63 - 1,), (3037000499**2,), (3037000499**2 - 1,)]),
    *(on_complex(getattr(cmath, name)) for name in _CMATH.split()),
    each((cmath.isnan, cmath.isinf, cmath.isfinite), 1j, also=[(complex(math.inf, math.nan),), (2,)]),
    Case(cmath.log, lambda z, base: cmath.log(z, base), 1 + 2j, 3.0, also=[(1j, 1.0)]),
    Case(cmath.isclose, lambda z: cmath.isclose(z, 1j), 1e-10 + 1j, also=[(1e-8 + 1j,)]),
    on_numbers(cmath.rect, 2.0, 0.7, also=[(1.0, math.inf), (0.0, math.inf), (math.inf, 0.0), (math.inf, math.nan)]),
]
