import numpy as np
from lib.harness import Case, complexes, floats, ints

A, V, W = floats(5, 6), floats(6), floats(6, low=0.5)
HOLES = np.where((A > 1) | (np.arange(5)[:, None] == 2), np.nan, A)
ON_EDGES = np.arange(1, 32) / 10
Q = np.array([0, 0.125, 0.25, 0.3, 0.5, 0.5625, 0.9, 1])
METHODS = ("lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf", "closest_observation",
           "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased", "normal_unbiased",
           "middling")  # fmt: skip

CASES = [
    Case(np.bincount, lambda i: (np.bincount(i), np.bincount(i, minlength=9), np.bincount(i > 1), np.bincount([])),
         ints(9), also=[(ints(9) - 2,), (floats(9),)]),
    Case(np.bincount, lambda i, w: np.bincount(i, w, 3), ints(6), V, also=[(ints(7), V)], without="empty"),
    Case(np.digitize, lambda x, e: (np.digitize(x, e), np.digitize(x, e[::-1], right=True), np.digitize(1, e)),
         ints(5, 6), np.array([0, 1, 1, 3]), also=[(ints(5, 6), np.array([0, 2, 1, 3]))]),
    Case([np.histogram, np.histogram_bin_edges],
         lambda a, n: (np.histogram(a, n), np.histogram(a, 7, (0.1, 0.8)), np.histogram_bin_edges(a)), floats(31), 30,
         also=[(ON_EDGES, 30), (ON_EDGES.astype(np.float32), 30), (ints(31), 4), (np.ones(31), 3), (ON_EDGES, 0)]),
    Case(np.histogram, lambda a, w: (np.histogram(a, 4, weights=w), np.histogram(a, 3, (-1, 1), True, w * w)), A,
         floats(5, 6, seed=1), also=[(A, A.T)]),
    Case(np.histogram, lambda a, e: (np.histogram(a, e), np.histogram(a, [0, 1, 4], density=True, weights=a)),
         ints(5, 6),
         np.array([1.0, 2, 2, 3]), also=[(ints(5, 6), np.array([1.0, 2, 0, 3]))], without="nan", grad=False),
    Case(np.histogram, lambda a: np.histogram(a, "auto"), V, without="nan resized strided empty", grad=False),
    Case(np.ptp, lambda a: (np.ptp(a), np.ptp(a, 1, keepdims=True)), A),
    Case(np.average, lambda a, w: (np.average(a), np.average(a, 1, w), np.average(a.T, 0, w, True, keepdims=True),
                                   np.average(a, weights=a * a), np.average(a, 0, returned=True)), A, W,
         also=[(A, 0 * W), (A, W[1:]), (ints(5, 6), ints(6) + 1)]),
    Case(np.average, lambda a, w: np.average(a, (2, 0), w), floats(5, 2, 6), floats(6, 5, low=0.5)),
    Case(np.average, lambda a, w: np.average(a, weights=w), A, W, raises=TypeError),
    Case(np.median, lambda a: (np.median(a), np.median(a, 0), np.median(a, axis=-1, keepdims=True)), A,
         also=[(ints(5, 6),), (A.astype(np.float32),)]),
    Case(np.median, lambda a, out: np.median(a, (0, 2), out), floats(5, 2, 6), floats(2)),
    Case([np.quantile, np.percentile],
         lambda a, q: (np.quantile(a, q), np.percentile(a, [10, 55.0], axis=1), np.quantile(a, 1, 0, keepdims=True)),
         A, 0.3, also=[(A, 1.5), (ints(5, 6), 0.3), (A.astype(np.float32), 0.3)]),
    Case(np.quantile, lambda a, q, method: np.quantile(a, q, method=method), floats(8), Q, "linear",
         also=[(floats(8), Q, method) for method in METHODS], grad=(0,), without="empty"),
    Case([np.nanmedian, np.nanquantile, np.nanpercentile],
         lambda a: (np.nanmedian(a, 1), np.nanquantile(a, [0.2, 0.9], axis=1), np.nanpercentile(a, 40)), A,
         also=[(HOLES,)], without="empty"),
    Case(np.cov, lambda a, v: (np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(v), np.cov(v, v * v),
                               np.cov(a, v)),
         A, V, also=[(ints(5, 6), complexes(6))]),
    Case(np.cov, lambda a, f, w: (np.cov(a, fweights=f), np.cov(a, ddof=2, fweights=f, aweights=w)), A, ints(6) + 1, W,
         also=[(A, ints(6) + 1, -W), (A, ints(7), W)]),
    Case(np.corrcoef, lambda a, v: (np.corrcoef(a), np.corrcoef(v, v * v), np.corrcoef(v)), A, V,
         also=[(complexes(5, 6), V)]),
]  # fmt: skip
