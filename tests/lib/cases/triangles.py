import numpy as np
from lib.harness import Case, floats, ints

A, V, CUBE = floats(5, 6), floats(6), floats(5, 3, 6)


def diagonals_filled(a, tall, cube, v):
    np.fill_diagonal(a, v[:2])
    np.fill_diagonal(tall, v, wrap=True)
    np.fill_diagonal(cube, 0)


CASES = [
    Case([np.diag, np.diagflat], lambda a, v, k: (np.diag(a), np.diag(v), np.diag(a, k), np.diag(v, k),
                                                  np.diagflat(a[:2], k)), A, V, 1, also=[(A, V, -2), (A, V, 9)]),
    Case(np.diag, lambda a: np.diag(a), CUBE, raises=ValueError),
    Case([np.diagonal, np.ndarray.diagonal, np.trace, np.ndarray.trace],
         lambda a, k: (np.diagonal(a), a.diagonal(k, 2, 0), np.trace(a[:, 0]), a.trace(k, 0, 2)), CUBE, 1,
         also=[(CUBE, -7), (ints(5, 3, 6, dtype=np.int8), 2)]),
    Case(np.fill_diagonal, diagonals_filled, A, floats(9, 2), floats(3, 3, 3), V,
         also=[(A, A, CUBE, V), (A, floats(9, 2), floats(3, 3, 3), floats(0))]),
    Case([np.tril, np.triu], lambda a, k: (np.tril(a), np.triu(a, k), np.tril(a[0, 0], k)), CUBE, 1, also=[(CUBE, -2)]),
    Case([np.tri, np.tril_indices, np.triu_indices, np.diag_indices],
         lambda n, k: (np.tri(n), np.tri(n, 3, k, int), np.tril_indices(n, k), np.triu_indices(n, k, 3),
                       np.diag_indices(n, 3)), 5, 1, also=[(0, 0), (6, -2), (-1, 0)]),
    Case([np.tril_indices_from, np.triu_indices_from, np.diag_indices_from],
         lambda a: (a[np.tril_indices_from(a)], np.triu_indices_from(a, 1), np.diag_indices_from(a)), floats(5, 5),
         also=[(A,)]),
    Case(np.vander, lambda v, n: (np.vander(v), np.vander(v, n, increasing=True)), V, 3,
         also=[(V, 0), (V, -1), (ints(6, dtype=np.int8), 9)]),
]  # fmt: skip
