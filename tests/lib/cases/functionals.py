import numpy as np
from lib.harness import Case, floats, ints
from numpy.lib.stride_tricks import sliding_window_view

X = floats(6, 5)

CASES = [
    Case(np.piecewise, lambda x: (np.piecewise(x, [x < 0, x > 1], [np.sin, lambda v: v * v, 2.5]),
                                  np.piecewise(x, [x < 0], [lambda v, k: k * v], 3)), X,
         also=[(ints(6, 5),), (np.float64(-1),)]),
    Case(sliding_window_view, lambda x, k: (sliding_window_view(x, (2, k)).copy(), sliding_window_view(x, k, 0).sum(-1),
                                            sliding_window_view(x, (2, 2), (1, 1))[::2] * 1), X, 3,
         also=[(X, k) for k in (-1, 0, 5, 6)]),
]  # fmt: skip
