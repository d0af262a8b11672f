"""What is compiled from SciPy's source, down to our replacements of its native code."""

import numpy as np
from lib.harness import Case, floats, ints
from scipy import interpolate, linalg, ndimage, signal, spatial, special, stats

from tanjit.core.special import PDTRIK, WITHOUT_DERIVATIVE

X, K, P = floats(6, 5), floats(3, 2), floats(6, low=0.1, high=0.9)
DERIVED = "nan resized strided empty complex"
"""Each would compile again, and what differs with it is in functions that have cases of their own."""
POINTS = floats(2, 7, low=-7, high=9)
SHAPED = {
    "hyp1f1": (2.5, 3.0), "pdtr pdtrc": (3.0,), "hyp2f1": (1.5, 2.0, 3.5),
    "ellipk ellipe dawsn expm1 log1p cbrt exp2 exp10 exprel": (),
    "sindg cosdg tandg erfi ellipkm1 loggamma cosm1": (),
}  # fmt: skip
VALUES_ONLY = tuple(getattr(special, op.name) for op in (*WITHOUT_DERIVATIVE, PDTRIK))
ORTHOGONAL = (special.eval_chebyt, special.eval_chebyu, special.eval_hermite, special.eval_hermitenorm,
              special.eval_laguerre)  # fmt: skip
IN_BOTH = "chdtr chdtrc chdtri poch owens_t boxcox boxcox1p inv_boxcox inv_boxcox1p stdtr stdtrit powm1 jve yve"
IN_THREE = tuple(
    getattr(special, name) for name in "betaincc betaincinv betainccinv fdtr fdtrc fdtri gdtr gdtrc".split()
)


def in_last(names, shapes):
    functions = tuple(getattr(special, name) for name in names.split())
    return Case(functions, lambda p: tuple([f(*shapes, p) for f in functions]), P, also=[(P * 4 - 2,)], without=DERIVED)


def in_both(functions):
    return Case(functions, lambda a, p: tuple([f(a, p) for f in functions]), 1 + P[::-1], P, without=DERIVED,
                also=[(P + 1, 0 * P), (P * 4 - 2, P * 4 - 2)])  # fmt: skip


def sampled(x, points):
    linear = [ndimage.map_coordinates(x, points, order=1, mode=mode, cval=2.0) for mode in ("grid-constant", "reflect")]
    return ndimage.zoom(x[0], 1.7), ndimage.rotate(x, 90, order=0), *linear


CASES = [
    *(in_last(names, shapes) for names, shapes in SHAPED.items()),
    in_both(tuple(getattr(special, name) for name in IN_BOTH.split())),
    Case([*IN_THREE, special.ndtri_exp], lambda a, b, p: ([f(a, b, p) for f in IN_THREE], special.ndtri_exp(-a)),
         3 * P[::-1], 1 + P, P, also=[(2.5, 3.0, P * 4 - 2)], without=DERIVED),
    Case([special.ellipkinc, special.ellipeinc],
         lambda p: (special.ellipkinc(p, 0.3), special.ellipeinc(p, 0.3)), P, without=DERIVED),
    Case(VALUES_ONLY, lambda p: tuple([f(*(p + 1, 2.0, 0.5)[: f.nin - 1], p) for f in VALUES_ONLY]), P,
         without=DERIVED, grad="refused"),
    Case([*ORTHOGONAL, special.eval_genlaguerre],
         lambda n, p: (special.eval_genlaguerre(n, 0.5, p), *[f(n, p) for f in ORTHOGONAL]), 4, P, without=DERIVED),
    Case(stats.logistic.cdf, lambda p, s: (stats.logistic.cdf(p, scale=s), stats.t.ppf(p, 4), stats.t(4, s).sf(p),
                                           stats.binom.cdf(3, 9, p)), P, 1.5, also=[(P * 4 - 2, -1.0)],
         without=DERIVED),
    Case([linalg.qr, linalg.lstsq], lambda a, b: (linalg.qr(a, mode="economic"), linalg.qr(a, mode="r"),
                                                  linalg.lstsq(a, b)), X, P, without=DERIVED, rtol=1e-9),
    Case([linalg.eig, linalg.eigvals], lambda a: (linalg.eig(a)[0], abs(linalg.eig(a)[1]), linalg.eigvals(a + a.T)),
         floats(3, 3), without=DERIVED, rtol=1e-9),
    Case([linalg.solve_sylvester, linalg.solve_continuous_lyapunov, linalg.logm],
         lambda a, q: (linalg.solve_sylvester(a, a[:2, :2], q[:, :2]), linalg.solve_lyapunov(a, q), linalg.logm(a),
                       linalg.sqrtm(a)),
         floats(5, 5), X[:5], grad=False, without=DERIVED, rtol=1e-9, also=[(floats(5, 5) + 5 * np.eye(5), X[:5])]),
    Case([linalg.solve_continuous_are, linalg.solve_discrete_are],
         lambda a, q: (linalg.solve_continuous_are(a, a, q, q), linalg.solve_discrete_are(a, a, q, q, balanced=False)),
         floats(5, 5), np.eye(5), grad=False, without=DERIVED, rtol=1e-8),
    Case([spatial.cKDTree, spatial.KDTree, spatial.cKDTree.query, spatial.KDTree.query],
         lambda a, b: (spatial.cKDTree(a).query(b[0]), spatial.KDTree(a % 1, boxsize=1).query(b, 5, 0, 1, 0.7)),
         floats(70, 5), floats(9, 5), without=DERIVED, grad=False),
    Case(ndimage.convolve, lambda x, k: (ndimage.convolve(x, k, mode="mirror"), ndimage.sobel(x, 0, mode="wrap")), X, K,
         also=[(ints(6, 5), ints(3, 2))], without=DERIVED),
    Case(ndimage.maximum_filter, lambda x: (ndimage.maximum_filter(x, 2), ndimage.uniform_filter1d(x, 4, origin=1),
                                            ndimage.minimum_filter(x, footprint=np.eye(2), mode="constant")), X,
         without=DERIVED),
    Case(ndimage.map_coordinates, sampled, X, POINTS, without=DERIVED),
    Case(ndimage.map_coordinates, lambda x, p: ndimage.map_coordinates(x, p, order=5), P, POINTS[:1] % 5, grad=False,
         without=DERIVED),
    Case([signal.convolve2d, signal.sosfilt],
         lambda x, k: (signal.convolve2d(x, k, "same", "symm"), signal.correlate2d(x, k, fillvalue=1.0),
                       signal.sosfilt(signal.butter(3, 0.3, output="sos"), x)), X, K, without=DERIVED),
    Case(interpolate.PchipInterpolator, lambda y, t: (interpolate.PchipInterpolator(np.arange(len(y)), y)(t, 1),
                                                      interpolate.interp1d(np.arange(len(y)), y, 2)(t)), P, 5 * P,
         without=DERIVED),
]  # fmt: skip
