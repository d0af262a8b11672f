"""Private methods of single distributions, where SciPy's are native, or have a special case that loses a derivative."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from tanjit.lib.internals import replaces
from tanjit.lib.signatures import Function
from tanjit.lib.staging import refuse

COMPILED = True


# Boost's functions, which have no entry point for native code.


@replaces("scipy", "_beta_ppf")
def _beta_ppf(q: Any, a: Any, b: Any) -> Any:
    return special.betaincinv(a, b, q)


@replaces("scipy", "_binom_cdf")
def _binom_cdf(k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(k + 1.0, n - k, p)


@replaces("scipy", "_binom_sf")
def _binom_sf(k: Any, n: Any, p: Any) -> Any:
    return special.betainc(k + 1.0, n - k, p)


@replaces("scipy", "_nbinom_cdf")
def _nbinom_cdf(k: Any, n: Any, p: Any) -> Any:
    return special.betainc(n, k + 1.0, p)


@replaces("scipy", "_nbinom_sf")
def _nbinom_sf(k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(n, k + 1.0, p)


@replaces("scipy", "_beta_pdf")
def _beta_pdf(x: Any, a: Any, b: Any) -> Any:
    return stats.beta.pdf(x, a, b)


@replaces("scipy", "_binom_pmf")
def _binom_pmf(k: Any, n: Any, p: Any) -> Any:
    return stats.binom.pmf(k, n, p)


@replaces("scipy", "_nbinom_pmf")
def _nbinom_pmf(k: Any, n: Any, p: Any) -> Any:
    return stats.nbinom.pmf(k, n, p)


@replaces("scipy", "_cauchy_ppf")
def _cauchy_ppf(q: Any, loc: Any, scale: Any) -> Any:
    tail = np.where(q < 0.5, -1 / np.tan(np.pi * q), 1 / np.tan(np.pi * (1 - q)))
    return loc + scale * np.where(abs(q - 0.5) < 0.25, np.tan(np.pi * (q - 0.5)), tail)


@replaces("scipy", "_cauchy_isf")
def _cauchy_isf(q: Any, loc: Any, scale: Any) -> Any:
    return _cauchy_ppf(q, loc, -scale)


@replaces("scipy", "skewnorm_gen._logpdf")
def _skewnorm_logpdf(self: Any, x: Any, a: Any) -> Any:
    return stats.norm.logpdf(x) + np.log(2) + special.log_ndtr(np.where(np.isinf(x), 0.0, a * x))


@replaces("scipy", "skewnorm_gen._pdf")
def _skewnorm_pdf(self: Any, x: Any, a: Any) -> Any:
    return np.exp(_skewnorm_logpdf(self, x, a))


@replaces("scipy", "skewnorm_gen._cdf")
def _skewnorm_cdf(self: Any, x: Any, a: Any) -> Any:
    """In the light tail the two terms cancel. Their difference is the rest of Owen's integral, from `a` to infinity."""
    x, a = np.broadcast_arrays(np.atleast_1d(x), a)
    nodes, weights = np.polynomial.laguerre.laggauss(32)
    squares = a[..., None] ** 2 + 2 * nodes / x[..., None] ** 2
    rest = np.sum(weights / (np.sqrt(squares) * (1 + squares)), -1) * np.exp(-x * x * (1 + a * a) / 2) / (np.pi * x * x)
    return np.where((a > 0) & (a * x < -3), rest, special.ndtr(x) - 2 * special.owens_t(x, a))


@replaces("scipy", "_log1mexp")
def _log1mexp(x: Any) -> Any:
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))[()]


@replaces("scipy", "hypergeom_gen._pmf")
def _by_logarithm(self: Any, k: Any, *shapes: Any) -> Any:
    return np.exp(self._logpmf(k, *shapes))


# A noncentral distribution is a mixture of central ones, with Poisson's weights.


def _mixture(central: Function, nc: Any, *others: Any) -> Any:
    largest = np.max(nc, initial=0.0) / 2
    if not largest < 1e5:
        refuse("a noncentral distribution compiles only for a noncentrality below 200,000", "Use a normal one.")
    total = np.zeros(np.broadcast_shapes(*[np.shape(x) for x in (nc, *others)]))
    for j in range(1_000_000):
        weight = stats.poisson.pmf(j, nc / 2)
        term = weight * central(j)
        total += term
        if j > largest + 8 and not np.any((term > 1e-20 * total) | ((total <= 0) & (weight > 0))):
            break
    return total


@replaces("scipy", "_ncx2_pdf")
def _ncx2_pdf(x: Any, df: Any, nc: Any) -> Any:
    return _mixture(lambda j: stats.chi2.pdf(x, df + 2 * j), nc, x, df)


@replaces("scipy", "_ncx2_sf")
def _ncx2_sf(x: Any, df: Any, nc: Any) -> Any:
    return _mixture(lambda j: special.chdtrc(df + 2 * j, x), nc, x, df)


@replaces("scipy", "ncx2_gen._cdf")
def _ncx2_cdf(self: Any, x: Any, df: Any, nc: Any) -> Any:
    return _mixture(lambda j: special.chdtr(df + 2 * j, x), nc, x, df)


