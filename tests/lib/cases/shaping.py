import numpy as np
from lib.harness import Case, complexes, floats, ints

import tanjit as tj

MATRIX, CUBE = floats(5, 6), floats(3, 5, 6)


def written_through_broadcast(a, v):
    np.broadcast_arrays(a, v)[1][0] = 1.0


CASES = [
    Case([".shape", ".ndim", ".size", ".dtype", ".itemsize", ".nbytes", np.shape, np.ndim, np.size],
         lambda a: (a.shape, a.ndim, a.size, a.dtype, a.itemsize, a.nbytes, np.shape(a), np.ndim(a), np.size(a, 1)),
         MATRIX),
    Case([".real", ".imag", np.real, np.imag, np.ndarray.conj, np.ndarray.conjugate],
         lambda z: (z.real, z.imag, np.real(z), np.imag(z), z.conj(), z.conjugate()), complexes(6),
         also=[(floats(6),)]),
    Case(np.ndarray.item, lambda a: (a[:1].item(), a[0].item()), floats(5), also=[(ints(5),)]),
    Case([".T", ".mT", np.transpose, np.ndarray.transpose, np.swapaxes, np.ndarray.swapaxes, np.matrix_transpose],
         lambda a: (a.T, a.mT, np.transpose(a, (1, 0, 2)), a.transpose(2, 0, 1), np.swapaxes(a, 0, -1),
                    a.swapaxes(1, 2), np.matrix_transpose(a)), CUBE, layout=True),
    Case(".mT", lambda a: a.mT, floats(5), raises=ValueError),
    Case([np.reshape, np.ndarray.reshape], lambda a, n: (np.reshape(a, (n, -1)), a.reshape(-1, 1), a.T.reshape(-1),
                                                         a.reshape(-1, n, order="F")), MATRIX, 3, also=[(MATRIX, 7)]),
    Case([np.ravel, np.ndarray.ravel, np.ndarray.flatten], lambda a: (np.ravel(a), a.ravel("F"), a.flatten()), MATRIX),
    Case([np.expand_dims, np.squeeze, np.ndarray.squeeze],
         lambda a: (np.expand_dims(a, (0, -1)), np.squeeze(a), a.squeeze(1)), floats(5, 1, 6)),
    Case(np.broadcast_to, lambda a, n: np.broadcast_to(a, (2, 5, n)), floats(5, 1), 3),
    Case([np.flip, np.flipud, np.fliplr], lambda a: (np.flip(a), np.flip(a, (0, -1)), np.flipud(a), np.fliplr(a)), CUBE,
         also=[(floats(5),)]),
    Case(np.rot90, lambda a, k: (np.rot90(a, k), np.rot90(a, k, (2, 1))), CUBE, 1, also=[(CUBE, 2), (CUBE, -1)]),
    Case([np.moveaxis, np.rollaxis],
         lambda a: (np.moveaxis(a, 0, -1), np.moveaxis(a, [0, 1], [-1, 0]), np.rollaxis(a, 2), np.rollaxis(a, 0, 3),
                    np.rollaxis(a, 0, -1)), CUBE),
    Case([np.atleast_1d, np.atleast_2d, np.atleast_3d],
         lambda x, v, a: (np.atleast_1d(x), np.atleast_2d(x, v, a), np.atleast_3d(x, v, a)), 1.5, floats(5), MATRIX),
    Case(np.broadcast_arrays, lambda a, v: (np.broadcast_arrays(a, a)[1], [+x for x in np.broadcast_arrays(a, v, 2)]),
         MATRIX, floats(6), also=[(MATRIX, floats(7))]),
    Case(np.broadcast_arrays, written_through_broadcast, MATRIX, floats(6), raises=tj.CompileError),
    Case(np.broadcast_shapes, lambda m, n: np.broadcast_shapes((m, 1), (2, 1, n), 6), 5, 6, also=[(5, 1), (5, 7)]),
]  # fmt: skip
if hasattr(np, "unstack"):
    CASES.append(Case(np.unstack, lambda a: (np.unstack(a), np.unstack(a[0], axis=1)), floats(3, 5, 2)))
