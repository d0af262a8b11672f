import numpy as np
from lib.harness import Case, floats, ints
from scipy import integrate, linalg, signal, special, stats

X, B, A = floats(6, 5), floats(3), np.array([2.0, 0.5, -0.3, 0.1])
P, Q = floats(6, 5, low=0.1), floats(5, low=0.1)

CASES = [
    Case(signal.lfilter, lambda b, a, x: (signal.lfilter(b, a, x[0]), signal.lfilter(b, 1, x[1]),
                                          signal.lfilter(b, a, x, 0, x[:3])), B, A, X, without="empty"),
    Case([integrate.trapezoid, integrate.cumulative_trapezoid],
         lambda y, x: (integrate.trapezoid(y, x), integrate.cumulative_trapezoid(y, x),
                       integrate.cumulative_trapezoid(y, dx=0.3, axis=0, initial=0)), X, Q),
    Case(integrate.simpson, lambda y, x: (integrate.simpson(y, x=x), integrate.simpson(y, dx=0.3, axis=0)),
         X, np.cumsum(Q), also=[(floats(3, n), np.arange(n) ** 2 // 2 * 1.0) for n in (1, 2, 4)]),
    Case(special.huber, lambda d, r: (special.huber(d, r), special.huber(1, r[0, 0])), 0.7, X,
         also=[(-1.0, X), (0.7, ints(6, 5)), (0.7, X.astype(np.float32)), (0.7, X * 1j),
               (np.int8(2), ints(6, 5, dtype=np.int8))]),
    Case(special.eval_legendre, lambda n, x: (special.eval_legendre(n, x), special.eval_legendre(3, x[0, 0])), 5, X,
         also=[(n, X) for n in (0, 1, -3)]),
    Case(stats.entropy, lambda p, q: (stats.entropy(p), stats.entropy(p, q, 2, axis=1)), P, Q, without="empty"),
    Case(linalg.solve_banded, lambda ab, b: (linalg.solve_banded((2, 1), ab, b),
                                             linalg.solve_banded((1, 1), ab[1:], b[:, 0])), floats(4, 6), floats(6, 2),
         also=[(np.zeros((4, 6)), floats(6, 2))], without="resized", rtol=1e-9),
    Case(linalg.solveh_banded, lambda ab, b: (linalg.solveh_banded(ab + [[0], [0], [9]], b),
                                              linalg.solveh_banded(ab + [[9], [0], [0]], b[:, 0], lower=True)),
         floats(3, 6), floats(6, 2), also=[(floats(3, 6) - 9, floats(6, 2))], without="resized empty"),
]  # fmt: skip
