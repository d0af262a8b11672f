import numpy as np
from lib.harness import Case, floats, ints
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

P, Q, X = floats(5), floats(3), floats(2, 6)


def series(value):
    return Case(value, lambda x, c, t: (value(x, c), value(t, [1, 2]), value(x[0], x[:, :3]), value(t, c[:1])), X, P,
                0.3, without="empty")  # fmt: skip


CASES = [
    Case(np.polyval, lambda p, x: (np.polyval(p, x), np.polyval(p, 0.5), np.polyval([1, 2, 3], x)), P, X,
         also=[(P, ints(2, 6)), (ints(5), ints(2, 6))]),
    Case([np.polyder, np.polyint], lambda p, k: (np.polyder(p), np.polyder(p, 2), np.polyder(p, 0), np.polyint(p),
                                                 np.polyint(p, 2, k), np.polyint(p, 2, 1.5)), P, Q,
         also=[(ints(5), Q)]),
    Case([np.polyadd, np.polysub, np.polymul], lambda p, q: (np.polyadd(p, q), np.polysub(q, p), np.polymul(p, q),
                                                             np.polyadd(1, q)), P, Q,
         also=[(np.array([0.0, 0, 1, 0, 2]), 0 * Q)]),
    Case(np.roots, lambda p: np.sort(abs(np.roots(p))), P, also=[(np.array([0, 1, -3, 2, 0]),)], rtol=1e-9),
    *map(series, (polynomial.polyval, chebyshev.chebval, legendre.legval, laguerre.lagval, hermite.hermval,
                  hermite_e.hermeval)),
    Case(np.sinc, lambda x, t: (np.sinc(x), np.sinc(x / 500), np.sinc(t), np.sinc([0, 1])), X, 0.0,
         also=[(X.astype(np.float32), 0.5)]),
    Case([np.bartlett, np.hanning, np.hamming, np.blackman],
         lambda n: (np.bartlett(n), np.hanning(n), np.hamming(n), np.blackman(n)), 8,
         also=[(n,) for n in (9, 1, 0, -3)]),
]  # fmt: skip
