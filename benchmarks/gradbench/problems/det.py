"""A determinant by expansion in minors, which is a source of recursion and scalar arithmetic."""

import numpy as np
from numpy.typing import NDArray

import tanjit as tj
from benchmarks.gradbench.problems import Array


def minor(a: Array, row: int, columns: NDArray[np.int64]) -> float:
    """The determinant of the rows from `row` on, in `columns[row:]`. Each column is swapped to the front in turn."""
    if row == len(a) - 1:
        return a[row, columns[row]]
    total = 0.0
    for j in range(row, len(a)):
        columns[row], columns[j] = columns[j], columns[row]
        term = a[row, columns[row]] * minor(a, row + 1, columns)
        total += term if j == row else -term
        columns[row], columns[j] = columns[j], columns[row]
    return total


def objective(a: Array) -> float:
    return minor(a, 0, np.arange(len(a)))


derivative = tj.grad(objective)
