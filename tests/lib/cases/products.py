import numpy as np
from lib.harness import Case, bools, complexes, floats, ints

CASES = [
    Case([np.dot, np.ndarray.dot], lambda a, b, v: (np.dot(a, b), a.dot(v), np.dot(v, v), np.dot(2.0, v)),
         floats(5, 6), floats(6, 7), floats(6), also=[(floats(5, 6), floats(7, 7), floats(6))]),
    Case(np.dot, lambda a, b: np.dot(a, b), floats(2, 5, 6), floats(3, 6, 2)),
    Case(np.matmul, lambda a, b, v: (np.matmul(a, b), a @ v, b.T @ v), floats(2, 5, 6), floats(6, 7), floats(6)),
    Case(np.matmul, lambda a, m: (np.matmul(a, a.T), m @ m.T), ints(5, 6), bools(5, 6)),
    Case([np.outer, np.vdot], lambda z, w: (np.outer(z, w), np.vdot(z, w)), complexes(5), complexes(5, seed=1)),
]  # fmt: skip
