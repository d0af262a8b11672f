"""The log posterior of a Gaussian mixture, with a Wishart prior on its precision matrices."""

import math

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import Array
from benchmarks.gradbench.problems.lse import objective as logsumexp


def precision_factor(log_diagonal: Array, below: Array) -> Array:
    """The lower triangular Q for which Q.T @ Q is the precision. `below` goes column by column."""
    d = len(log_diagonal)
    factor = np.diag(np.exp(log_diagonal))
    start = 0
    for j in range(d):
        factor[j + 1 :, j] = below[start : start + d - j - 1]
        start += d - j - 1
    return factor


def log_multigamma(a: float, d: int) -> float:
    return d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma(a - j / 2) for j in range(d))


def objective(alpha: Array, mu: Array, q: Array, below: Array, x: Array, m: int, gamma: float) -> float:
    n, d = x.shape
    freedom = d + m + 1
    prior = len(alpha) * (freedom * d * math.log(gamma / math.sqrt(2)) - log_multigamma(freedom / 2, d))
    beta = np.empty((n, len(alpha)))
    for k in range(len(alpha)):
        factor = precision_factor(q[k], below[k])
        whitened = (x - mu[k]) @ factor.T
        beta[:, k] = alpha[k] + np.sum(q[k]) - 0.5 * np.sum(whitened**2, axis=1)
        prior += m * np.sum(q[k]) - 0.5 * gamma**2 * np.sum(factor**2)
    likelihood = -n * (d / 2 * math.log(2 * math.pi) + logsumexp(alpha))
    for i in range(n):
        likelihood += logsumexp(beta[i])
    return likelihood + prior


derivative = tj.grad(objective, argnums=(0, 1, 2, 3))
