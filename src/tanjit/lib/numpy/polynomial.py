"""Polynomials, whose coefficients come highest power first in `np.poly*`, and lowest first in `np.polynomial`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, Function, MaybeArray, NDArray
from tanjit.lib.staging import is_known_empty, known, refuse

COMPILED = True


@rewrites(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    if p.ndim and is_known_empty(p):
        return np.zeros_like(x)
    y = (np.zeros_like(x) + np.zeros(p.shape[1:], p.dtype))[()]
    for coefficient in p:
        y = y * x + coefficient
    return y


def _order(m: int) -> int:
    m = known(m, "the order of a polynomial's derivative or integral")
    if m < 0:
        raise ValueError("the order of a derivative or an integral must not be negative")
    return int(m)


@rewrites(np.polyder)
def _polyder(p: ArrayLike, m: int = 1) -> Any:
    p, m = np.asarray(p), _order(m)
    return _polyder(p[:-1] * np.arange(len(p) - 1, 0, -1), m - 1) if m else p


@rewrites(np.polyint)
def _polyint(p: ArrayLike, m: int = 1, k: Any = None) -> Any:
    p, m, constants = np.asarray(p), _order(m), np.ravel(0.0 if k is None else k)
    if len(constants) < m and len(constants) != 1:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    if not m:
        return p
    integral = np.concatenate((p / np.arange(len(p), 0, -1), constants[:1]))
    return _polyint(integral, m - 1, constants[min(1, len(constants) - 1) :])


def _aligned(a1: ArrayLike, a2: ArrayLike) -> tuple[Any, Any]:
    """Both, with leading zeros up to one length."""
    p, q = np.array(a1, copy=None, ndmin=1), np.array(a2, copy=None, ndmin=1)
    n = max(len(p), len(q))
    return _lengthened(p, n), _lengthened(q, n)


def _lengthened(p: NDArray, n: int) -> Any:
    if p.ndim == 1:
        return np.concatenate((np.zeros(n - len(p), p.dtype), p))
    if len(p) != n:
        raise ValueError("all the input arrays must have same number of dimensions")
    return p


@rewrites(np.polyadd)
def _polyadd(a1: ArrayLike, a2: ArrayLike) -> Any:
    p, q = _aligned(a1, a2)
    return p + q


@rewrites(np.polysub)
def _polysub(a1: ArrayLike, a2: ArrayLike) -> Any:
    p, q = _aligned(a1, a2)
    return p - q


def _trimmed(a: ArrayLike) -> Any:
    """Without leading zeros, but with at least one coefficient."""
    p = np.array(a, copy=None, ndmin=1)
    if p.ndim > 1:
        raise ValueError("Polynomial must be 1d only.")
    if not len(p):
        return np.zeros(1, p.dtype)
    return p[np.min(np.where(p != 0, np.arange(len(p)), len(p) - 1)) :]


@rewrites(np.polymul)
def _polymul(a1: ArrayLike, a2: ArrayLike) -> Any:
    return np.convolve(_trimmed(a1), _trimmed(a2))


def _series(x: Any, c: Any, tensor: bool) -> tuple[Any, Any]:
    """The points and the coefficients, shaped so that `c[k] * x` is a term."""
    c = np.array(c, copy=None, ndmin=1)
    c = c.astype(np.float64) if c.dtype.kind in "biu" else c
    x = np.asarray(x) if isinstance(x, (list, tuple)) else x
    return x, c[(...,) + (None,) * np.ndim(x)] if known(tensor, "`tensor`") else c


@rewrites(polynomial.polyval)
def _power_series(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Any:
    x, c = _series(x, c, tensor)
    y = c[-1] + x * 0
    for k in range(len(c) - 2, -1, -1):
        y = c[k] + y * x
    return y


def _clenshaw(x: ArrayLike, c: ArrayLike, tensor: bool, recurrence: Function) -> Any:
    """A series in the polynomials P[k + 1] = (u x + v) P[k] - w P[k - 1], where `u, v, w = recurrence(k)`."""
    x, c = _series(x, c, tensor)
    if len(c) == 1:
        return c[0] + x * 0
    later = np.zeros_like(c[-1] + x)[()]
    y = c[-1] + later
    for k in range(len(c) - 2, -1, -1):
        u, v, _ = recurrence(k)
        y, later = c[k] + y * x * u + y * v - later * recurrence(k + 1)[2], y
    return y


@rewrites(chebyshev.chebval)
def _chebval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Any:
    return _clenshaw(x, c, tensor, lambda k: (2.0 if k else 1.0, 0.0, 1.0))


@rewrites(legendre.legval)
def _legval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Any:
    return _clenshaw(x, c, tensor, lambda k: ((2 * k + 1) / (k + 1), 0.0, k / (k + 1)))


@rewrites(laguerre.lagval)
def _lagval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Any:
    return _clenshaw(x, c, tensor, lambda k: (-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)))


@rewrites(hermite.hermval)
def _hermval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Any:
    return _clenshaw(x, c, tensor, lambda k: (2.0, 0.0, 2.0 * k))


@rewrites(hermite_e.hermeval)
def _hermeval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Any:
    return _clenshaw(x, c, tensor, lambda k: (1.0, 0.0, 1.0 * k))


@imitates(np.poly1d, _coefficients="coeffs")
class _Poly1d:
    """It keeps its leading zeros, since they have derivatives."""

    def __init__(self, c_or_r: ArrayLike) -> None:
        self._coefficients = np.atleast_1d(c_or_r)
        if self._coefficients.ndim > 1:
            raise ValueError("Polynomial must be 1d only.")

    def __call__(self, val: Any) -> Any:
        return np.polyval(self._coefficients, val)

    @property
    def order(self) -> int:
        places = np.flatnonzero(self._coefficients)
        return len(self._coefficients) - 1 - int(places[0]) if len(places) else 0

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Any:
        refuse("iterating over a `poly1d` can't be compiled", "Use the array of its coefficients.")

    def deriv(self, m: int = 1) -> _Poly1d:
        return _Poly1d(np.polyder(self._coefficients, m))

    def integ(self, m: int = 1, k: Any = 0) -> _Poly1d:
        return _Poly1d(np.polyint(self._coefficients, m, k))


class _Series:
    """What the classes of `np.polynomial` share: a series in a variable that is mapped from a domain to a window."""

    domain: Any
    window: Any
    _value: Any

    def __init__(self, coef: ArrayLike, domain: MaybeArray = None, window: MaybeArray = None) -> None:
        self.coef = _as_series(coef)
        if domain is not None:
            self.domain = _as_interval(domain)
        if window is not None:
            self.window = _as_interval(window)

    def __call__(self, arg: ArrayLike) -> Any:
        (low, high), (left, right) = self.domain, self.window
        offset, scale = (high * left - low * right) / (high - low), (right - left) / (high - low)
        return self._value(offset + scale * np.asarray(arg), self.coef)

    def __len__(self) -> int:
        return len(self.coef)

    def __iter__(self) -> Any:
        return iter(self.coef)

    def degree(self) -> int:
        return len(self.coef) - 1


def _as_series(c: ArrayLike) -> Any:
    c = np.array(c, ndmin=1)
    if c.ndim != 1 or not len(c) or c.dtype.kind == "b":
        raise ValueError("the coefficients must be a vector of numbers that is not empty")
    return c.astype(np.float64) if c.dtype.kind in "iu" else c


def _as_interval(ends: ArrayLike) -> Any:
    ends = _as_series(ends)
    if len(ends) != 2:
        raise ValueError("a domain or a window must have two elements")
    return ends


for _kind, _function in (
    (polynomial.Polynomial, polynomial.polyval),
    (chebyshev.Chebyshev, chebyshev.chebval),
    (legendre.Legendre, legendre.legval),
    (laguerre.Laguerre, laguerre.lagval),
    (hermite.Hermite, hermite.hermval),
    (hermite_e.HermiteE, hermite_e.hermeval),
):
    _members = {"domain": _kind.domain, "window": _kind.window, "_value": staticmethod(_function)}
    imitates(_kind, coef="coef", domain="domain", window="window")(type(_kind.__name__, (_Series,), _members))
