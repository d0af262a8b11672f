import numpy as np
from lib.harness import Case, bools, complexes, floats, ints

A, B, V, SQUARE = floats(5, 6), floats(6, 7), floats(6), floats(6, 6)


def write_diagonal(a):
    np.einsum("ii->i", a)[:] = 1.0


CASES = [
    Case(np.einsum, lambda a, b, v: (np.einsum("ij,jk", a, b), np.einsum("ij, jk -> ki", a, b), np.einsum("j,j", v, v),
                                     np.einsum("ij,jk,j->", a, b, v), np.einsum("bA,j", a, v)),
         A, B, V, also=[(floats(5, 1), B, V), (floats(5, 7), B, V)]),
    Case(np.einsum, lambda a: (np.einsum("ii", a), np.einsum("ii->i", a), np.einsum("ji", a), np.einsum("ij->j", a),
                               np.einsum("ii,ij->j", a, a), np.einsum(",ij", 2, a)), SQUARE, also=[(A,)]),
    Case(np.einsum, write_diagonal, SQUARE),
    Case(np.einsum, lambda a, b: (np.einsum("...ij,...jk->...ik", a, b), np.einsum("i...j,...->...i", a, b[0, :, 0])),
         floats(2, 1, 6, 6), floats(5, 6, 7)),
    Case(np.einsum, lambda a, b: (np.einsum("bhqk,bhkd->bqhd", a, b),
                                  np.einsum("bhqk,chkd->qdbc", a, b, optimize=True)),
         floats(2, 3, 5, 6), floats(2, 3, 6, 7)),
    Case(np.einsum, lambda z, a, out: np.einsum(z, [..., 1], a, [1, 2], [2, ...], out=out), complexes(5, 6), B,
         complexes(7, 5)),
    Case(np.einsum, lambda i, m: (np.einsum("ij,kj", i, i), np.einsum("ij,kj", m, m),
                                  np.einsum("ij->", i, dtype=float)),
         ints(5, 6, high=100, dtype=np.int8), bools(5, 6)),
    *(Case(np.einsum, lambda a, text: np.einsum(text, a), A, text, raises=ValueError)
      for text in ("i", "ij->k", "ij->ii", "ij,j", "...j->j", "i.j")),
    Case(np.einsum, lambda a: np.einsum("ij->", a, dtype=int), A, raises=TypeError),
    Case(np.tensordot, lambda a, b: (np.tensordot(a, b), np.tensordot(a, b, ([2, 1], [1, 0])), np.tensordot(a, a, 3),
                                     np.tensordot(a[0, 0], b, (0, 1)), np.tensordot(a[0], b[0, 0], 0)),
         floats(7, 5, 6), floats(5, 6, 8), also=[(floats(7, 5, 6), floats(6, 6, 8))]),
    Case(np.inner, lambda a, v: (np.inner(a, a), np.inner(v, a), np.inner(v, v), np.inner(a, 2)), A, V,
         also=[(A, floats(7))]),
    Case(np.vecdot, lambda z, v: (np.vecdot(z, v), np.vecdot(z, z, axis=0, keepdims=True), np.vecdot(v, v)),
         complexes(5, 6), V, also=[(complexes(5, 6), floats(1))]),
    Case(np.kron, lambda a, v, i: (np.kron(a, i), np.kron(v, a), np.kron(v, v), np.kron(2, v)), A, V, ints(2, 3)),
    Case(np.cross, lambda a, v: (np.cross(a, v), np.cross(v, [1, 2, 3]), np.cross(a.T, a.T**2, axis=0)),
         floats(5, 3), floats(3), also=[(floats(5, 4), floats(3))]),
    Case(np.cross, lambda a, v: np.cross(a, v), floats(3), floats(3, seed=1), also=[(floats(2), floats(2, seed=1))]),
    Case(np.convolve, lambda a, v: (np.convolve(a, v), np.convolve(a, v, "same"), np.convolve(a, v, mode="valid"),
                                    np.convolve([0.5, 1], a, "same"), np.convolve(a, 2)),
         floats(9), V, also=[(V, floats(9)), (np.arange(9.0), np.array([np.inf, 1, 2, 3, 4, 5]))]),
    Case(np.convolve, lambda i, m: (np.convolve(i, m), np.convolve(m, m[m], "same")), ints(9), bools(6)),
    Case(np.correlate, lambda a, v: (np.correlate(a, v), np.correlate(a, v, "same"), np.correlate(a, v, "full")),
         complexes(6), complexes(9), also=[(complexes(9), complexes(6)), (complexes(6), complexes(6, seed=1))]),
]  # fmt: skip
