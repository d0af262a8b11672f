"""Functions of SciPy whose native parts we replace, against SciPy on seeded data."""

import numpy as np
import pytest
from lib.harness import assert_same, bools, floats, ints
from scipy import interpolate, linalg, ndimage, signal
from scipy.spatial import distance

import tanjit as tj

KNOTS = np.array([0, 0, 0, 0, 0.3, 0.6, 1, 1, 1, 1])


def label(seed):
    return ndimage.label, bools(9, 7, seed=seed), np.ones((3, 3)) if seed % 2 else np.eye(3)[::-1] + [0, 1, 0]


def dilation(seed):
    def f(x, structure, times, mask):
        return ndimage.binary_dilation(x, structure, times, mask, border_value=1)

    return f, floats(9, 7, seed=seed) > 1.5, floats(3, 2, seed=seed) > -1, seed % 4, floats(9, 7, seed=seed + 9) > -1.5


def erosion(seed):
    return (lambda x, structure: ndimage.binary_erosion(x, structure)), ints(9, 7, seed=seed), bools(2, 3, seed=seed)


def median(seed):
    return (lambda x: ndimage.median_filter(x, (2, 3), mode="mirror")), floats(20, 17, seed=seed)


def running_median(seed):
    return (lambda x: ndimage.median_filter(x, 4, origin=1)), ints(30, seed=seed)


def peaks(seed):
    def f(x):
        found, properties = signal.find_peaks(x, distance=3, width=0.5, plateau_size=1)
        return found, list(properties.values())

    return f, np.repeat(floats(40, seed=seed), ints(40, low=1, high=3, seed=seed))


def fitpack(seed):
    def f(x, c, ext):
        return interpolate.splev(x, (KNOTS, c, 3), ext=ext), interpolate.splev(x, (KNOTS, c, 3), 2)

    return f, floats(9, low=-0.3, high=1.3, seed=seed), floats(6, seed=seed), (0, 1, 3)[seed % 3]


def grid(seed):
    def f(x, y, values, points):
        return interpolate.RegularGridInterpolator((x, y), values, bounds_error=False)(points)

    return f, np.sort(floats(6, seed=seed)), np.sort(floats(5, seed=seed)), floats(6, 5), floats(20, 2, seed=seed)


def metrics(seed):
    def f(a, b):
        found = [distance.cdist(a, b, metric) for metric in ("chebyshev", "cosine", "correlation")]
        return found, distance.pdist(a, "minkowski", p=3.0)

    return f, floats(6, 3, seed=seed), floats(5, 3, seed=seed)


def pivoting(seed):
    def f(a):
        return linalg.qr(a, pivoting=True), linalg.eigvalsh(a.T @ a, subset_by_index=[1, 2])

    return f, floats(7, 5, seed=seed)


def cholesky(seed):
    def f(a, v):
        root, info = linalg.lapack.dpotrf(a, lower=1)
        solves = linalg.lapack.dpotrs(root, v, lower=1), linalg.lapack.dtrtrs(root, a, lower=1, trans=1)
        return root, info, solves, linalg.lapack.dpotri(root, lower=1)

    return f, floats(5, 5, seed=seed) + 9 * np.eye(5), floats(5, seed=seed)


@pytest.mark.parametrize(
    "case", [label, dilation, erosion, median, running_median, peaks, fitpack, grid, metrics, pivoting, cholesky]
)
def test_does_what_scipy_does(case):
    f = case(0)[0]
    compiled = tj.jit(lambda *args: f(*args), strict=True)
    for seed in range(12):
        _, *args = case(seed)
        assert_same(compiled(*args), f(*args), 1e-10)
