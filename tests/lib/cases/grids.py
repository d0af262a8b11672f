import numpy as np
from lib.harness import Case, bools, floats, ints

X, Y = floats(5), floats(6)

CASES = [
    Case(np.meshgrid, lambda x, y: (np.meshgrid(x, y), np.meshgrid(x, y, [1, 2], indexing="ij"), np.meshgrid(x),
                                    np.meshgrid(x, y, sparse=True)), X, Y),
    Case(np.ix_, lambda a, rows, mask: (a[np.ix_(rows, mask)], np.ix_(rows, [])), floats(5, 6), ints(3), bools(6)),
    Case(np.indices, lambda n: (np.indices((n, 2)), np.indices([2, n], float, sparse=True)), 5, also=[(0,), (-1,)]),
    Case([np.mgrid, np.ogrid], lambda m, n: (np.mgrid[0:m, 1:n:2], np.mgrid[:m], np.ogrid[:m, n:0:-1]), 5, 6,
         also=[(0, 1), (5, -3)]),
    Case([np.mgrid, np.ogrid],
         lambda x, n: (np.mgrid[0:x:5j, -1:1:0.3], np.ogrid[x:2:n * 1j, 0:3], np.mgrid[0:x:n * 1j]),
         1.5, 4, also=[(1.5, 1)]),
    Case([np.s_, np.index_exp], lambda a, k: (a[np.s_[k:, ::2]], a[np.index_exp[:k] + (0,)]), floats(5, 6), 2),
    Case(np.logspace, lambda x, n: (np.logspace(x, 2, n), np.logspace(0, x, n, False, 2.0, np.float32)), 0.5, 6,
         also=[(0.5, 1), (0.5, -1)]),
    Case(np.geomspace, lambda x, v, n: (np.geomspace(x, 100, n), np.geomspace(-x, -v, n, False, axis=1)),
         0.5, floats(5, low=0.1), 6, also=[(0.5, X, 1), (0.0, X, 3), (0.5, X, 0)]),
]  # fmt: skip
