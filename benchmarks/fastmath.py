"""Time loops with `fastmath` against the same loops without it."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest
from benchmarks.harness.options import positive_int
from benchmarks.harness.records import Result
from benchmarks.harness.timing import calling


def sum_of_squares(x: Any) -> Any:
    total = 0.0
    for v in x:
        total += v * v
    return total


def product(x: Any) -> Any:
    total = 1.0
    for v in x:
        total *= 1 + 1e-4 * v
    return total


def moving_average(x: Any) -> Any:
    level = x[0]
    for v in x:
        level = 0.9 * level + 0.1 * v
    return level


def rescaled(x: Any) -> Any:
    return x / x[0]


def measure(f: Callable[..., Any], dtype: str, size: int) -> Result:
    x = np.random.default_rng(0).uniform(0, 1, size).astype(dtype)

    def admit(fastmath: bool) -> Admitted:
        compiled = tj.jit(f, fastmath=fastmath)
        if not np.allclose(compiled(x), f(x), size * np.finfo(dtype).eps, 0):
            raise Rejected("it differs from NumPy")
        return Admitted(calling(compiled, lambda: (x,)))

    entries = [Entry("tanjit", partial(admit, False)), Entry("fastmath", partial(admit, True))]
    *_, result = contest(f"{f.__name__}, {dtype}", entries, rounds=5)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fastmath", description=__doc__)
    parser.add_argument("--size", type=positive_int, default=20_000)
    size = parser.parse_args(argv).size
    results = [measure(sum_of_squares, "float32", size)]
    results += [measure(f, "float64", size) for f in (product, moving_average, rescaled)]
    columns = {
        "loop": [result.kernel for result in results],
        "time without / with": tables.ratios(results, "tanjit", "fastmath"),
    }
    return tables.conclude(results, tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
