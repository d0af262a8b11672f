"""Time functions that do little but call Python, against the same functions uncompiled."""

from __future__ import annotations

import argparse
import sys
import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import spatial

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest
from benchmarks.harness.options import positive_int
from benchmarks.harness.records import Result
from benchmarks.harness.timing import calling, timed


def hull(points: np.ndarray) -> float:
    return spatial.ConvexHull(points).volume


def compress(points: np.ndarray) -> int:
    size = 0
    for start in range(0, len(points), 100):
        size += len(zlib.compress(points[start : start + 100].tobytes()))
    return size


def checksum(points: np.ndarray) -> int:
    total = 0
    for point in points:
        total += zlib.crc32(point.tobytes())
    return total


def measure(f: Callable[..., Any], points: np.ndarray) -> Result:
    arguments, expected = (points,), f(points)

    def admit() -> Admitted:
        compiled = tj.jit(f)
        found, seconds = timed(compiled, arguments)
        if not np.isclose(found, expected, 1e-12, 0):
            raise Rejected(f"it gives {found}, and Python {expected}")
        return Admitted(calling(compiled, lambda: arguments), seconds)

    entries = [Entry("tanjit", admit), Entry("python", lambda: Admitted(calling(f, lambda: arguments)))]
    *_, result = contest(f.__name__, entries, rounds=3)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.python_calls", description=__doc__)
    parser.add_argument("--points", type=positive_int, default=5_000, help="how many, 4 or more")
    options = parser.parse_args(argv)
    if options.points < 4:
        parser.error("--points must be 4 or more")
    points = np.random.default_rng(0).random((options.points, 3))
    with warnings.catch_warnings(action="ignore", category=tj.PythonCallWarning):
        results = [measure(f, points) for f in (hull, compress, checksum)]
    columns = {
        "function": [result.kernel for result in results],
        "Python, ms": tables.column(results, "python", tables.milliseconds),
        "tanjit / Python": tables.ratios(results, "tanjit", "python"),
    }
    return tables.conclude(results, tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
