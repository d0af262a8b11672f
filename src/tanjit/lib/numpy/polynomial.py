"""Polynomials, where NumPy's source would take more passes, or would lose the derivatives by zero coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre

from tanjit.lib.derivatives import held, order
from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import ArrayLike, Function, NDArray
from tanjit.lib.staging import from_source, is_known_empty, known, refuse, warn_if_differentiated

COMPILED = True
_MULTIPLE = "`np.roots` has found a multiple root, whose derivative is infinite or does not exist"


@rewrites(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    if p.ndim and is_known_empty(p):
        return np.zeros_like(x)
    y = (np.zeros_like(x) + np.zeros(p.shape[1:], p.dtype))[()]
    for coefficient in p:
        y = y * x + coefficient
    return y


def _trimmed(a: ArrayLike) -> Any:
    """Without leading zeros, but with at least one coefficient."""
    p = np.array(a, copy=None, ndmin=1)
    if p.ndim > 1:
        raise ValueError("the coefficients of a polynomial must be a vector")
    if not len(p):
        return np.zeros(1, p.dtype)
    return p[np.min(np.where(p != 0, np.arange(len(p)), len(p) - 1)) :]


@rewrites(np.polymul)
def _polymul(a1: ArrayLike, a2: ArrayLike) -> Any:
    return np.convolve(_trimmed(a1), _trimmed(a2))


@rewrites(np.roots)
def _roots(p: ArrayLike) -> Any:
    """NumPy's source drops the zeros at both ends, and with them each root's derivatives by those coefficients."""
    if not order():
        return from_source(np.roots, p)
    p = np.atleast_1d(p)
    found = from_source(np.roots, held(p))
    if p.dtype.kind not in "fc":
        return found
    is_large = abs(found) > 1  # there the reversed polynomial is taken at `1 / x`, so that no power overflows

    def residual(x: NDArray) -> Any:
        z = np.where(is_large, 1 / np.where(is_large, x, 1), x)
        y = np.zeros_like(z)
        for k in range(len(p)):
            y = y * z + np.where(is_large, p[-1 - k], p[k])
        return y

    fixed, z = held(p), np.where(is_large, 1 / found, found)
    derivative, scale = np.zeros_like(z), np.zeros_like(z.real)
    for k in range(len(p) - 1):
        term = (len(p) - 1 - k) * np.where(is_large, fixed[-1 - k], fixed[k])
        derivative, scale = derivative * z + term, scale * abs(z) + abs(term)
    warn_if_differentiated(np.any(abs(derivative) <= np.finfo(p.dtype).eps ** 0.5 * 4 * scale), p, _MULTIPLE)
    inverse = np.where(derivative == 0, 0, 1 / (derivative * np.where(is_large, -z * z, 1)))
    for _ in (None,) * order():  # a chord step of length zero makes one more order right
        r = residual(found)
        found = found - ((r - held(r)) * inverse).astype(found.dtype)
    return found


def _series(x: Any, c: Any, tensor: bool) -> tuple[Any, Any]:
    """The points and the coefficients, shaped so that `c[k] * x` is a term."""
    c = np.array(c, copy=None, ndmin=1)
    c = c.astype(np.float64) if c.dtype.kind in "biu" else c
    x = np.asarray(x) if isinstance(x, (list, tuple)) else x
    return x, c[(...,) + (None,) * np.ndim(x)] if known(tensor, "`tensor`") else c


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


@imitates(np.poly1d)
class _Poly1d:
    """Under a derivative. It keeps its leading zeros, since they have derivatives."""

    def __init__(self, c_or_r: ArrayLike) -> None:
        self._coefficients = np.atleast_1d(c_or_r)
        if self._coefficients.ndim > 1:
            raise ValueError("the coefficients of a polynomial must be a vector")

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
