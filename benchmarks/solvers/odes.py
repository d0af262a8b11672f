"""Time small ODE fits against SciPy and diffrax, each at the loosest tolerance that gives it six right digits."""

from __future__ import annotations

import argparse
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, start_up
from benchmarks.harness.options import add_clock
from benchmarks.harness.records import Result
from benchmarks.harness.timing import Clock, calling, timed

_ACCURACY, _TOLERANCES, _STEP = 1e-6, 10.0 ** -np.arange(4, 12.1, 0.5), 1e-3


def predation(t: Any, y: Any, p: Any) -> list[Any]:
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


def binding(t: Any, y: Any, p: Any) -> list[Any]:
    """A drug in two compartments, which binds fast to its target."""
    bound, flow = 90.0 * y[1] * y[3] - 9.0 * y[4], p[3] * (y[1] - y[2] / 3)
    central = (p[0] * y[0] - p[1] * y[1] - flow) / p[2] - bound
    return [-p[0] * y[0], central, flow, 0.9 * (p[5] - y[3]) - bound, bound - p[4] * y[4]]


def robertson(t: Any, y: Any, p: Any) -> list[Any]:
    net, fast = 0.04 * p[0] * y[0] - 1e4 * p[1] * y[1] * y[2], 3e7 * p[2] * y[1] ** 2
    return [-net, net - fast, fast]


@dataclass(frozen=True)
class Fit:
    rates: Callable[..., Any]
    start: tuple[float, ...]
    end: float
    parameters: tuple[float, ...]
    method: str
    peer: str

    def samples(self, p: Any, tolerance: float) -> Any:
        times, options = np.linspace(0, self.end, 21)[1:], {"rtol": tolerance, "atol": tolerance / 100}
        return solve_ivp(self.rates, (0, self.end), self.start, self.method, times, args=(p,), **options).y

    def loss(self, p: Any, tolerance: float) -> Any:
        return np.sum(self.samples(p, tolerance) ** 2)

    def in_diffrax(self) -> Callable[..., Any]:
        import diffrax
        import jax

        jax.config.update("jax_enable_x64", True)
        term = diffrax.ODETerm(lambda t, y, p: jax.numpy.array(self.rates(t, y, p)))
        solver, saved = getattr(diffrax, self.peer)(), diffrax.SaveAt(ts=np.linspace(0, self.end, 21)[1:])

        def loss(p: Any, tolerance: Any) -> Any:
            options = {"saveat": saved, "stepsize_controller": diffrax.PIDController(tolerance, tolerance / 100)}
            start = jax.numpy.array(self.start)
            return (diffrax.diffeqsolve(term, solver, 0.0, self.end, None, start, p, **options).ys ** 2).sum()

        return loss


FITS = {
    "predator and prey, RK45": Fit(predation, (30.0, 4.0), 20.0, (0.54, 0.027, 0.8, 0.024), "RK45", "Tsit5"),
    "drug, BDF": Fit(binding, (40.0, 0, 0, 2.0, 0), 14.0, (0.3, 0.2, 3.0, 0.5, 0.2, 2.0), "BDF", "Kvaerno5"),
    "Robertson, Radau": Fit(robertson, (1.0, 0, 0), 1000.0, (1.0, 1.0, 1.0), "Radau", "Kvaerno5"),
}


def _differences(f: Callable[[Any], Any], p: Any) -> Any:
    """Central, of fourth order, with the parameters along the last axis."""
    steps = _STEP * np.diag(p)
    return np.stack([(8 * (f(p + h) - f(p - h)) - f(p + 2 * h) + f(p - 2 * h)) / (12 * h.sum()) for h in steps], -1)


def measure(name: str, fit: Fit, clock: Clock) -> Result:
    p = np.array(fit.parameters)
    exact = functools.partial(Fit(fit.rates, fit.start, fit.end, (), "LSODA", "").samples, tolerance=1e-13)
    samples, jacobian = exact(p), _differences(exact, p)
    value, gradient = np.sum(samples**2), 2 * np.tensordot(samples, jacobian, 2)

    def admit(contender: Callable[..., Any], expected: Any) -> Admitted:
        seconds = timed(contender, (p, 1e-4), clock)[1]
        for tolerance in map(float, _TOLERANCES):
            if np.max(abs(contender(p, tolerance) - expected)) <= _ACCURACY * np.max(abs(expected)):
                return Admitted(calling(contender, lambda: (p, tolerance), clock), seconds)  # noqa: B023
        raise Rejected("no tolerance gives six digits")

    def peer(expected: Any) -> Admitted:
        import jax

        compiled = jax.jit(jax.grad(fit.in_diffrax()) if expected is gradient else fit.in_diffrax())
        return admit(lambda *args: np.asarray(compiled(*args)), expected)

    start_up(tj.jit)
    entries = [
        Entry("tanjit", lambda: admit(tj.jit(fit.loss, strict=True), value)),
        Entry("gradient", lambda: admit(tj.jit(tj.grad(fit.loss), strict=True), gradient)),
        Entry("jacobian", lambda: admit(tj.jit(tj.jacobian(fit.samples), strict=True), jacobian)),
        Entry("samples", lambda: admit(tj.jit(fit.samples, strict=True), samples)),
        Entry("scipy", lambda: admit(fit.loss, value)),
        Entry("diffrax", lambda: peer(value)),
        Entry("diffrax gradient", lambda: peer(gradient)),
    ]
    *_, result = contest(name, entries, rounds=5)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solvers.odes", description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the problems that have it in their names")
    add_clock(parser)
    options = parser.parse_args(argv)
    results = [measure(name, fit, options.clock) for name, fit in FITS.items() if options.k in name]
    if not results:
        parser.error(f"no problem has {options.k!r} in its name")

    ratios = {
        "SciPy / value": ("scipy", "tanjit"),
        "diffrax / value": ("diffrax", "tanjit"),
        "diffrax / gradient": ("diffrax gradient", "gradient"),
        "gradient / value": ("gradient", "tanjit"),
        "Jacobian / value": ("jacobian", "samples"),
    }
    columns = {
        "problem": [result.kernel for result in results],
        "value, ms": tables.column(results, "tanjit", tables.milliseconds),
        **{title: tables.ratios(results, *pair) for title, pair in ratios.items()},
        "gradient compiles, s": tables.column(results, "gradient", tables.compile_seconds),
        "diffrax's, s": tables.column(results, "diffrax gradient", tables.compile_seconds),
    }
    return tables.conclude(results, tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
