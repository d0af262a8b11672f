"""More rows of the elementwise table: special functions, and those that take a number apart.

SciPy is imported only to evaluate one of its own functions, which only a program that calls SciPy contains.
"""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.core.elementwise import Elementwise, from_math, row
from tanjit.core.nodes import CoreError, Op
from tanjit.core.routines import incomplete, series
from tanjit.core.types import DType

FROM_SCIPY: dict[Op, str] = {}
"""The operations that are a real function of `scipy.special`, with its name."""
OTHER_LOOPS: dict[Op, tuple[str, str]] = {}
"""Those that are another loop of one, with its name and NumPy's codes for its operands. The last is the result's."""
FROM_SERIES: dict[Op, Callable[..., Any]] = {}
"""The operations that are a function of `series`."""

_COST = 200
_VECTOR_COSTS = {"erfcx": 60, "gammaln": 80, "psi": 80, "log_ndtr": 150}


def _scipy(name: str, arity: int) -> Elementwise:
    def evaluate(*xs: Any) -> Any:
        function = getattr(importlib.import_module("scipy.special"), name)
        return function(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)

    op = row(name, arity, "f", _VECTOR_COSTS.get(name, _COST), evaluate=evaluate)
    FROM_SCIPY[op] = name
    return op


def _loop(name: str, codes: str) -> Elementwise:
    """As an operand, an order has the dtype of the argument."""

    def evaluate(*xs: Any) -> Any:
        function = getattr(importlib.import_module("scipy.special"), name)
        return function(*((x if code == "D" else x.real).astype(code) for x, code in zip(xs, codes))).astype(
            xs[0].dtype
        )

    kind = np.dtype(codes[-1]).kind
    op = row(f"complex_{name}" if kind == "c" else name, len(codes), kind, _COST, evaluate=evaluate)
    OTHER_LOOPS[op] = name, codes
    return op


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    def evaluate(*xs: Any) -> Any:
        with np.errstate(all="ignore"):
            return np.vectorize(lambda *ys: function(*map(np.float64, ys)), [xs[0].dtype])(*xs)[()]

    return evaluate


def _series(name: str, function: Callable[..., Any], arity: int = 2) -> Elementwise:
    op = row(name, arity, "f", _COST, evaluate=_each(functools.partial(function, series.Floats())))
    FROM_SERIES[op] = function
    return op


def _nearest_remainder(x: float, y: float) -> float:
    try:
        return math.remainder(x, y)
    except ValueError:
        return math.nan


def _logb(x: Any) -> Any:
    ordinary = np.isfinite(x) & (x != 0)
    return np.where(ordinary, np.frexp(x)[1] - 1, np.where(x == 0, -np.inf, abs(x))).astype(x.dtype)[()]


def _scale(x: Any, n: Any) -> Any:
    return np.ldexp(x, np.clip(n, -LARGEST_SCALE, LARGEST_SCALE).astype(np.int32))


def _resembling(kind: str) -> Callable[[DType], DType]:
    def of_equal_size(dtype: DType) -> DType:
        if dtype.itemsize < 2:
            raise CoreError("no float is as small as a byte")
        return np.dtype(f"{kind}{dtype.itemsize}")

    return of_equal_size


