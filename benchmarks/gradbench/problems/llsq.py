"""The squared error of a polynomial that is fitted to the sign function on a grid over [-1, 1]."""

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import Array


def objective(x: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        t = -1 + 2 * i / (n - 1)
        residual, power = np.sign(t), 1.0
        for coefficient in x:
            residual -= coefficient * power
            power *= t
        total += residual**2
    return total / 2


derivative = tj.grad(objective)
