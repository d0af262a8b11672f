import numpy as np
from lib.harness import Case, floats, ints

SCALARS = [np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
SCALARS += [np.float16, np.float32, np.float64, np.complex64, np.complex128]
MATRIX = floats(5, 6)


def filled(a, x):
    made, like = np.empty((2, len(a)), np.int16), np.empty_like(a, shape=3)
    made.fill(7)
    like.fill(x)
    raw = np.ndarray((len(a), 2), np.float32)
    raw[:] = 1
    return made, like, raw


CASES = [
    Case([np.empty, np.empty_like, np.ndarray, np.ndarray.fill], filled, floats(5), 1.5),
    Case([np.zeros, np.ones, np.full], lambda n, x: (np.zeros(n), np.ones((n, 2), int, "F"), np.full((2, n), x)),
         5, 1.5, also=[(0, 1.5), (-1, 1.5)], layout=True),
    Case([np.zeros_like, np.ones_like, np.full_like],
         lambda a, x: (np.zeros_like(a.T), np.ones_like(a, bool), np.full_like(a, x)), MATRIX, 1.5, layout=True),
    Case([np.array, np.asarray, np.asanyarray],
         lambda a, x: (np.array(a), np.asarray(a), np.asanyarray(a, complex), np.array([[x, 1], [2, x]], ndmin=3),
                       np.array([a, 2 * a]), np.array([row.sum() for row in a])), MATRIX, 1.5),
    Case([np.ascontiguousarray, np.asfortranarray, np.copy, np.ndarray.copy],
         lambda a: (np.ascontiguousarray(a), np.asfortranarray(a), np.copy(a.T), a.T.copy()), MATRIX, layout=True),
    Case([np.astype, np.ndarray.astype],
         lambda a: (np.astype(a, np.float32), a.astype(float, copy=False), a.astype(bool), a.astype(complex)), MATRIX),
    Case(SCALARS, lambda x: [kind(x) for kind in SCALARS], 2.75, also=[(3,), (300,), (ints(5),)]),
    Case([np.longlong, np.ulonglong], lambda x: (int(np.longlong(x)), int(np.ulonglong(x))), 2.75),
    Case(np.arange, lambda a, b, c: (np.arange(b), np.arange(a, b, c), np.arange(a, b, dtype=float)), 1, 9, 3,
         also=[(9, 1, -2), (1, 9, 0), (0.25, 2.1, 0.5)]),
    Case(np.linspace, lambda a, b, n: (np.linspace(a, b, n), np.linspace(a, 2, n + 1, False, True, axis=1)),
         floats(5), 3.0, 6, also=[(floats(5), 3.0, n) for n in (1, 0, -1)]),
    Case([np.fromiter, np.fromfunction],
         lambda v: (np.fromiter((x * x for x in v), float), np.fromfunction(lambda i, j: i * v[0] + j, (len(v), 2))),
         floats(5)),
    Case(np.apply_along_axis, lambda a: (np.apply_along_axis(np.sum, 0, a), np.apply_along_axis(np.cumsum, 0, a)),
         MATRIX),
    Case([np.eye, np.identity], lambda n, k: (np.eye(n, n + 1, k), np.identity(n, int)), 5, 1, also=[(0, -2), (-1, 0)]),
    Case(np.ones, lambda v, d: np.expand_dims(np.ones([len(v) + k for k in range(d)]), [k for k in range(2)]),
         floats(5), 2, also=[(floats(5), 0)], grad=False),
]  # fmt: skip
