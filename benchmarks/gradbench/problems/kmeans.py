"""The cost of a k-means clustering, and Newton's step on it."""

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import Array


def objective(centroids: Array, points: Array) -> float:
    cost = 0.0
    for point in points:
        nearest = np.inf
        for centroid in centroids:
            nearest = min(nearest, np.sum((point - centroid) ** 2))
        cost += nearest
    return cost


@tj.jit
def derivative(centroids: Array, points: Array) -> Array:
    """The Hessian is diagonal, so its product with ones is all of it."""
    gradient, curvature = tj.jvp(tj.grad(objective), (centroids, points), (np.ones_like(centroids),), argnums=(0,))
    return gradient / curvature
