"""The functions that docs/stages.md follows through the compiler."""

import numpy as np


def polynomial(x):
    return np.sum(x**2 + 3 * x + 2)


def iterate(x, steps):
    for _ in range(steps):
        x[:] = np.sin(x)
    return np.sum(x)