ERFCX, ERFINV, ERFCINV = (_scipy(name, 1) for name in ("erfcx", "erfinv", "erfcinv"))
LOG_NDTR, NDTRI = (_scipy(name, 1) for name in ("log_ndtr", "ndtri"))
GAMMA, GAMMALN, GAMMASGN, RGAMMA, PSI = (_scipy(name, 1) for name in ["gamma", "gammaln", "gammasgn", "rgamma", "psi"])
BETA, BETALN, BINOM = (_scipy(name, 2) for name in ("beta", "betaln", "binom"))
BETAINC = _scipy("betainc", 3)
GAMMAINC, GAMMAINCC = (_scipy(name, 2) for name in ("gammainc", "gammaincc"))
GAMMAINCINV, GAMMAINCCINV = (_scipy(name, 2) for name in ("gammaincinv", "gammainccinv"))
J0, J1, Y0, Y1, I0, I1, K0, K1 = (_scipy(kind + order, 1) for kind in "jyik" for order in "01")
I0E, I1E, K0E, K1E = (_scipy(name, 1) for name in ("i0e", "i1e", "k0e", "k1e"))
JV, YV, IV, KV, IVE, KVE = (_scipy(name, 2) for name in ("jv", "yv", "iv", "kv", "ive", "kve"))
EXP1, EXPI, WRIGHTOMEGA = (_scipy(name, 1) for name in ("exp1", "expi", "wrightomega"))
BETAINCC, BETAINCINV, BETAINCCINV = (_scipy(name, 3) for name in ("betaincc", "betaincinv", "betainccinv"))
GDTR, GDTRC = (_scipy(name, 3) for name in ("gdtr", "gdtrc"))
COSM1, NDTRI_EXP, POWM1, JVE, YVE = map(_scipy, ("cosm1", "ndtri_exp", "powm1", "jve", "yve"), (1, 1, 2, 2, 2))
FDTR, FDTRC, FDTRI = (_scipy(name, 3) for name in ("fdtr", "fdtrc", "fdtri"))
CHDTR, CHDTRC, CHDTRI, STDTR, STDTRIT = (_scipy(name, 2) for name in ("chdtr", "chdtrc", "chdtri", "stdtr", "stdtrit"))
PDTR, PDTRC, PDTRIK, POCH, OWENS_T = (_scipy(name, 2) for name in ("pdtr", "pdtrc", "pdtrik", "poch", "owens_t"))
ELLIPK, ELLIPE, DAWSN = (_scipy(name, 1) for name in ("ellipk", "ellipe", "dawsn"))
ELLIPKINC, ELLIPEINC = (_scipy(name, 2) for name in ("ellipkinc", "ellipeinc"))
HYP1F1, HYP2F1 = _scipy("hyp1f1", 3), _scipy("hyp2f1", 4)
SINDG, COSDG, TANDG, ERFI, ELLIPKM1, LOGGAMMA = (
    _scipy(name, 1) for name in ("sindg", "cosdg", "tandg", "erfi", "ellipkm1", "loggamma")
)
WITHOUT_DERIVATIVE = tuple(
    _scipy(name, arity)
    for arity, names in enumerate(
        (
            "kolmogi kolmogorov spence zetac",
            "agm elliprc hyp0f1 modstruve pdtri struve",
            "chndtr elliprd elliprf elliprg hyperu lpmv nctdtr nctdtrit",
            "elliprj ncfdtr",
        ),
        1,
    )
    for name in names.split()
)
EXPN = _scipy("expn", 2)
"""Its order is a whole number."""
SPHERICAL = {kind: _loop(f"spherical_{kind}n", "ld") for kind in "jyik"}
SPHERICAL_SIGNS = {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}
"""Those of the next lower and the next higher order in a derivative."""
OF_COMPLEX = {
    name: _loop(name, codes)
    for codes, names in (
        ("D", "wofz erf erfc erfcx erfi dawsn gamma loggamma psi exp1 expi"),
        ("dD", "jv yv iv kv hankel1 hankel2"),
        ("lD", "spherical_jn spherical_yn spherical_in spherical_kn"),
    )
    for name in names.split()
}

POLYGAMMA = _series("polygamma", series.polygamma)
BESSEL_I = _series("bessel_i", series.bessel_i)
GAMMA_DENSITY = _series("gamma_density", series.gamma_density)
_MOST_BY_SHAPES = 6
BY_SHAPES: dict[tuple[int, ...], Op] = {
    (i,): _series(f"gammainc_{i}", functools.partial(incomplete.gammainc, i)) for i in range(1, _MOST_BY_SHAPES + 1)
} | {
    (i, n - i): _series(f"betainc_{i}_{n - i}", functools.partial(incomplete.betainc, (i, n - i)), 3)
    for n in range(1, _MOST_BY_SHAPES + 1)
    for i in range(n + 1)
}
"""The derivatives of `gammainc` and of `betainc`, by how often each shape is differentiated."""

# These three have the C library's names and special values.
TGAMMA = row("tgamma", 1, "f", _COST, evaluate=_each(functools.partial(series.Floats().call, "tgamma")))
LGAMMA = row("lgamma", 1, "f", _VECTOR_COSTS["gammaln"], evaluate=from_math(math.lgamma))
LOGB = row("logb", 1, "f", 10, evaluate=_logb)

NEAREST_REMAINDER = row("nearest_remainder", 2, "f", 12, evaluate=_each(_nearest_remainder))
LARGEST_SCALE = 4096
SCALE = row("scale", 2, "f", 10, evaluate=_scale)
"""x 2^n for a whole n, rounded once."""
NEXTAFTER = row("nextafter", 2, "f", 4)
GCD = row("gcd", 2, "iu", 60)
BIT_COUNT = row("bit_count", 1, "iu", evaluate=lambda x: np.bitwise_count(x).astype(x.dtype))
"""Of the absolute value."""
TO_BITS = row("to_bits", 1, "f", 0, _resembling("u"), lambda x: x.view(_resembling("u")(x.dtype)))
FROM_BITS = row("from_bits", 1, "u", 0, _resembling("f"), lambda x: x.view(_resembling("f")(x.dtype)))
"""Between a float and the unsigned integer that has the same bits."""
