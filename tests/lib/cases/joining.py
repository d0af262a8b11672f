import numpy as np
from lib.harness import Case, bools, floats, ints

import tanjit as tj

A, B, V = floats(5, 6), floats(5, 6, seed=1), floats(6)


def grown(x, n):
    ragged, even = [], []
    for k in range(n):
        ragged.append(x[:k] * k)
        even.append(x * k)
    return np.concatenate(ragged), np.hstack(ragged), np.stack(even, 1), np.vstack(even), np.column_stack(even)


def ragged_stack(x, n):
    return np.stack([x[:k] for k in range(n)])


CASES = [
    Case(np.concatenate, lambda a, b: (np.concatenate((a, b)), np.concatenate([a, b, a], -1),
                                       np.concatenate((a, b, 1), None), np.concatenate(a)), A, B,
         also=[(A, floats(7, 6)), (ints(5, 6), B.astype(np.float32)), (A, V)]),
    Case(np.concatenate, lambda a, b: np.concatenate((a.T, b.T), 1), A, B, layout=True),
    Case(np.concatenate, lambda a, out: (np.concatenate((a, a), dtype=np.float32), np.concatenate((a, a[:1]), out=out)),
         V, floats(7), also=[(V, ints(7))]),
    Case([np.concatenate, np.stack], grown, V, 4, also=[(V, 0), (V, 9)]),
    Case(np.stack, ragged_stack, V, 1, also=[(V, 3)]),
    Case(np.stack, lambda a, b: (np.stack((a, b)), np.stack([a, b], -1), np.stack([a.sum(), 1])), A, B,
         also=[(A, floats(5, 7)), (A, V)]),
    Case([np.vstack, np.hstack, np.dstack, np.column_stack],
         lambda a, v: (np.vstack((a, v)), np.hstack((a, a)), np.hstack([v, 1.0]), np.dstack((a, a)), np.dstack([v, v]),
                       np.column_stack((v, a.T))), A, V),
    Case(np.block, lambda a, v: (np.block([[a, a], [v, v]]), np.block([v, 1]), np.block([[[v]], [[v]]])), A, V),
    Case(np.block, lambda a: np.block([[a], a]), A, raises=ValueError),
    Case(np.block, lambda a: np.block([(a, a)]), A, raises=TypeError),
    Case(np.append, lambda a, v: (np.append(a, v), np.append(v, 1), np.append(a, [v], 0)), A, V,
         also=[(A, V.astype(np.float32))]),
    Case([np.split, np.array_split], lambda a, n: (np.split(a, n, 1), np.array_split(a, n), np.split(a, [1, n, -1])),
         A, 3, also=[(A, 4), (A, 0), (floats(5, 40), 20)]),
    Case(np.split, lambda v: [part.sum() for part in np.split(v, np.flatnonzero(v > 0))], floats(9)),
    Case(np.array_split, lambda v, cuts: np.array_split(v, cuts), floats(9), np.array([2, 1, 7, 20])),
    Case([np.hsplit, np.vsplit, np.dsplit],
         lambda a: (np.hsplit(a, [2]), np.vsplit(a, 2), np.dsplit(a, 3), np.hsplit(a[0, 0], 2)), floats(2, 5, 6)),
    Case(np.ndarray.tolist, lambda a: (a.tolist(), a[0].tolist(), a[0, 0].tolist()), floats(2, 6),
         also=[(ints(2, 3),)]),
    Case(np.delete, lambda a, k: (np.delete(a, k), np.delete(a, k, 1), np.delete(a, [0, k, k], 0),
                                  np.delete(a, slice(k, None, 2), 1)), A, 2, also=[(A, -1), (A, 5), (A, 30)]),
    Case(np.delete, lambda v, mask: np.delete(v, mask), V, bools(6), also=[(V, bools(7))]),
    Case(np.insert, lambda a, v, k: (np.insert(v, k, 1), np.insert(v, k, v), np.insert(a, k, v, 0),
                                     np.insert(a, k, a[:, 0], 1), np.insert(a, [k], a[:, :2], 1)), A, V, 2,
         also=[(A, V, 5), (A, V, -1), (A, V, 6)]),
    Case(np.insert, lambda v, at: (np.insert(v, at, v[: len(at)]), np.insert(v, slice(0, 4, 2), 7)),
         floats(9), np.array([3, 0, 3, -1, 9]), also=[(floats(9), np.array([3, 0, 3, -1, 10]))]),
    Case(np.trim_zeros, lambda v: (np.trim_zeros(v), np.trim_zeros(v, "f"), np.trim_zeros(v, "b")),
         np.array([0, 0, 1, 0, 2, 0]), also=[(np.zeros(6, int),)]),
    Case([np.r_, np.c_], lambda v, n: (np.r_[0.0, v, n], np.r_[1:n, 0:1:3j], np.c_[v, v], np.c_[v[:, None], v]), V, 4,
         also=[(V.astype(np.float32), 4)]),
    Case(np.r_, lambda v: np.r_["0,2", v, v], V, raises=tj.CompileError),
]  # fmt: skip
