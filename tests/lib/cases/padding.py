import numpy as np
from lib.harness import Case, floats, ints

import tanjit as tj

A, V = floats(5, 6), floats(6)


def padded(mode, **options):
    """With margins that are narrow, absent, and wider than the array."""
    others = [(A, 0, 0), (A, 13, 9), (floats(1, 2), 4, 3), (A, -1, 1), (ints(5, 6, high=50), 2, 3)]
    return Case(np.pad, lambda a, m, n: np.pad(a, ((m, 1), (2, n)), mode, **options), A, 2, 3, also=others)


CASES = [
    Case(np.tile, lambda a, n: (np.tile(a, n), np.tile(a, (2, 1, n)), np.tile(a[0], (n, 2))), A, 2,
         also=[(A, 0), (A, -1)]),
    Case([np.repeat, np.ndarray.repeat], lambda a, n: (np.repeat(a, n), a.repeat(n, 0), np.repeat(1.5, n)), A, 2,
         also=[(A, 0), (A, -1)]),
    Case(np.repeat, lambda a, counts: np.repeat(a, counts, 1), A, ints(6),
         also=[(A, np.array([2])), (A, ints(7)), (A, ints(6) - 5), (A, V)]),
    Case(np.resize, lambda v, n: np.resize(v, (n, 4)), V, 5, also=[(V, 1), (V, -1)]),
    Case(np.roll, lambda a, k: (np.roll(a, k), np.roll(a, k, 1), np.roll(a, (k, -1), (0, 1)), np.roll(a, 1, (0, 0))),
         A, 2, also=[(A, -17), (A, 0), (floats(1, 2), 3)]),
    Case(np.pad, lambda a, n, x: (np.pad(a, n), np.pad(a, (1, n), constant_values=x), np.pad(a.T, [[1], [n]]),
                                  np.pad(a, 1, constant_values=((1, 2), (x, 4)))), A, 2, 0.5,
         also=[(ints(5, 6), 2, 2.5), (ints(5, 6), 2, np.nan), (A, 1.5, 0.5)], layout=True),
    *[padded(mode) for mode in ("edge", "wrap", "reflect", "symmetric", "maximum", "mean")],
    padded("linear_ramp", end_values=(1, -2)),
    padded("minimum", stat_length=2),
    Case(np.pad, lambda v, n: (np.pad(v, 2, "maximum", stat_length=1.6), np.pad(v, 2, "mean", stat_length=(n, 1))),
         V, 2.4, also=[(V, 2.5), (V, 3.5), (V, 40.0), (V, -1.0)]),
    Case(np.pad, lambda a: (np.pad(a, 2, "reflect", reflect_type="odd"), np.pad(a, 2, "symmetric", reflect_type="odd"),
                            np.pad(a, 1, "empty")[1:-1, 1:-1], np.pad(a, np.array([1, 2]), "edge")), A),
    Case(np.pad, lambda v: np.pad(v, 9, "reflect", reflect_type="odd"), V, raises=tj.CompileError),
    Case(np.pad, lambda v: np.pad(v, 1, "edge", constant_values=1), V, raises=ValueError),
    Case(np.pad, lambda v: np.pad(v, 1, constant_values=np.nan), ints(6), raises=ValueError),
    Case(np.pad, lambda v: np.pad(v, (1, 2, 3)), V, raises=ValueError),
]  # fmt: skip
