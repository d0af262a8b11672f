import numpy as np
from lib.harness import Case, floats, ints
from scipy import integrate, interpolate, ndimage, signal, stats
from scipy.spatial import distance

import tanjit as tj

X, KNOTS = floats(6, 5), np.cumsum(floats(6, low=0.2))


def oscillator(span, y0, mu):
    found = integrate.solve_ivp(lambda t, y, mu: [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0] + t], span, y0, args=(mu,))
    return found.t, found.y, found.nfev, found.status, found["success"], found.message


def sampled(times, y0):
    found = integrate.solve_ivp(lambda t, y: y * y, (0, 2), y0, "RK23", times, rtol=1e-4, max_step=0.3)
    return found.t, found.y, found.success


def in_columns(y0):
    found = integrate.solve_ivp(lambda t, y: -y[::-1, :], (0, 1), y0, events=None, vectorized=True, first_step=0.01)
    return found.y, found.nfev


def decay(y0, times):
    return integrate.odeint(lambda y, t, k: -k * y * t, y0, times, (2.0,), rtol=1e-12, atol=1e-13)


def splines(x, y, at):
    free, held = interpolate.CubicSpline(x, y), interpolate.CubicSpline(x, y[:, 0], 0, ("natural", "clamped"), False)
    return free(at), free(at[0], 1), held(at, nu=2), held.c


CASES = [
    Case(integrate.solve_ivp, oscillator, (0.0, 4.0), floats(2), 3.0, without="empty", rtol=1e-8, grad=False,
         also=[((1.0, -0.5), floats(2), 0.5), ((0.0, 1.0), np.zeros(2), 0.0)]),
    Case(integrate.solve_ivp, sampled, np.array([0.1, 0.15, 1.9]), np.array([-1.0, 0.3]), without="empty nan",
         rtol=1e-8, grad=False, also=[(np.array(t), np.array([1.0, 0.3])) for t in ([0, 0.5, 2], [0.0, 1, 3])]),
    Case(integrate.solve_ivp, in_columns, floats(2), without="empty nan strided", rtol=1e-8, grad=False),
    Case(integrate.odeint, decay, floats(2), np.array([0.0, 0.5, 0.5, 2.0]), without="empty nan strided",
         rtol=1e-9, grad=False, also=[(floats(2), np.array(t)) for t in ([1, 0, -0.5, -0.6], [1, 2, 0, 3.0])]),
    Case(interpolate.CubicSpline, splines, KNOTS, X, floats(7, low=-1, high=9), also=[(KNOTS, X, KNOTS)], rtol=1e-9),
    Case([distance.cdist, distance.pdist, distance.squareform],
         lambda a, b: (distance.cdist(a, b), distance.squareform(distance.pdist(a, "cityblock")),
                       distance.squareform(distance.cdist(a, a, "sqeuclidean"))), X, floats(7, 5),
         also=[(floats(1, 5), floats(7, 5))]),
    Case([stats.zscore, stats.skew, stats.kurtosis],
         lambda x, bias: (stats.zscore(x, ddof=1), stats.skew(x, 1, bias), stats.kurtosis(x, None, bias=bias)),
         X, False, also=[(X, True), (np.ones((6, 5)), True), (ints(6, 5), False)]),
    Case([ndimage.gaussian_filter, ndimage.gaussian_filter1d, ndimage.laplace],
         lambda x, s: (ndimage.gaussian_filter(x, (s, 0)), ndimage.gaussian_filter1d(x, s, mode="mirror"),
                       ndimage.laplace(x[0], mode="constant", cval=s)), X, 0.7, also=[(X, 4.0)]),
    Case(ndimage.gaussian_filter, lambda x: ndimage.gaussian_filter(x, 1), ints(5), raises=tj.CompileError),
    Case(signal.filtfilt, lambda b, a, x: signal.filtfilt(b, a, x), floats(2), np.array([2.0, 0.5, -0.3]), floats(12),
         also=[(floats(2), floats(3), floats(9))], without="nan"),
    Case([signal.hilbert, signal.detrend],
         lambda x: (signal.hilbert(x, axis=0), signal.detrend(x, 0), signal.detrend(x, type="constant")), X),
]  # fmt: skip
