import numpy as np
from lib.harness import Case, floats
from scipy import optimize


def kepler(x, e, mean):
    return x - e * np.sin(x) - mean


def derivative(x, e, mean):
    return 1 - e * np.cos(x)


def bend(x, e, mean):
    return e * np.sin(x)


def reported(report):
    return report.root, report.iterations, report.function_calls, report.converged, report.flag, report.method


def bracketed(e, mean, top):
    root, report = optimize.brentq(kepler, 0, top, args=(e, mean), full_output=True)
    captured = optimize.brenth(lambda x: kepler(x, e, mean), 0, top)
    return root, reported(report), captured, optimize.bisect(kepler, 0, top, (e, mean), xtol=1e-14)


def opened(e, mean, steps):
    secant = optimize.newton(kepler, 1.0, args=(e, mean), maxiter=steps)
    root, report = optimize.newton(kepler, 1, derivative, (e, mean), fprime2=bend, full_output=True)
    return secant, root, reported(report)


def elementwise(e, means):
    tangents = optimize.newton(kepler, means, derivative, (e, means))
    return tangents, optimize.newton(kepler, means, args=(e, means), tol=1e-11)


def chosen(e, mean):
    within = optimize.root_scalar(kepler, (e, mean), bracket=[0, 4])
    return reported(within), reported(optimize.root_scalar(kepler, (e, mean), x0=1.0, fprime=derivative))


def coupled(b):
    return optimize.fsolve(lambda x, c: x**3 + 3 * x + np.cos(x[::-1]) - c, b / 3, b, xtol=1e-12)


CASES = [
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
