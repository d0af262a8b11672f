"""Time the gradients of two nonlinear steppers whose whole tapes would take 8 GB, with no annotation."""

from __future__ import annotations

import argparse
import resource
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest
from benchmarks.harness.options import positive_int
from benchmarks.harness.records import Result
from benchmarks.harness.timing import calling


def fisher(u: Any, rate: float, steps: int) -> Any:
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[:-2] - 2 * u[1:-1] + u[2:]) + rate * u[1:-1] * (1 - u[1:-1])
    return np.mean(u * u)


def burgers(u: Any, rate: float, steps: int) -> Any:
    for _ in range(steps):
        following = u.copy()
        following[1:-1] += 0.2 * (u[:-2] - 2 * u[1:-1] + u[2:]) - 500 * rate * u[1:-1] * (u[2:] - u[:-2])
        u = following
    return np.mean(u * u)


def measure(f: Callable[..., Any], points: int, steps: int) -> Result:
    x = np.linspace(0, 200, points)
    arguments = u, rate, _ = 0.3 + 0.2 * np.sin(x), 1e-4, steps
    value, both = tj.jit(f), tj.value_and_grad(f, (0, 1))

    def admit_value() -> Admitted:
        if not np.isclose(value(u, rate, 100), f(u, rate, 100), 1e-10, 0):
            raise Rejected("it differs from NumPy after 100 steps")
        return Admitted(calling(value, lambda: arguments))

    def admit_gradient() -> Admitted:
        _, (by_u, by_rate) = both(*arguments)
        ahead, behind = (value(u + h * np.sin(x), rate * (1 + h), steps) for h in (1e-5, -1e-5))
        if not np.isclose(by_u @ np.sin(x) + by_rate * rate, (ahead - behind) / 2e-5, 1e-6, 0):
            raise Rejected("it differs from central differences")
        return Admitted(calling(both, lambda: arguments))

    entries = [Entry("tanjit", admit_value), Entry("gradient", admit_gradient)]
    *_, result = contest(f.__name__, entries, rounds=3)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_tape", description=__doc__)
    parser.add_argument("--points", type=positive_int, default=100_000)
    parser.add_argument("--steps", type=positive_int, default=10_000)
    options = parser.parse_args(argv)
    results = [measure(f, options.points, options.steps) for f in (fisher, burgers)]
    columns = {
        "stepper": [result.kernel for result in results],
        "value, s": [tables.number(result.seconds("tanjit")) for result in results],
        "gradient / value": tables.ratios(results, "gradient", "tanjit"),
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    memory = f"The process peaked at {peak / 1e6:.0f} MB."
    return tables.conclude(results, tables.table(columns), memory)


if __name__ == "__main__":
    sys.exit(main())
