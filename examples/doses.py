"""Fit a stiff drug model to the blood samples after three doses, with error bars from the exact Jacobian.

The drug binds to its target within minutes, and leaves the body over days. The model is a SciPy script as it is.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import tanjit as tj

Array = np.ndarray[Any, Any]
NAMES = ("absorption, 1/day", "clearance, L/day", "volume, L", "internalisation, 1/day")
TRUE, GUESS = np.array([0.8, 0.25, 3.0, 0.6]), np.array([0.4, 0.5, 5.0, 0.3])
DOSES, INTERVAL = np.array([30.0, 30.0, 60.0]), 14.0
SAMPLED = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 10, 14])
"""The days after each dose. The last is that of the next."""
NOISE = 0.08
"""Of the logarithm of a sample."""


def change(t: float, y: Array, absorption: float, clearance: float, volume: float, internalisation: float) -> list[Any]:
    depot, drug, target, bound = y
    binding = 90.0 * drug * target - 9.0 * bound
    inflow = (absorption * depot - clearance * drug) / volume
    return [-absorption * depot, inflow - binding, 0.4 * (2.0 - target) - binding, binding - internalisation * bound]


def log_levels(log_parameters: Array, days: Array) -> Array:
    """Of the free drug, on these days after each dose in turn."""
    y, levels = np.array([0.0, 0.0, 2.0, 0.0]), np.empty((len(DOSES), len(days)))
    for k in range(len(DOSES)):
        y[0] += DOSES[k]
        solved = solve_ivp(change, (0, INTERVAL), y, "BDF", days, args=np.exp(log_parameters), rtol=1e-8, atol=1e-10)
        levels[k], y[:] = solved.y[1], solved.y[:, -1]
    return np.log(levels).ravel()


def plot(measured: Array, days: Array, fitted: Array, spread: Array, filename: str) -> None:
    def on_all_days(days: Array) -> Array:
        return np.add.outer(INTERVAL * np.arange(len(DOSES)), days).ravel()

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    band = np.exp(fitted - 2 * spread), np.exp(fitted + 2 * spread)
    axes.fill_between(on_all_days(days), *band, alpha=0.3, linewidth=0, label="Two standard errors of the fit")
    axes.plot(on_all_days(days), np.exp(fitted), label="Fitted")
    levels = np.exp(measured)
    axes.errorbar(on_all_days(SAMPLED), levels, 2 * NOISE * levels, fmt="ok", markersize=3, label="Samples")
    axes.set(xlabel="Day", ylabel="Free drug (nmol/L)", yscale="log", ylim=(0.01, None))
    axes.set_title("A drug that binds to its target, after doses on days 0, 14 and 28")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(filename, dpi=110)


def main(filename: str = "doses.png") -> None:
    model, jacobian = tj.jit(log_levels), tj.jacobian(log_levels)
    exact = model(np.log(TRUE), SAMPLED)
    measured = exact + np.random.default_rng(0).normal(0, NOISE, exact.shape)

    fit = least_squares(lambda x: model(x, SAMPLED) - measured, np.log(GUESS), lambda x: jacobian(x, SAMPLED))
    covariance = NOISE**2 * np.linalg.inv(fit.jac.T @ fit.jac)
    print(f"{'':<24}{'fitted':>16}{'true':>8}")
    for name, value, share, true in zip(NAMES, np.exp(fit.x), np.sqrt(np.diag(covariance)), TRUE):
        print(f"{name:<24}{value:>8.3f} ± {value * share:.3f}{true:>8.3f}")

    days = np.linspace(0.05, INTERVAL, 200)
    sensitivities = jacobian(fit.x, days)
    spread = np.sqrt(np.sum(sensitivities @ covariance * sensitivities, axis=1))
    plot(measured, days, model(fit.x, days), spread, filename)
    print(f"\nSaved the plot as {filename}")


if __name__ == "__main__":
    main(*sys.argv[1:])
