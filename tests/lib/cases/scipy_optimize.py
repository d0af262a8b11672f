import numpy as np
from lib.harness import Case, floats
from scipy import integrate, optimize


def kepler(x, e, mean):
    return x - e * np.sin(x) - mean


def derivative(x, e, mean):
    return 1 - e * np.cos(x)


def second_derivative(x, e, mean):
    return e * np.sin(x)


def reported(report):
    return report.root, report.iterations, report.function_calls, report.converged, report.flag, report.method


def bracketed(e, mean, top):
    root, report = optimize.brentq(kepler, 0, top, args=(e, mean), full_output=True)
    captured = optimize.brenth(lambda x: kepler(x, e, mean), 0, top)
    return root, reported(report), captured, optimize.bisect(kepler, 0, top, (e, mean), xtol=1e-14)


def opened(e, mean, steps):
    secant = optimize.newton(kepler, 1.0, args=(e, mean), maxiter=steps)
    root, report = optimize.newton(kepler, 1, derivative, (e, mean), fprime2=second_derivative, full_output=True)
    return secant, root, reported(report)


def elementwise(e, means):
    tangents = optimize.newton(kepler, means, derivative, (e, means))
    return tangents, optimize.newton(kepler, means, args=(e, means), tol=1e-11)


def chosen(e, mean):
    within = optimize.root_scalar(kepler, (e, mean), bracket=[0, 4])
    return reported(within), reported(optimize.root_scalar(kepler, (e, mean), x0=1.0, fprime=derivative))


def coupled(b):
    return optimize.fsolve(lambda x, c: x**3 + 3 * x + np.cos(x[::-1]) - c, b / 3, b, xtol=1e-12)


def fitted(c):
    t = np.arange(5.0)
    y, design = np.cos(t) + c, np.stack([t, np.ones(5)], 1)
    minima = optimize.minimize(lambda x: np.sum((x - c) ** 2), [0, 0], method="Nelder-Mead").x
    minima += optimize.minimize_scalar(lambda x: (x - c) ** 2).x + optimize.root(lambda x: x**3 - c, [1, 1]).x
    squares = (
        optimize.least_squares(lambda p: design @ p - y, [0, 0]).x,
        optimize.leastsq(lambda p: design @ p - y, [0, 0])[0],
    )
    curve = optimize.curve_fit(lambda t, a, b: a * t + b, t, y)
    return minima, squares, curve, optimize.nnls(design, y), optimize.lsq_linear(design, y, (0, 1)).x


def integrated(c):
    plain, vector = integrate.quad(np.exp, 0, c)[0], integrate.quad_vec(lambda x: np.array([x, c]), 0, 1)[0]
    triple = integrate.tplquad(lambda z, y, x: x * y + z, 0, c, 0, lambda x: x, 0, lambda x, y: x + y)[0]
    return plain, vector, triple, integrate.dblquad(lambda y, x: x * y, 0, c, 0, 1)[0]


CASES = [
    Case([optimize.minimize, optimize.minimize_scalar, optimize.root, optimize.least_squares, optimize.leastsq,
          optimize.curve_fit, optimize.nnls, optimize.lsq_linear], fitted, 1.5, grad=False, rtol=1e-6),
    Case([integrate.quad, integrate.quad_vec, integrate.dblquad, integrate.tplquad, integrate.nquad], integrated, 1.5,
         grad=False),
    Case([optimize.brentq, optimize.brenth, optimize.bisect], bracketed, 0.6, 1.3, 4.0,
         also=[(0.6, 1.3, 1.0), (0.6, np.nan, 4.0), (0.99, 0.01, 3.0)]),
    Case(optimize.newton, opened, 0.6, 1.3, 50, also=[(0.6, 1.3, 2), (0.6, 1.3, 0)]),
    Case(optimize.newton, elementwise, 0.3, floats(6, low=0.5), without="empty"),
    Case(optimize.root_scalar, chosen, 0.6, 1.3),
    Case(optimize.fsolve, coupled, floats(3), without="nan empty strided complex", rtol=1e-9),
    Case(optimize.fixed_point,
         lambda b: optimize.fixed_point(lambda x: 0.3 * np.cos(x[::-1]) + b, b, xtol=1e-14, method="iteration"),
         floats(5)),
]  # fmt: skip
