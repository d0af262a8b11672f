"""Work on the patterns of sparse matrices, which are ints and have no derivative.

Each routine takes vectors of indices, and ints. It gives vectors, and last whether its operands were sound: in range,
and few enough for 32 bits. If they were not, the vectors are empty. So the code after it may trust its results.
The functions here say what each gives. The CPU has its own, which take linear time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tanjit.core.routines import Routine

Indices = np.ndarray[Any, Any]
Found = tuple[Indices, ...] | None
LIMIT = 2**31
"""Every index and every count is less."""


def _within(indices: Indices, n: int) -> bool:
    return bool(0 <= n <= LIMIT and len(indices) < LIMIT and np.all((indices >= 0) & (indices < n)))


def _divides(indptr: Indices, count: int) -> bool:
    return bool(len(indptr) and indptr[0] == 0 and indptr[-1] == count and np.all(indptr[1:] >= indptr[:-1]))


def compress(major: Indices, minor: Indices, m: int, n: int) -> Found:
    """The `indptr` and the sorted `indices` of the distinct pairs, and the slot of each pair among those."""
    if len(major) != len(minor) or not (_within(major, m) and _within(minor, n)):
        return None
    keys, slots = np.unique(major.astype(np.int64) * LIMIT + minor, return_inverse=True)
    return np.searchsorted(keys, np.arange(m + 1) * LIMIT), keys % LIMIT, slots


def spans(starts: Indices, stops: Indices, limit: int) -> Found:
    """For each int of each range, the number of the range and the int. Those that are not empty end by `limit`."""
    if len(starts) != len(stops):
        return None
    counts = np.maximum(stops.astype(np.int64) - starts, 0)
    if not (_within(starts[counts > 0], limit) and _within(stops[counts > 0] - 1, limit) and counts.sum() < LIMIT):
        return None
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]


def select(indptr: Indices, indices: Indices, keep: Indices) -> Found:
    """The `indptr` and the `indices` of the entries to keep, and the place that each had."""
    if len(indices) != len(keep) or not _divides(indptr, len(keep)) or len(keep) >= LIMIT:
        return None
    places = np.flatnonzero(keep)
    return np.searchsorted(places, indptr), indices[places], places


def match(keys: Indices, chosen: Indices) -> Found:
    """Each `i` and `j`, in order, for which `keys[i] == chosen[j]`."""
    order = np.argsort(chosen, kind="stable")
    starts, stops = np.searchsorted(chosen[order], keys), np.searchsorted(chosen[order], keys, "right")
    found = spans(starts, stops, len(chosen))
    return found and (found[0], order[found[1]])


def multiply(indptr: Indices, indices: Indices, right_indptr: Indices, right_indices: Indices, n: int) -> Found:
    """The `indptr` and the `indices` of a product. As in SciPy, a row's last column is the one that is met first."""
    if not (_divides(indptr, len(indices)) and _divides(right_indptr, len(right_indices))):
        return None
    if not (_within(indices, len(right_indptr) - 1) and _within(right_indices, n)):
        return None
    if not (terms := spans(right_indptr[indices], right_indptr[1:][indices], len(right_indices))):
        return None
    rows = np.searchsorted(indptr, terms[0], "right") - 1
    keys, firsts = np.unique(rows * LIMIT + right_indices[terms[1]], return_index=True)
    return np.searchsorted(keys, np.arange(len(indptr)) * LIMIT), keys[np.lexsort((-firsts, keys // LIMIT))] % LIMIT


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pattern(Routine):
    function: Callable[..., Found]
    """One of those above."""
    may_raise: bool = False

    def run(self, *operands: Any) -> Sequence[Any]:
        found = self.function(*operands)
        vectors = found or [()] * (len(self.gives) - 1)
        return [*(np.array(x, gives.dtype) for x, gives in zip(vectors, self.gives)), np.bool_(found is not None)]
