"""Arrays as sets. All rest on a sort, so they take O(n log n). An index is that of the first of equal items."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.internals import replaces
from tanjit.lib.registry import rewrites
from tanjit.lib.releases import IS_2_0_0
from tanjit.lib.signatures import ArrayLike, NDArray
from tanjit.lib.staging import axes_of, known, refuse

COMPILED = True


def _starts(ranked: NDArray, equal_nan: bool) -> Any:
    starts = np.ones(len(ranked), np.bool_)
    starts[1:] = (ranked[1:] != ranked[:-1]) & ~(np.isnan(ranked[:-1]) & bool(equal_nan))
    return starts


def _runs(a: NDArray, equal_nan: bool) -> tuple[Any, Any]:
    """The order that sorts the items of `a`, and where in that order a new item starts."""
    if a.ndim == 1:
        order = np.argsort(a)
        return order, _starts(a[order], equal_nan)
    starts = np.ones(len(a), np.bool_)
    width = 1
    for n in a.shape[1:]:
        width *= n
    rows = a.reshape(len(a), width)
    order = np.lexsort(rows.T[::-1]) if width else np.arange(len(a))
    ranked = rows[order]
    starts[1:] = np.any(ranked[1:] != ranked[:-1], axis=1)
    return order, starts


@rewrites(np.unique)
def _unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    ar = np.asarray(ar)
    items = ar.ravel() if axis is None else np.moveaxis(ar, axes_of(ar, axis)[0], 0)
    if items.ndim == 1 and not known(return_index, "`return_index`") and not known(return_inverse, "`return_inverse`"):
        ranked = np.sort(items)  # several times as fast as finding the order
        (places,) = np.nonzero(_starts(ranked, equal_nan))
        results: tuple[Any, ...] = (ranked[places],)
    else:
        order, starts = _runs(items, equal_nan)
        (places,) = np.nonzero(starts)
        first = order[places]
        results = (items[first] if axis is None else np.moveaxis(np.take(items, first, 0), 0, axis),)
    if known(return_index, "`return_index`"):
        results = (*results, first)
    if known(return_inverse, "`return_inverse`"):
        inverse = np.empty(len(items), np.intp)
        inverse[order] = np.cumsum(starts) - 1
        if IS_2_0_0 and axis is not None:
            inverse = np.moveaxis(inverse.reshape(-1, *[1] * (ar.ndim - 1)), 0, axis)
        results = (*results, inverse.reshape(ar.shape) if axis is None else inverse)
    if known(return_counts, "`return_counts`"):
        results = (*results, np.diff(places, append=len(items)))
    return results if len(results) > 1 else results[0]


@rewrites(np.isin)
def _isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    if kind not in (None, "sort", "table"):
        raise ValueError("`kind` must be None, 'sort' or 'table'")
    element, table = np.asarray(element), np.sort(test_elements, axis=None)
    integers = element.dtype.kind in "biu" and table.dtype.kind in "biu"
    if kind == "table" and not integers:
        raise ValueError("`kind='table'` takes only bools and integers")
    if integers and np.result_type(element.dtype, table.dtype).kind == "f":
        refuse("np.isin between uint64 and signed integers can't be compiled", "Convert both to one dtype.")
    found = np.zeros(element.shape, np.bool_)
    if len(table):
        found[...] = table[np.minimum(np.searchsorted(table, element), len(table) - 1)] == element
    return np.asarray(found != bool(invert))


@replaces("numpy", "_isin", "_in1d")
def _flat_isin(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Any:
    return _isin(np.ravel(ar1), ar2, assume_unique, invert, kind=kind)
