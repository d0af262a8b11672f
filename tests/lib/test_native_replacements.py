"""Functions of SciPy whose native parts we replace, against SciPy on seeded data."""

import numpy as np
import pytest
from lib.harness import assert_same, bools, floats, interpreted, ints
from scipy import interpolate, linalg, ndimage, signal
from scipy.spatial import distance

import tanjit as tj

KNOTS = np.array([0, 0, 0, 0, 0.3, 0.6, 1, 1, 1, 1])
BYTES, ENDS = np.array([3, 250, 254, 1, 0, 9], np.uint8), np.array([True, False, True])


def label():
    return (lambda x, structure: ndimage.label(x, structure)), bools(9, 7), np.eye(3)[::-1] + [0, 1, 0]


def dilation():
    def f(x, structure, times, mask):
        return ndimage.binary_dilation(x, structure, times, mask, border_value=1)

    return f, floats(9, 7) > 1.5, floats(3, 2) > -1, 2, floats(9, 7, seed=9) > -1.5


def erosion():
    return (lambda x, structure: ndimage.binary_erosion(x, structure)), ints(9, 7), bools(2, 3)


def median():
    return (lambda x: ndimage.median_filter(x, (2, 3), mode="mirror")), floats(6, 5)


def running_median():
    return (lambda x: ndimage.median_filter(x, 4, origin=1)), ints(30)


def peaks():
    def f(x):
        found, properties = signal.find_peaks(x, distance=3, width=0.5, plateau_size=1)
        return found, list(properties.values())

    return f, np.repeat(floats(20), ints(20, low=1, high=3))


def fitpack():
    def f(x, c, ext):
        return interpolate.splev(x, (KNOTS, c, 3), ext=ext), interpolate.splev(x, (KNOTS, c, 3), 2)

    return f, floats(9, low=-0.3, high=1.3), floats(6), 1


def grid():
    def f(x, y, values, points):
        return interpolate.RegularGridInterpolator((x, y), values, bounds_error=False)(points)

    return f, np.sort(floats(6)), np.sort(floats(5)), floats(6, 5), floats(8, 2)


def metrics():
    def f(a, b):
        found = [distance.cdist(a, b, metric) for metric in ("chebyshev", "cosine", "correlation")]
        return found, distance.pdist(a, "minkowski", p=3.0)

    return f, floats(6, 3), floats(5, 3)


def pivoting():
    def f(a):
        return linalg.qr(a, pivoting=True), linalg.eigvalsh(a.T @ a, subset_by_index=[1, 2])

    return f, floats(7, 5)


def cholesky():
    def f(a, v):
        root, info = linalg.lapack.dpotrf(a, lower=1)
        solves = linalg.lapack.dpotrs(root, v, lower=1), linalg.lapack.dtrtrs(root, a, lower=1, trans=1)
        return root, info, solves, linalg.lapack.dpotri(root, lower=1)

    return f, floats(5, 5) + 9 * np.eye(5), floats(5)


@pytest.mark.parametrize(
    "case", [label, dilation, erosion, median, running_median, peaks, fitpack, grid, metrics, pivoting, cholesky]
)
def test_does_what_scipy_does(case):
    f, *args = case()
    assert_same(interpreted(f)(*args), f(*args), 1e-10)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "grid-wrap"])
@pytest.mark.parametrize("length", [1, 2, 6])
def test_a_point_halfway_between_two_elements_takes_the_one_that_scipy_takes(mode, length):
    def f(x, points):
        return ndimage.map_coordinates(x, points, order=0, mode=mode)

    args = floats(length), np.arange(-25, 25, 0.25)[None]
    assert_same(interpreted(f)(*args), f(*args))


def test_samples_are_rounded_and_clipped_to_an_integer_dtype():
    def f(x):
        return ndimage.shift(x, 1, np.int8, order=0, cval=-0.6), ndimage.shift(x, 1, np.uint8, order=0, cval=-1)

    x = np.array([0.5, -2.5, 1.7, 300, -300, 0])
    assert_same(tj.jit(f)(x), f(x))


def test_a_sample_beyond_int64_does_not_wrap():
    with pytest.raises(tj.CompileError, match="does not fit"):
        tj.jit(lambda x: ndimage.shift(x, 1, np.int64, order=0), strict=True)(np.arange(6.0) * 1e19)


@pytest.mark.parametrize(
    ("f", "fits", "wraps"),
    [
        (lambda x, y: ndimage.grey_dilation(x, structure=np.array([1, y, 0])), 1.0, 5.0),
        (lambda x, y: ndimage.grey_erosion(x // 2 + 9, structure=np.array([1, y, 0])), 3.0, 0.5),
        (lambda x, y: ndimage.maximum_filter(x, footprint=ENDS, mode="constant", cval=y), 7.0, -1.0),
        (lambda x, y: ndimage.median_filter(x.reshape(2, 3), 3, mode="constant", cval=y), 7.0, -1.0),
    ],
    ids=["dilation", "erosion", "maximum", "median"],
)
def test_a_filter_by_order_refuses_numbers_that_scipy_would_wrap_or_truncate(f, fits, wraps):
    assert_same(interpreted(f)(BYTES, fits), f(BYTES, fits))
    with pytest.raises(tj.CompileError, match="does not fit the image's dtype"):
        interpreted(f)(BYTES, wraps)


def test_a_fraction_in_a_bool_image_is_false():
    def f(x):
        return ndimage.uniform_filter1d(x, 3), ndimage.shift(x, 1, order=0, cval=0.5)

    assert_same(interpreted(f)(BYTES > 0), f(BYTES > 0))
