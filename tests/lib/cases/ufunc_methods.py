import numpy as np
from lib.harness import Case, bools, floats, ints

A, V, PLACES = floats(5, 6), floats(6), np.array([0, 2, 2, -1, 0, 2])
REORDERABLE = (np.add, np.multiply, np.maximum, np.fmin, np.hypot, np.logaddexp, np.logical_and, np.logical_xor)


def scattered(a, b, places, v):
    np.add.at(a, (places, places[::-1]), v)
    np.subtract.at(a, places, 1)
    np.maximum.at(b[0], places, v)
    np.multiply.at(b, (slice(1, 3), places), v)
    np.negative.at(b, places)
    np.add.at(a, (0, 0), v[0])


def counted(counts, places, step):
    np.add.at(counts, places, step)


CASES = [
    *[Case(np.ufunc.reduce,
           lambda a, f=f: (f.reduce(a), f.reduce(a, None), f.reduce(a, 1, keepdims=True, initial=1)), A)
      for f in REORDERABLE],
    Case(np.ufunc.reduce, lambda a: (np.subtract.reduce(a), np.divide.reduce(a, 1), np.add.reduce([a, a]),
                                     np.multiply.reduce(a, where=a > 0), np.add.reduce(a[0, 0])), A),
    Case(np.ufunc.reduce, lambda a: (np.add.reduce(a), np.bitwise_and.reduce(a, 1), np.bitwise_or.reduce(a, None),
                                     np.multiply.reduce(a, dtype=np.int8)), ints(5, 6, dtype=np.uint8),
         also=[(bools(5, 6),), (A,)]),
    Case(np.ufunc.reduce, lambda a: np.subtract.reduce(a, None), A, raises=ValueError),
    Case(np.ufunc.reduce, lambda a: np.sin.reduce(a), A, raises=ValueError),
    Case(np.ufunc.accumulate, lambda a: (np.maximum.accumulate(a), np.subtract.accumulate(a, 1),
                                         np.add.accumulate(a[0]), np.logical_or.accumulate(a > 1, 1)), A,
         also=[(ints(5, 6, dtype=np.int8),)]),
    Case(np.ufunc.reduceat, lambda a, at: (np.add.reduceat(a, at), np.maximum.reduceat(a, at, 1),
                                           np.multiply.reduceat(a[0], at)), A, np.array([0, 3, 1, 1]),
         also=[(A, np.array([0, 3, 1, 5]))]),
    Case(np.ufunc.outer, lambda a, v: (np.subtract.outer(v, v), np.multiply.outer(a, v), np.less.outer(2, v)), A, V),
    Case(np.ufunc.at, scattered, A, floats(5, 6, seed=1), PLACES, V, also=[(A, A, PLACES + 4, V)]),
    Case(np.ufunc.at, counted, ints(5), PLACES, 1, also=[(ints(5), PLACES, 1.5), (bools(5), PLACES, True)]),
]  # fmt: skip
