"""Differences, integrals and interpolation of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import rewrites
from tanjit.lib.releases import INTERP_TAKES_NOTHING
from tanjit.lib.signatures import ArrayLike, Axes, MaybeArray, NDArray
from tanjit.lib.staging import along, axes_of, known

COMPILED = True


def _neighbours(a: ArrayLike, axis: int) -> tuple[Any, Any]:
    """Each element but the last, and the one that follows it."""
    return along(a, axis, slice(None, -1)), along(a, axis, slice(1, None))


def _difference(a: NDArray, axis: int) -> Any:
    before, after = _neighbours(a, axis)
    return after != before if a.dtype.kind == "b" else after - before


def _edge(value: Any, a: NDArray, axis: int) -> Any:
    """What is joined to one end of `a`: a number fills one slice."""
    (k,) = axes_of(a, axis)
    return value if np.ndim(value) else np.broadcast_to(value, (*a.shape[:k], 1, *a.shape[k + 1 :]))


@rewrites(np.diff)
def _diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: MaybeArray = None, append: MaybeArray = None) -> Any:
    n = known(n, "the order of np.diff")
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"the order of a difference can't be negative, and is {n}")
    a = np.asarray(a)
    if not a.ndim:
        raise ValueError("`diff` needs an array with an axis")
    if prepend is not None:
        a = np.concatenate((_edge(prepend, a, axis), a), axis)
    if append is not None:
        a = np.concatenate((a, _edge(append, a, axis)), axis)
    a = _difference(a, axis)
    if n > 1:
        a = _difference(a, axis)  # outside the loop, so that a second difference is one pass
    if n > 2:
        for _ in range(n - 2):
            a = _difference(a, axis)
    return a


def _end(value: Any, dtype: Any) -> Any:
    if value is None:
        return np.empty(0, dtype)
    value = np.ravel(value)
    if not np.can_cast(value.dtype, dtype, "same_kind"):
        raise TypeError("`to_begin` and `to_end` need a 'same_kind' cast to the array's dtype")
    return value.astype(dtype)


@rewrites(np.ediff1d)
def _ediff1d(ary: ArrayLike, to_end: MaybeArray = None, to_begin: MaybeArray = None) -> Any:
    before, after = _neighbours(np.ravel(ary), 0)
    if to_begin is None and to_end is None:
        return after - before
    return np.concatenate((_end(to_begin, after.dtype), after - before, _end(to_end, after.dtype)))


def _parabola_derivative(at: Any, left: Any, right: Any, f0: Any, f1: Any, f2: Any) -> Any:
    """The derivative at `at` of the parabola that has these values at `-left`, 0 and `right`."""
    first, second = (f1 - f0) / left, (f2 - f1) / right
    return first + (second - first) * ((2 * at + left) / (left + right))


def _partial(f: NDArray, axis: int, spacing: Any, edge_order: int) -> Any:
    out = np.empty_like(f)
    y, dy = np.swapaxes(f, axis, -1), np.swapaxes(out, axis, -1)
    n = y.shape[-1]
    if np.ndim(spacing) > 1:
        raise ValueError("each spacing is a number or a vector of coordinates")
    if np.ndim(spacing) and len(spacing) != n:
        raise ValueError("a vector of coordinates must be as long as its axis")
    if n <= edge_order:
        raise ValueError("a numerical gradient needs at least edge_order + 1 elements along each axis")
    if np.ndim(spacing):
        steps = np.diff(_inexact(spacing))
        uneven = _parabola_derivative(0, steps[:-1], steps[1:], y[..., :-2], y[..., 1:-1], y[..., 2:])
        # On an even grid the middle value is not used, even if it is not finite.
        central = (y[..., 2:] - y[..., :-2]) / (steps[:-1] + steps[1:])
        dy[..., 1:-1] = np.where(np.all(steps == steps[0]) & ~np.isfinite(y[..., 1:-1]), central, uneven)
    else:
        steps = np.broadcast_to(spacing, n - 1)
        dy[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
    if edge_order == 1:
        dy[..., 0] = (y[..., 1] - y[..., 0]) / steps[0]
        dy[..., -1] = (y[..., -1] - y[..., -2]) / steps[-1]
    else:
        steps = _inexact(steps) if np.ndim(spacing) else np.broadcast_to(1.0 * spacing, 2)
        dy[..., 0] = _parabola_derivative(-steps[0], steps[0], steps[1], y[..., 0], y[..., 1], y[..., 2])
        dy[..., -1] = _parabola_derivative(steps[-1], steps[-2], steps[-1], y[..., -3], y[..., -2], y[..., -1])
    return out


def _inexact(a: ArrayLike) -> Any:
    a = np.asarray(a)
    return a.astype(np.float64) if a.dtype.kind in "iu" else a


def _partials(f: NDArray, axes: tuple[int, ...], spacings: tuple[Any, ...], edge_order: int) -> tuple[Any, ...]:
    if not axes:
        return ()
    return (_partial(f, axes[0], spacings[0], edge_order), *_partials(f, axes[1:], spacings[1:], edge_order))


@rewrites(np.gradient)
def _gradient(f: ArrayLike, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    f, edge_order = _inexact(f), known(edge_order, "`edge_order`")
    axes, spacings = axes_of(f, axis), varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("`gradient` takes one spacing, or one for each axis")
    if edge_order > 2:
        raise ValueError("`edge_order` can be at most 2")
    partials = _partials(f, axes, spacings, edge_order)
    return partials[0] if len(axes) == 1 else partials


def _between(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    """A point on a segment. Where an infinity or an empty segment spoils one formula, the next is tried."""
    slope = (y1 - y0) / (x1 - x0)
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    level = (x == x0) | (np.isnan(backward) & (y0 == y1))
    return np.where(np.isnan(forward), np.where(level, y0, backward), forward)


def _as_table(values: Any, dtype: Any) -> Any:
    values = np.asarray(values)
    if not np.can_cast(values.dtype, dtype):
        raise TypeError("np.interp takes real coordinates")
    return np.asarray(values, dtype)


@rewrites(np.interp)
def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: MaybeArray = None,
    right: MaybeArray = None,
    period: float | None = None,
) -> Any:
    dtype = np.result_type(np.asarray(fp).dtype, np.float64)
    x, xp, fp = _as_table(x, np.float64), _as_table(xp, np.float64), _as_table(fp, dtype)
    if xp.ndim != 1 or fp.ndim != 1:
        raise ValueError("`xp` and `fp` must be vectors")
    if len(xp) != len(fp):
        raise ValueError("`xp` and `fp` differ in length")
    if period is not None:
        if period == 0:
            raise ValueError("`period` can't be zero")
        period, left, right = abs(period), None, None
        order = np.argsort(xp % period)
        x, xp, fp = x % period, xp[order] % period, fp[order]
        xp, fp = np.concatenate((xp[-1:] - period, xp, xp[:1] + period)), np.concatenate((fp[-1:], fp, fp[:1]))
    if not len(xp):
        if x.size or not INTERP_TAKES_NOTHING[dtype.kind == "c"]:
            raise ValueError("array of sample points is empty")
        return np.empty(x.shape, dtype)[()]
    j = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    k = np.minimum(j + 1, len(xp) - 1)
    x0, x1, y0, y1 = xp[j], xp[k], fp[j], fp[k]
    y = _between(x, x0, x1, y0.real, y1.real).astype(dtype)
    if dtype.kind == "c":
        y.imag[...] = _between(x, x0, x1, y0.imag, y1.imag)
    y = np.where(x < xp[0], fp[0] if left is None else dtype.type(left), y)
    y = np.where(x > xp[-1], fp[-1] if right is None else dtype.type(right), y)
    return np.where(np.isnan(x) & (len(xp) > 1), x, y)[()]
