"""Time a call under `tj.profile` against the same call without it."""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness import machine, tables
from benchmarks.harness.options import positive_int
from benchmarks.harness.timing import timed


def products(a: Any, x: Any) -> Any:
    for _ in range(20):
        x = np.tanh(a @ x)
    return np.sum(x)


def diffusion(u: Any, steps: int) -> Any:
    u = u.copy()
    for _ in range(steps):
        flux = u[:-2] - 2 * u[1:-1] + u[2:]
        u[1:-1] += 0.1 * flux
        u *= 1 / np.max(u)
    return np.sum(u * u)


def branches(x: float, steps: int) -> float:
    for k in range(steps):
        x = math.sin(x) + math.cos(x) if k % 3 else 0.5 * x
    return x


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def partitions(n: int, largest: int) -> int:
    count = int(n == 0)
    for part in range(1, min(n, largest) + 1):
        count += partitions(n - part, part)
    return count


def callbacks(x: float, steps: int) -> float:
    for _ in range(steps):
        x = tj.callback(abs, 0.0, x - 0.3)
    return x


CASES: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {
    "matrix products, gradient": (tj.grad(products), (np.full((200, 200), 1e-3), np.ones((200, 200)))),
    "steps on 100,000 elements": (tj.jit(diffusion), (np.linspace(1, 2, 100_000), 200)),
    "steps on 32 elements": (tj.jit(diffusion), (np.linspace(1, 2, 32), 500_000)),
    "steps on 32 elements, gradient": (tj.grad(diffusion), (np.linspace(1, 2, 32), 50_000)),
    "a scalar loop with a branch": (tj.jit(branches), (0.5, 1_000_000)),
    "recursion": (tj.jit(fibonacci), (33,)),
    "recursion in a loop": (tj.jit(partitions), (58, 58)),
    "callbacks that do next to nothing": (tj.jit(callbacks), (0.5, 50_000)),
}


def ratio(f: Callable[..., Any], args: tuple[Any, ...], rounds: int) -> float:
    """Of the least CPU times, in alternating calls. That counts the sampler, as if no core were free for it."""
    plain, profiled = [], []
    for _ in range(rounds):
        expected, seconds = timed(f, args, time.process_time)
        report = tj.profile(f, *args)
        np.testing.assert_allclose(report.result, expected, rtol=1e-12)
        plain.append(seconds)
        profiled.append(report._run.reading.cpu_seconds)
    return min(profiled) / min(plain)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.profiling", description=__doc__)
    parser.add_argument("--rounds", type=positive_int, default=15)
    rounds = parser.parse_args(argv).rounds
    ratios = [f"{ratio(f, args, rounds):.2f}" for f, args in CASES.values()]
    print(tables.table({"program": list(CASES), "CPU time with / without": ratios}), machine.description(), sep="\n\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
