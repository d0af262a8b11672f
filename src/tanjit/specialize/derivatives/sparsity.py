"""From a graph of dependences to the pattern of a Jacobian, and to colours that compress it.

`plan_of` is compiled apart, once for all programs. A pattern is the `(indices, indptr)` of a CSR matrix.
`transforms/autodiff/dependence_graph.py` makes the graph.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.signatures import NDArray

COMPILED = True
Pattern = tuple[NDArray, NDArray]
Sweep = tuple[NDArray, int, NDArray]
"""The colour of each element of a seed, their number, and three rows: each entry, its colour, and its place there."""
FORWARD, REVERSE, EITHER, SYMMETRIC = range(4)
_BITS = 62


def plan_of(
    roots: NDArray, left: NDArray, right: NDArray, n: int, most: int, mode: int, by_columns: bool
) -> tuple[Any, ...]:
    """Whether it has at most `most` entries, also when compressed; the pattern; and a `Sweep` of each mode."""
    m = len(roots)
    unsorted, indptr, is_whole = _pattern_of(roots, left.copy(), right.copy(), n, most)
    is_whole = is_whole and bool(np.max(indptr[1:] - indptr[:-1], initial=0) <= most // max(n, 1))
    if not is_whole:
        indptr[:] = 0
    in_rows, starts = _transposed(unsorted[: indptr[-1]], indptr, n)
    in_columns = _transposed(in_rows, starts, m)[0]
    rows, columns = (in_rows, _owners(starts)) if by_columns else (_owners(indptr), in_columns)
    is_alone = _dense_rows(indptr, n) if mode in (EITHER, SYMMETRIC) else np.full(m, mode == REVERSE)
    colours, count = _colours_of(in_rows, starts, is_alone)
    alone, alone_count = np.where(is_alone, np.cumsum(is_alone) - 1, -1), int(np.sum(is_alone))
    if mode == REVERSE:
        alone, alone_count = _colours_of(in_columns, indptr, np.zeros(n, np.bool_))
    elif mode == SYMMETRIC:
        colours, count = np.where(is_alone, count + alone, colours), count + alone_count
    entries = np.empty((2, 3, len(rows)), np.int32)
    sizes = np.zeros(2, np.int64)
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        side = int(is_alone[i] and mode != SYMMETRIC)
        colour, place = (alone[i], j) if side else (colours[i], j) if is_alone[i] else (colours[j], i)
        entries[side, 0, sizes[side]], entries[side, 1, sizes[side]], entries[side, 2, sizes[side]] = k, colour, place
        sizes[side] += 1
    pattern = (in_rows, starts) if by_columns else (in_columns, indptr)
    forward = colours, count, entries[0, :, : sizes[0]]
    reverse = alone, alone_count, entries[1, :, : sizes[1]]
    return is_whole, pattern[0].astype(np.int32), pattern[1].astype(np.int32), *forward, *reverse


def _owners(indptr: NDArray) -> NDArray:
    return np.repeat(np.arange(len(indptr) - 1), indptr[1:] - indptr[:-1])


def _pattern_of(roots: NDArray, left: NDArray, right: NDArray, n: int, most: int) -> tuple[NDArray, NDArray, bool]:
    """With each row's indices in no order, and whether that is all: it gives up past `most` entries."""
    same = _simplify(left, right, n)
    seen, stack = np.full(len(same), -1), np.empty(len(left) + 2, np.int64)
    indices, indptr, count = np.empty(n + 4 * len(roots), np.int64), np.zeros(len(roots) + 1, np.int64), 0
    for row in range(len(roots)):
        if count + n > len(indices):
            indices = np.concatenate((indices, np.empty(len(indices), np.int64)))
        stack[0] = same[roots[row]]
        depth = int(stack[0] > 0 and count <= most)
        while depth:
            depth -= 1
            node = stack[depth]
            while seen[node] != row:
                seen[node] = row
                if node <= n:
                    indices[count], count = node - 1, count + 1
                else:
                    stack[depth], depth, node = right[node - n - 1], depth + 1, left[node - n - 1]
        indptr[row + 1] = count
    return indices[:count], indptr, count <= most


def _simplify(left: NDArray, right: NDArray, n: int) -> NDArray:
    """For each node the first that has its dependences, where that is plain. The joins are changed to name those."""
    same = np.arange(n + 1 + len(left))
    for k in range(len(left)):
        a, b = same[left[k]], same[right[k]]
        left[k], right[k] = a, b
        low, high = min(a, b), max(a, b)
        if low in (0, high) or (high > n and low in (left[high - n - 1], right[high - n - 1])):
            same[n + 1 + k] = high
    return same


def _transposed(indices: NDArray, indptr: NDArray, n: int) -> Pattern:
    """Its indices are sorted. `n` is the number of columns before."""
    starts, rows = np.zeros(n + 2, np.int64), np.empty(len(indices), np.int64)
    for column in indices:
        starts[column + 2] += 1
    for column in range(n):
        starts[column + 2] += starts[column + 1]
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            place = starts[indices[k] + 1]
            rows[place], starts[indices[k] + 1] = row, place + 1
    return rows, starts[:-1]


def _dense_rows(indptr: NDArray, n: int) -> NDArray:
    """Those that are cheaper to take one by one, since the longest of the others bounds the number of colours."""
    lengths = indptr[1:] - indptr[:-1]
    counts = np.zeros(n + 1, np.int64)
    for length in lengths:
        counts[length] += 1
    longest, cost, longer = n, n, 0
    for length in range(n, -1, -1):
        if length + 3 * longer < cost:
            longest, cost = length, length + 3 * longer
        longer += counts[length]
    return lengths > longest


def _colours_of(rows: NDArray, starts: NDArray, ignored: NDArray) -> tuple[NDArray, int]:
    """Given the transposed pattern: for each column the first colour that no other has in any row that counts.

    Each row keeps the colours that it has as the bits of a word, and one round serves a word's worth of colours.
    """
    colours, taken, first, count = np.full(len(starts) - 1, -1), np.empty(len(ignored), np.int64), 0, 0
    while count == first and len(colours):
        taken[:] = 0
        for column in range(len(colours)):
            if colours[column] < 0:
                used, bit = np.int64(0), 0
                for k in range(starts[column], starts[column + 1]):
                    used |= taken[rows[k]]
                while bit < _BITS and used >> np.int64(bit) & 1:
                    bit += 1
                if bit < _BITS:
                    colours[column], count = first + bit, max(count, first + bit + 1)
                    for k in range(starts[column], starts[column + 1]):
                        taken[rows[k]] |= np.int64(not ignored[rows[k]]) << np.int64(bit)
        first += _BITS
    return colours, count
