import numpy as np
from lib.harness import Case, bools, complexes, floats, ints

A, V, GRID = floats(5, 6), floats(6), np.cumsum(floats(6, low=0.3, high=1.0))
INF = np.inf

CASES = [
    Case(np.diff, lambda a: (np.diff(a), np.diff(a, 2, 0), np.diff(a, 4), np.diff(a, 9), np.diff(a, 0)), A,
         layout=True),
    Case(np.diff, lambda a, x: (np.diff(a, prepend=x), np.diff(a, axis=0, prepend=0, append=a[:2])), A, 0.5),
    Case(np.diff, lambda m, i, n: (np.diff(m), np.diff(i, n), np.diff([1, 4, 9])), bools(6), ints(6, dtype=np.uint8), 1,
         also=[(bools(6), ints(6, dtype=np.uint8), -1)]),
    Case(np.ediff1d, lambda a, x: (np.ediff1d(a), np.ediff1d(a, [1, 2], x)), A, 0.5, also=[(ints(5, 6), 0.5)]),
    Case(np.gradient, lambda a, h: (np.gradient(a), np.gradient(a, h, axis=1, edge_order=2), np.gradient(a, 2, h)), A,
         0.5, also=[(ints(5, 6), 2), (floats(1, 6), 0.5), (A.astype(np.float32), 0.5)]),
    Case(np.gradient, lambda a, x: (np.gradient(a, x, axis=-1), np.gradient(a[0], x, edge_order=2)), A, GRID,
         also=[(np.where(A > 1.5, np.nan, A), np.arange(6.0)), (A, GRID[1:])], without="empty"),
    Case(np.trapezoid, lambda a, x: (np.trapezoid(a), np.trapezoid(a.T, x, axis=0), np.trapezoid(a, a * a),
                                     np.trapezoid(x, dx=0.1)), A, GRID, also=[(ints(5, 6), ints(6))]),
    Case(np.unwrap, lambda p: (np.unwrap(5 * p), np.unwrap(p, 1.5, axis=0, period=2.0)), A),
    Case(np.unwrap, lambda p: (np.unwrap(p, period=4), np.unwrap(p, period=5), np.unwrap(p)), ints(30, high=9)),
    Case(np.interp, lambda x, xp, fp: (np.interp(3 * x, np.sort(xp), fp), np.interp(1.3, np.sort(xp), fp),
                                       np.interp(3 * x, np.sort(xp), fp, -1, right=x.sum())), A, GRID, V,
         also=[(np.arange(-1, 29.0).reshape(5, 6) / 6, np.array([0.0, 1, 1, 2, 3, 4]),
                np.array([1, 2, INF, INF, 0, 1])),
               (np.where(A > 1, np.nan, A), GRID[:1], V[:1]), (A, GRID, V[1:])]),
    Case(np.interp, lambda x, xp, fp: (np.interp(x, xp, fp, period=1.7), np.interp(x, [0, 1], [1j, 2])), V, GRID,
         complexes(6), without="resized"),
]  # fmt: skip
