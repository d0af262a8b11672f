"""Time each elementary function against NumPy or SciPy. The exit status is 1 if an answer was wrong."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, contest, require_same
from benchmarks.harness.options import add_clock, positive_int
from benchmarks.harness.records import Result
from benchmarks.harness.timing import Clock, calling

Range = tuple[complex, complex]
WIDE, UNIT, POSITIVE, ABOVE_ONE, PLANE = (-6, 6), (-0.99, 0.99), (0.01, 20), (1, 20), (-3 - 3j, 3 + 3j)


def _named(module: Any, names: str, *ranges: Range) -> dict[str, tuple[Callable[..., Any], Sequence[Range]]]:
    return {name: (getattr(module, name), ranges) for name in names.split()}


CASES = {
    **_named(np, "exp exp2 expm1 sinh cosh tanh sin cos tan arctan arcsinh cbrt", WIDE),
    **_named(np, "log log2 log10 log1p", POSITIVE),
    **_named(np, "arcsin arccos arctanh", UNIT),
    **_named(np, "arccosh", ABOVE_ONE),
    **_named(np, "arctan2 hypot fmod remainder floor_divide", WIDE, WIDE),
    **_named(np, "power", POSITIVE, WIDE),
    **{f"x**{y:.3g}": (lambda x, y=y: x**y, [POSITIVE]) for y in (-1.5, -12, 1 / 3, 1.4)},
    **_named(special, "erf erfc erfcx ndtr log_ndtr expit logsumexp", WIDE),
    **_named(special, "gammaln psi", POSITIVE),
    **_named(special, "xlogy", WIDE, POSITIVE),
    **{f"complex_{f.__name__}": (f, [PLANE] * f.nin) for f in (np.exp, np.log, np.sqrt, np.power)},
}
DTYPES = (np.float64, np.float32)


def _sample(rng: np.random.Generator, low: complex, high: complex, size: int, dtype: type) -> Any:
    x = rng.uniform(low.real, high.real, size).astype(dtype)
    return x + 1j * _sample(rng, low.imag, high.imag, size, dtype) if low.imag else x


def measure(name: str, dtype: type, size: int, rounds: int, clock: Clock) -> Result:
    (function, ranges), rng = CASES[name], np.random.default_rng(0)
    xs = [_sample(rng, low, high, size, dtype) for low, high in ranges]

    def admit(call: Callable[..., Any]) -> Admitted:
        require_same(function(*xs), call(*xs), "the result")
        return Admitted(calling(call, lambda: xs, clock))

    contenders = {"numpy": function, "tanjit": tj.jit(lambda *xs: function(*xs))}
    *_, result = contest(name, [Entry(who, partial(admit, call)) for who, call in contenders.items()], rounds)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.elementary", description=__doc__)
    add = parser.add_argument
    add("-k", "--kernels", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    add("--size", type=positive_int, default=16_000, help="of the arrays (default: 16000)")
    add("-r", "--repeats", type=positive_int, default=3, help="rounds of timing (default: 3)")
    add_clock(parser)
    options = parser.parse_args(argv)
    tj.set_num_threads(1)

    columns, everything = {"function": [*options.kernels, "geometric mean", "worst"]}, []
    for dtype in DTYPES:
        results = [measure(name, dtype, options.size, options.repeats, options.clock) for name in options.kernels]
        ratios = [result.ratio("numpy", "tanjit") for result in results]
        each = [tables.number(result.seconds("tanjit"), 1e-9 * options.size) for result in results]
        columns[f"{dtype.__name__}, ns each"] = [*each, "", ""]
        columns[f"{dtype.__name__}, NumPy / tanjit"] = tables.with_mean_and_worst(ratios)
        everything += results
    return tables.conclude(everything, tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
