"""Time sparse and banded solves, and their gradients, against the value alone in SciPy."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_banded
from scipy.sparse.linalg import cg, splu, spsolve

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, start_up
from benchmarks.harness.options import add_clock
from benchmarks.harness.records import Result
from benchmarks.harness.timing import Clock, calling, timed
from examples import topology

BANDS, STEPS, _STEP = 85, 200, 1e-5


def _diffusion(conductivity: Any) -> Any:
    """By finite volumes on a square, whose edges are held at zero."""
    n, k = len(conductivity), np.pad(conductivity, 1, mode="edge")
    down, across = (k[1:, 1:-1] + k[:-1, 1:-1]) / 2, (k[1:-1, 1:] + k[1:-1, :-1]) / 2
    middle = (down[1:] + down[:-1] + across[:, 1:] + across[:, :-1]).ravel()
    near, far = -np.pad(across[:, 1:-1], ((0, 0), (0, 1))).ravel()[:-1], -down[1:-1].ravel()
    return sp.diags_array([far, near, middle, near, far], offsets=[-n, -1, 0, 1, n], format="csc")


def poisson(conductivity: Any, source: Any) -> Any:
    return np.mean(spsolve(_diffusion(conductivity), source) ** 2)


def conjugate_gradients(conductivity: Any, source: Any) -> Any:
    return np.mean(cg(_diffusion(conductivity).tocsr(), source, rtol=1e-11)[0] ** 2)


def implicit_steps(conductivity: Any, u: Any) -> Any:
    factors = splu(sp.eye_array(len(u), format="csc") + _diffusion(conductivity))
    for _ in range(STEPS):
        u = factors.solve(u)
    return np.mean(u**2)


def assembly(stiffness: Any, load: Any) -> Any:
    n = len(load)
    matrix = sp.lil_array((n, n))
    for e in range(n - 1):
        for i in (e, e + 1):
            for j in (e, e + 1):
                matrix[i, j] += stiffness[e] * (1.01 if i == j else -1)
    return load @ spsolve(matrix.tocsr(), load)


def banded(bands: Any, load: Any) -> Any:
    return np.sum(solve_banded((BANDS, BANDS), bands, load) ** 2)


def kernels(scale: float) -> dict[str, tuple[Callable[..., Any], tuple[Any, ...]]]:
    rng = np.random.default_rng(0)
    length, height, side, small, n = (max(round(scale * size), 5) for size in (120, 40, 300, 100, 10_000))
    bands = rng.normal(size=(2 * BANDS + 1, n))
    bands[BANDS] += 2 * BANDS

    def square(side: int) -> tuple[Any, ...]:
        return rng.uniform(1, 2, (side, side)), rng.uniform(1, 2, side * side)

    design = rng.uniform(0.3, 0.8, length * height)
    return {
        f"spsolve, a beam of {length} by {height}": (topology.compliance, (design, topology.Beam(length, height))),
        f"spsolve, Poisson on {side}²": (poisson, square(side)),
        f"solve_banded, n = {n}": (banded, (bands, rng.normal(size=n))),
        f"cg, Poisson on {small}²": (conjugate_gradients, square(small)),
        f"splu, {STEPS} steps on {small}²": (implicit_steps, square(small)),
        f"LIL, {n} elements": (assembly, (rng.uniform(1, 2, n - 1), rng.normal(size=n))),
    }


def measure(name: str, f: Callable[..., Any], arguments: tuple[Any, ...], clock: Clock) -> Result:
    x, *rest = arguments
    direction = np.random.default_rng(1).uniform(0.5, 1, x.shape)
    expected, up, down = (f(x + h * direction, *rest) for h in (0, _STEP, -_STEP))

    def admit(contender: Callable[..., Any], read: Callable[[Any], float], wanted: float, tolerance: float) -> Admitted:
        result, seconds = timed(contender, arguments, clock)
        if not np.isclose(found := read(result), wanted, tolerance, 0):
            raise Rejected(f"it gives {found}, and SciPy {wanted}")
        return Admitted(calling(contender, lambda: arguments, clock), seconds)

    def projected(gradient: Any) -> float:
        return float(np.vdot(gradient, direction))

    start_up(tj.jit)
    entries = [
        Entry("tanjit", lambda: admit(tj.jit(f, strict=True), float, expected, 1e-8)),
        Entry("gradient", lambda: admit(tj.jit(tj.grad(f), strict=True), projected, (up - down) / (2 * _STEP), 1e-4)),
        Entry("scipy", lambda: Admitted(calling(f, lambda: arguments, clock))),
    ]
    *_, result = contest(name, entries, rounds=5)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solvers.linear", description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the problems that have it in their names")
    parser.add_argument("--scale", type=float, default=1.0, help="of each problem's extents (default: 1)")
    add_clock(parser)
    options = parser.parse_args(argv)
    if not 0 < options.scale <= 10:
        parser.error("--scale must be above 0, and at most 10")
    results = [
        measure(name, *kernel, options.clock) for name, kernel in kernels(options.scale).items() if options.k in name
    ]
    if not results:
        parser.error(f"no problem has {options.k!r} in its name")
    columns = {
        "problem": [result.kernel for result in results],
        "SciPy, ms": tables.column(results, "scipy", tables.milliseconds),
        "value / SciPy": tables.ratios(results, "tanjit", "scipy"),
        "gradient / SciPy": tables.ratios(results, "gradient", "scipy"),
        "gradient compiles, s": tables.column(results, "gradient", tables.compile_seconds),
    }
    return tables.conclude(results, tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
