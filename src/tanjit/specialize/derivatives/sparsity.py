"""From a graph of dependences to the pattern of a Jacobian, and to colours that compress it. This is compiled.

A pattern is the `(indices, indptr)` of a CSR matrix. `transforms/autodiff/dependence_graph.py` makes the graph.
"""

from __future__ import annotations

import numpy as np

from tanjit.lib.signatures import NDArray

COMPILED = True
Pattern = tuple[NDArray, NDArray]
_BITS = 62


def pattern_of(roots: NDArray, left: NDArray, right: NDArray, n: int, most: int) -> tuple[NDArray, NDArray, bool]:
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


def transposed(indices: NDArray, indptr: NDArray, n: int) -> Pattern:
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


def dense_rows(indptr: NDArray, n: int) -> NDArray:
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
    return lengths > longest  # type: ignore[no-any-return]


def colours_of(rows: NDArray, starts: NDArray, ignored: NDArray) -> tuple[NDArray, int]:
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
