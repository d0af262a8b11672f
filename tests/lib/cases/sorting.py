import numpy as np
from lib.harness import Case, bools, complexes, floats, ints

NAN, INF = np.nan, np.inf
SPECIAL = np.array([NAN, 0.0, -0.0, INF, -INF, NAN, 0.0, 1.0, -0.0])
SPECIAL_COMPLEX = np.array([complex(x, y) for x in (NAN, 1, 0) for y in (2, NAN, -1)])


def in_place(a, b):
    a.sort()
    b[:, 1:].sort(axis=0, kind="mergesort")


def partitions(a, k):
    """What NumPy guarantees: the element at `k`, and which lie on each side."""
    p, b = np.partition(a, k), a.copy()
    b.partition([1, k])
    return p[k], np.sort(p[:k]), b[1], b[k], a[np.argpartition(a, k)[k]], np.sort(a[a.argpartition(k)[k:]])


CASES = [
    Case([np.argsort, np.ndarray.argsort], lambda a: (np.argsort(a, kind="stable"), a.argsort(stable=True)), floats(9),
         also=[(SPECIAL,), *((floats(n).round(1),) for n in (1, 2, 7, 8, 16, 17, 1025))], grad=False),
    Case(np.argsort, lambda a, m: (np.argsort(a, 0, "stable"), np.argsort(a, None, "stable"), m.argsort(1, "stable")),
         ints(5, 6, dtype=np.uint8), bools(2, 7, 5)),
    Case(np.sort, lambda a: (np.sort(a), np.sort(a, axis=0), np.sort(a.T, axis=1), np.sort(a, None)), floats(5, 2, 6),
         layout=True),
    Case(np.sort, lambda z: (np.sort(z), np.argsort(z, stable=True)), complexes(9), also=[(SPECIAL_COMPLEX,)]),
    Case(np.sort, lambda x, y: (np.sort([x, y, 0.5]), np.argsort(x)), 1.0, -1.0),
    Case(np.sort, lambda a: np.sort(a, kind="bubble"), floats(5), raises=ValueError),
    Case(np.sort, lambda a: np.sort(a, axis=1), floats(5), raises=np.exceptions.AxisError),
    Case(np.ndarray.sort, in_place, floats(7), floats(5, 6)),
    Case([np.partition, np.argpartition, np.ndarray.partition, np.ndarray.argpartition], partitions, floats(9), 4,
         also=[(floats(9), -2), (floats(9), 9)]),
    Case(np.lexsort, lambda a, b, table: (np.lexsort((a, b)), np.lexsort(table), np.lexsort(table, axis=0)),
         floats(9), ints(9, high=3), ints(5, 6, 9, high=2), also=[(floats(8), ints(9), ints(5, 6, 9))], grad=False),
    Case([np.searchsorted, np.ndarray.searchsorted],
         lambda a, v: (np.searchsorted(np.sort(a), v), np.sort(a).searchsorted(v, "right"), np.searchsorted([1, 2], 2)),
         floats(9), floats(5, 6), also=[(SPECIAL, np.tile(SPECIAL, (5, 1)))], grad=False),
    Case(np.searchsorted, lambda a, x: np.searchsorted(a, x, side="right", sorter=np.argsort(a)), ints(9), 2.5,
         grad=False),
    Case(np.searchsorted, lambda a, s: np.searchsorted(a, 1.0, sorter=s), floats(5), np.full(5, 7), raises=ValueError),
]  # fmt: skip
