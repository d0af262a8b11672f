"""The logarithm of a sum of exponentials, from its parts."""

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import Array


def objective(x: Array) -> float:
    largest = np.max(x)
    return largest + np.log(np.sum(np.exp(x - largest)))


derivative = tj.grad(objective)
