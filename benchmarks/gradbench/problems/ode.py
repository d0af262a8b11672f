"""A chain of linear equations, each driven by the one before, solved by the classical Runge-Kutta method."""

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import Array

END = 2.0


def rates(x: Array, y: Array) -> Array:
    dy = np.empty_like(y)
    dy[0] = x[0]
    dy[1:] = x[1:] * y[:-1]
    return dy


def objective(x: Array, steps: int) -> Array:
    h = END / steps
    y = np.zeros_like(x)
    for _ in range(steps):
        k1 = rates(x, y)
        k2 = rates(x, y + h / 2 * k1)
        k3 = rates(x, y + h / 2 * k2)
        k4 = rates(x, y + h * k3)
        y += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def last(x: Array, steps: int) -> float:
    return objective(x, steps)[-1]


derivative = tj.grad(last)
