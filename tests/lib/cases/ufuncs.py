import math

import numpy as np
from lib.harness import Case, bools, complexes, each, floats, ints

SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 0.5, -2.5, 1e-310, 700.0])
PAIRS = np.repeat(SPECIAL, len(SPECIAL)), np.tile(SPECIAL, len(SPECIAL))


def unary(functions, low=-2.0, high=2.0):
    """On doubles, on special values, and on singles and ints, which test the promotion."""
    others = [(SPECIAL,), (floats(7, low=low, high=high, dtype=np.float32),), (ints(7, low=-3, dtype=np.int32),)]
    return each(functions, floats(7, low=low, high=high), also=others)


def binary(functions, low=-2.0):
    x, y = floats(5, 6, low=low), floats(6, seed=1)
    return each(functions, x, y, also=[PAIRS, (x.astype(np.float32), 0.75), (x, floats(5))])


def scalars(functions, x, *others):
    return [each([f], x, also=[(y,) for y in (0.0, -1.0, 1.0, 1e3, math.inf, math.nan, *others)]) for f in functions]


def with_out(x, y, out):
    np.add(x, y, out)
    np.multiply(out, y, out=out, where=x > 0)
    return np.subtract(x, 1, out=(x,)), np.add(y, y, dtype=np.float32)


CASES = [
    unary([np.sin, np.cos, np.tan, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh]),
    unary([np.arcsin, np.arccos, np.arctanh], -0.9, 0.9),
    unary([np.exp, np.exp2, np.expm1, np.cbrt, np.square, np.radians, np.degrees, np.deg2rad, np.rad2deg]),
    unary([np.log, np.log2, np.log10, np.log1p, np.sqrt, np.arccosh], 1.1, 4.0),
    unary([np.absolute, np.fabs, np.negative, np.positive, np.sign, np.conjugate]),
    unary([np.floor, np.ceil, np.trunc, np.rint, np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not]),
    each([np.reciprocal], floats(7), also=[(SPECIAL,)]),
    each([np.exp, np.log, np.sqrt, np.sin, np.cos, np.tanh, np.absolute, np.sign, np.conjugate], complexes(7)),
    binary([np.add, np.subtract, np.multiply, np.divide, np.hypot, np.arctan2, np.copysign, np.logaddexp]),
    binary([np.maximum, np.minimum, np.fmax, np.fmin, np.heaviside, np.floor_divide, np.remainder, np.fmod]),
    binary([np.power, np.float_power], low=0.1),
    binary([np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]),
    binary([np.logical_and, np.logical_or, np.logical_xor]),
    each([np.add, np.subtract, np.multiply, np.divide, np.power, np.equal], complexes(6), complexes(6, seed=1)),
    each([np.floor_divide, np.remainder, np.fmod, np.divide, np.maximum], ints(9, low=-9, high=9), ints(9, low=-2)),
    each([np.power], ints(7, low=-3), ints(7), also=[(ints(7), ints(7, low=-3))]),
    each([np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift], ints(7, low=-9), ints(7),
         also=[(ints(7, dtype=np.uint8), 3), (floats(7), ints(7))]),
    each([np.invert], ints(7), also=[(bools(7),)]),
    Case(np.add, with_out, floats(6), floats(6, seed=1), floats(6, seed=2), also=[(floats(6), floats(6), ints(6))]),
    Case(np.where, lambda x, y: (np.where(x > 0, x, y), np.where(x > y, 1, 0.5), np.where(x > 0)),
         floats(5, 6), floats(6)),
    Case(np.where, lambda x: np.where(x > 0, x), floats(5), raises=ValueError),
    Case([np.clip, np.ndarray.clip], lambda x, y: (np.clip(x, -1, y), x.clip(None, 1), np.clip(x, 0.5, None)),
         floats(5, 6), floats(6)),
    Case(np.clip, lambda x, n: (np.clip(x, 1, n), x.clip(-n, 3)), ints(6, dtype="b"), 3,
         also=[(ints(6, dtype="b"), 1000), (ints(6, dtype="L"), 2), (ints(6, dtype="b"), -1000)]),
    Case(np.clip, lambda x: np.clip(x, -1, 256), ints(6), also=[(ints(6, dtype="B"),)]),
    *scalars([math.sqrt, math.log, math.log2, math.log10, math.acosh], 1.7),
    *scalars([math.asin, math.acos, math.atanh, math.log1p, math.exp, math.exp2, math.expm1], 0.3, 2e3),
    *scalars([math.sin, math.cos, math.tan, math.sinh, math.cosh, math.floor, math.ceil, math.trunc], -2.3),
    each([math.tanh, math.atan, math.asinh, math.erf, math.erfc, math.cbrt, math.fabs, math.radians, math.degrees,
          math.isnan, math.isinf, math.isfinite], 0.7, also=[(-math.inf,), (math.nan,), (3,)]),
    each([math.atan2, math.copysign, math.hypot], 1.5, -0.4, also=[(0.0, 0.0), (math.inf, math.nan)]),
    *[each([f], 1.5, 0.4, also=[(0.0, -1.0), (-2.0, 0.5), (1.0, 0.0), (2.0, 1.0)]) for f in (math.pow, math.fmod)],
    Case(math.prod, lambda x: math.prod(x, start=2), floats(6), without="empty"),
]  # fmt: skip
