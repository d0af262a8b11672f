"""Fit the Lotka-Volterra equations to the lynx and hare pelts of 1900 to 1920.

The model is plain NumPy with a Runge-Kutta loop. `tj.value_and_grad` compiles it, with its gradient, for SciPy.

The counts are the Hudson's Bay Company's. The rates shown for comparison are from Bob Carpenter's Stan case study
of the same counts (2018).

    python examples/lynx_hare.py [plot.png]
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize

import tanjit as tj

Array = NDArray[np.float64]

# Pelts, in thousands.
YEARS = np.arange(1900, 1921)
# fmt: off
HARES = [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
         40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
LYNX = [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
        8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6]
# fmt: on
PELTS = np.column_stack([HARES, LYNX])

RATE_NAMES = ("hare births", "hares eaten, per lynx", "lynx deaths", "lynx births, per hare")
CARPENTER_RATES = (0.55, 0.028, 0.80, 0.024)
GUESS = np.log([0.5, 0.02, 0.5, 0.02, HARES[0], LYNX[0]])
STEPS_PER_YEAR = 20


def lotka_volterra(populations: Array, rates: Array) -> Array:
    hares, lynx = populations
    alpha, beta, gamma, delta = rates
    return np.array([(alpha - beta * lynx) * hares, (delta * hares - gamma) * lynx])


def simulate(rates: Array, start: Array, years: int) -> Array:
    """Both populations at every step of the classical Runge-Kutta method."""
    dt = 1 / STEPS_PER_YEAR
    path = np.empty((years * STEPS_PER_YEAR + 1, 2))
    path[0] = start
    for i in range(len(path) - 1):
        y = path[i]
        k1 = lotka_volterra(y, rates)
        k2 = lotka_volterra(y + dt / 2 * k1, rates)
        k3 = lotka_volterra(y + dt / 2 * k2, rates)
        k4 = lotka_volterra(y + dt * k3, rates)
        path[i + 1] = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


def loss(log_parameters: Array, pelts: Array) -> float:
    """The squared error of the log counts. Fitting logs keeps the rates and populations positive."""
    parameters = np.exp(log_parameters)
    path = simulate(parameters[:4], parameters[4:6], len(pelts) - 1)
    return np.sum((np.log(path[::STEPS_PER_YEAR]) - np.log(pelts)) ** 2)


def fit(objective: Callable[..., Any], *, gives_gradient: bool) -> tuple[OptimizeResult, float]:
    """The best fit and the seconds that it took. Given no gradient, SciPy takes finite differences."""
    start = time.perf_counter()
    result = minimize(objective, GUESS, args=(PELTS,), jac=gives_gradient, method="L-BFGS-B")
    if not result.success:
        raise RuntimeError(f"the fit did not converge: {result.message}")
    return result, time.perf_counter() - start


def plot(parameters: Array, filename: str) -> None:
    path = simulate(parameters[:4], parameters[4:6], len(YEARS) - 1)
    times = np.linspace(YEARS[0], YEARS[-1], len(path))
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for column, (animal, color, marker) in enumerate([("Hares", "tab:blue", "o"), ("Lynx", "tab:orange", "s")]):
        axes.plot(YEARS, PELTS[:, column], marker, color=color, label=f"{animal}, counted")
        axes.plot(times, path[:, column], color=color, label=f"{animal}, fitted")
    axes.set(xlabel="Year", ylabel="Pelts (thousands)", xticks=YEARS[::5], ylim=(0, None))
    axes.set_title("Lotka-Volterra equations fitted to the Hudson's Bay Company's pelts")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(filename, dpi=150)


def main(filename: str = "lynx_hare.png") -> None:
    loss_and_gradient = tj.value_and_grad(loss)
    start = time.perf_counter()
    loss_and_gradient(GUESS, PELTS)  # The first call compiles.
    compile_seconds = time.perf_counter() - start

    compiled, compiled_seconds = fit(loss_and_gradient, gives_gradient=True)
    plain, plain_seconds = fit(loss, gives_gradient=False)

    print("Lynx and hare pelts of the Hudson's Bay Company, 1900 to 1920\n")
    print(f"{'Rate per year':<24}{'tanjit':>8}{'NumPy':>8}{'Carpenter 2018':>16}")
    for name, ours, theirs, published in zip(RATE_NAMES, np.exp(compiled.x), np.exp(plain.x), CARPENTER_RATES):
        print(f"{name:<24}{ours:>#8.3g}{theirs:>#8.3g}{published:>#16.2g}")
    print(f"\nNumPy, finite differences {plain_seconds * 1e3:8.1f} ms, {plain.nfev} evaluations")
    print(f"tanjit, value_and_grad    {compiled_seconds * 1e3:8.1f} ms, {compiled.nfev} evaluations")
    print(f"tanjit, compiling once    {compile_seconds * 1e3:8.1f} ms")

    plot(np.exp(compiled.x), filename)
    print(f"\nSaved the plot as {filename}")


if __name__ == "__main__":
    main(*sys.argv[1:])