@replaces("scipy", "_ncf_pdf")
def _ncf_pdf(x: Any, m: Any, n: Any, nc: Any) -> Any:
    whole = n + m * x
    return _mixture(lambda j: stats.beta.pdf(m * x / whole, m / 2 + j, n / 2), nc, x, m, n) * m * n / whole**2


@replaces("scipy", "_ncf_sf")
def _ncf_sf(x: Any, m: Any, n: Any, nc: Any) -> Any:
    return _mixture(lambda j: special.betainc(n / 2, m / 2 + j, n / (n + m * x)), nc, x, m, n)


@replaces("scipy", "ncf_gen._cdf")
def _ncf_cdf(self: Any, x: Any, m: Any, n: Any, nc: Any) -> Any:
    return _mixture(lambda j: special.betainc(m / 2 + j, n / 2, m * x / (n + m * x)), nc, x, m, n)


@replaces("scipy", "rice_gen._cdf")
def _rice_cdf(self: Any, x: Any, b: Any) -> Any:
    return _ncx2_cdf(self, x * x, 2, b * b)


@replaces("scipy", "skellam_gen._cdf")
def _skellam_cdf(self: Any, x: Any, mu1: Any, mu2: Any) -> Any:
    k = np.floor(x)
    below = _ncx2_cdf(self, 2 * mu2, 2 * np.maximum(-k, 1), 2 * mu1)
    return np.where(k < 0, below, _ncx2_sf(2 * mu1, 2 * np.maximum(k + 1, 1), 2 * mu2))


@replaces("scipy", "von_mises_cdf")
def _von_mises_cdf(kappa: Any, x: Any) -> Any:
    """By its Fourier series."""
    if not np.all(kappa < 50):
        refuse("it compiles only for a `kappa` below 50", "Use the normal distribution, as SciPy does from there on.")
    total = np.zeros(np.broadcast_shapes(np.shape(kappa), np.shape(x)))
    for j in range(1, 30 + int(np.max(kappa, initial=0.0))):
        total += special.ive(j, kappa) * np.sin(j * x) / j
    return 0.5 + (x / 2 + total / special.i0e(kappa)) / np.pi


# The extreme value distributions, which are smooth where their shape is zero


def _log1p_over(c: Any, x: Any) -> Any:
    """`log1p(c x) / c`."""
    z = c * x
    series = 1 - z * (1 / 2 - z * (1 / 3 - z * (1 / 4 - z * (1 / 5 - z / 6))))
    return np.where(abs(z) < 1e-3, x * series, np.where(np.isinf(x) & (c == 0), x, np.log1p(z) / c))


@replaces("scipy", "genextreme_gen._loglogcdf")
def _genextreme_loglogcdf(self: Any, x: Any, c: Any) -> Any:
    return _log1p_over(c, -x)


@replaces("scipy", "genextreme_gen._logpdf")
def _genextreme_logpdf(self: Any, x: Any, c: Any) -> Any:
    y = _log1p_over(c, -x)
    return np.where(np.isinf(y), np.where((c == 1) & (x == 1), 0.0, -np.inf), (1 - c) * y - np.exp(y))


@replaces("scipy", "genextreme_gen._ppf")
def _genextreme_ppf(self: Any, q: Any, c: Any) -> Any:
    return -special.boxcox(-np.log(q), c)


@replaces("scipy", "genextreme_gen._isf")
def _genextreme_isf(self: Any, q: Any, c: Any) -> Any:
    return -special.boxcox(-np.log1p(-q), c)


@replaces("scipy", "genpareto_gen._logsf")
def _genpareto_logsf(self: Any, x: Any, c: Any) -> Any:
    return -_log1p_over(c, x)


@replaces("scipy", "genpareto_gen._logpdf")
def _genpareto_logpdf(self: Any, x: Any, c: Any) -> Any:
    y = _log1p_over(c, x)
    return np.where(np.isinf(y) & (c == -1), 0.0, -(1 + c) * y)


# The truncated normal distribution


@replaces("scipy", "_continuous_distns._log_gauss_mass")
def _log_normal_mass(a: Any, b: Any) -> Any:
    """Between `a` and `b`. An interval on the right is mirrored, since the left tail keeps its digits."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    in_tail = special.log_ndtr(high) + _log1mexp(special.log_ndtr(low) - special.log_ndtr(high))
    return np.where(high <= 0, in_tail, np.log1p(-special.ndtr(low) - special.ndtr(-high)))


@replaces("scipy", "truncnorm_gen._logcdf")
def _truncnorm_logcdf(self: Any, x: Any, a: Any, b: Any) -> Any:
    lower, upper = [_log_normal_mass(*ends) - _log_normal_mass(a, b) for ends in ((a, x), (x, b))]
    return np.where(lower < upper, lower, _log1mexp(upper))


@replaces("scipy", "truncnorm_gen._logsf")
def _truncnorm_logsf(self: Any, x: Any, a: Any, b: Any) -> Any:
    return _truncnorm_logcdf(self, -x, -b, -a)
