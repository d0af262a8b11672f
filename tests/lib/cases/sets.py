import numpy as np
from lib.harness import Case, floats, ints

X, Y = ints(9, high=8), ints(7, high=8, seed=1)
NANS = np.array([1.0, np.nan, 0.0, np.nan, 1.0, -0.0])

CASES = [
    Case(np.unique, lambda a: (np.unique(a), np.unique(a, True, True, True), np.unique(a, equal_nan=False)),
         floats(5, 6), also=[(floats(5, 6).round(),), (np.tile(NANS, (5, 1)),)]),
    Case(np.unique, lambda a, flag: (np.unique(a, True, True, flag, axis=0), np.unique(a, axis=-1)), ints(9, 2, high=2),
         True),
    Case(np.isin, lambda a, b: (np.isin(a, b), np.isin(a, [1, 2.5], invert=True), np.isin(3, b), np.isin(b, a)),
         ints(5, 6, high=9), Y, also=[(np.tile(NANS, (5, 1)), NANS)]),
    Case([np.union1d, np.setdiff1d], lambda a, b: (np.union1d(a, b), np.setdiff1d(a, b), np.setdiff1d(a, [1], True)),
         X, Y),
    Case([np.intersect1d, np.setxor1d], lambda a, b: (np.intersect1d(a, b, return_indices=True), np.setxor1d(a, b)), X,
         Y, also=[(NANS, NANS[:5] * 2)]),
]  # fmt: skip
