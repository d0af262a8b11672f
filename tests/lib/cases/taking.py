import numpy as np
from lib.harness import Case, bools, floats, ints

A, B, V = floats(5, 6), floats(5, 6, seed=1), floats(6)
PLACES, FAR = np.array([[4, -1, 0], [2, 2, -5]]), np.array([[40, -1, 0], [2, 2, -50]])


def put_in(a, b, places, v):
    np.put(a, places, v[:4])
    b.put(places * 20, v, mode="wrap")
    np.put(v, [1, 2, 3], v)


def masked(a, b, v):
    np.putmask(a, b > 0, v)
    np.place(b, b < 0, v)


def copied(a, b, v):
    np.copyto(a, v, where=b > 0)
    np.copyto(b[0], 2)


def flat_writes(a, b, v, k):
    a.flat[k] = v[0]
    a.flat[:: a.shape[1] + 1] += 1.0
    b.flat[[1, k, 1]] = v[:2]
    b.flat[:] = b[::-1]


def visited(a):
    total = np.float64(0)
    for i, j in np.ndindex(a.shape):
        total = total * 0.9 + a[i, j]
    for (i, j), x in np.ndenumerate(a):
        total += (i - 2 * j) * x
    for x in a.T.flat:
        total = total * 0.9 + x
    return total, list(np.ndindex(2, len(a)))


CASES = [
    Case([np.take, np.ndarray.take], lambda a, at: (np.take(a, at), a.take(at, 1), np.take(a, 1), np.take(a, -1, 0)),
         A, PLACES, also=[(A, FAR), (A, PLACES / 2)]),
    Case(np.take, lambda a, at: (np.take(a, at, 1, mode="wrap"), np.take(a, at, mode="clip")), A, FAR),
    Case(np.take_along_axis, lambda a, at: (np.take_along_axis(a, at, 1), np.take_along_axis(a, at[0], None)),
         A, ints(5, 2), also=[(A, ints(1, 2)), (A, ints(5, 2) + 6), (A, ints(7, 2)), (A, A)]),
    Case(np.put_along_axis, lambda a, at, v: np.put_along_axis(a, at, v, 0), A, ints(2, 6), V),
    Case([np.put, np.ndarray.put], put_in, A, B, PLACES, V, also=[(A, B, FAR, V)]),
    Case([np.putmask, np.place], masked, A, B, floats(4), also=[(A, floats(5, 7), V), (ints(5, 6), B, V)]),
    Case(np.copyto, copied, A, B, V, also=[(ints(5, 6), B, V), (A, B, floats(7))]),
    Case([np.compress, np.ndarray.compress, np.extract],
         lambda a, mask: (np.compress(mask, a), a.compress(mask, 1), np.extract(a > 0, a)), A, bools(6),
         also=[(A, np.ones(7, bool))]),
    Case([np.choose, np.ndarray.choose],
         lambda at, a, v: (np.choose(at, [a, v, 2]), at.choose(a), np.choose(at * 3, (a, v), mode="wrap"),
                           np.choose(1, a)), ints(5, 6, high=3), A, V, also=[(ints(5, 6), A, V)]),
    Case(np.select, lambda a, v: (np.select([a > 1, v < 0], [a, v], -1), np.select([a > 0], [1])), A, V,
         also=[(A.astype(np.float32), ints(6, dtype=np.int8))]),
    Case(np.select, lambda a: np.select([a], [a]), A, raises=TypeError),
    Case([np.nonzero, np.ndarray.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero],
         lambda a: (np.nonzero(a), a[0].nonzero(), np.flatnonzero(a), np.argwhere(a), np.argwhere(a.sum()),
                    np.count_nonzero(a), np.count_nonzero(a, 0)), ints(5, 6, high=2), also=[(A,)]),
    Case(np.unravel_index, lambda at, n: (np.unravel_index(at, (n, 2, 3)), np.unravel_index(5, (n, 4), "F")),
         ints(7, high=30), 5, also=[(ints(7, high=30), 2), (-ints(7), 5)]),
    Case(np.ravel_multi_index,
         lambda at, n: (np.ravel_multi_index(at, (n, 6)), np.ravel_multi_index((1, 2), (n, 6), order="F"),
                        np.ravel_multi_index((at[0] - 3, at[1] * 2), (n, 6), ("wrap", "clip"))),
         ints(2, 7), 5, also=[(ints(2, 7), 2)]),
    Case(".flat", lambda a, k: (a.flat[k], a.flat[k::4], a.T.flat[[0, k]], a.flat[a.ravel() > 0], np.sum(a.flat),
                                len(a.flat)), A, 7, also=[(A, -1), (A, 30)]),
    Case(".flat", flat_writes, A, B, V, 7, also=[(A, B, V, 30)]),
    Case([np.ndindex, np.ndenumerate], visited, A),
]  # fmt: skip
