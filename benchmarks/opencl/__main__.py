"""Time a stencil, a reduction and a matrix product. The exit status is 1 if an answer was wrong."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tanjit as tj
from benchmarks.harness import machine, tables
from benchmarks.harness.contest import Admitted, Entry, contest, require_same
from benchmarks.harness.options import add_clock, positive_int
from benchmarks.harness.records import Result, Status
from benchmarks.harness.timing import Clock, calling
from benchmarks.npbench.answers import answer
from benchmarks.npbench.inputs import copied, refill
from benchmarks.opencl import problems
from tanjit.backends.gpu.opencl import device

TITLES = {"spirv": "tanjit", "by hand": "OpenCL C"}


def measure(name: str, side: int, rounds: int, clock: Clock) -> Result:
    from benchmarks.opencl import by_hand

    function, stock = problems.FUNCTIONS[name], problems.arguments(name, side)
    expected, buffers = answer(function, stock), copied(stock)

    def admit(build: Callable[[], Callable[..., Any]]) -> Admitted:
        found = answer(call := build(), stock)
        for x, y in zip(expected.results + expected.after, found.results + found.after, strict=True):
            require_same(x, y, "an output")
        return Admitted(calling(call, lambda: refill(buffers, stock), clock))

    entries = [Entry("spirv", partial(admit, lambda: tj.jit(function, backend="spirv")))]
    entries += [Entry("by hand", partial(admit, build), variant) for variant, build in by_hand.VARIANTS[name].items()]
    *_, result = contest(name, entries, rounds)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.opencl", description=__doc__)
    add = parser.add_argument
    add("-k", "--kernels", nargs="+", choices=problems.FUNCTIONS, default=list(problems.FUNCTIONS))
    add("--side", type=positive_int, default=1024, help="of the matrices, a multiple of 128 (default: 1024)")
    add("-r", "--repeats", type=positive_int, default=5, help="rounds of timing (default: 5)")
    add_clock(parser)
    options = parser.parse_args(argv)
    if options.side % 128:
        parser.error("--side must be a multiple of 128")
    try:
        on = device.chosen().description()
    except tj.CompileError as error:
        parser.error(str(error))

    results = [measure(name, options.side, options.repeats, options.clock) for name in options.kernels]
    columns = {
        "kernel": options.kernels,
        "fastest OpenCL C": tables.column(results, "by hand", lambda outcome: outcome.variant),
        **{f"{title}, ms": tables.column(results, name, tables.milliseconds) for name, title in TITLES.items()},
        "tanjit / OpenCL C": tables.ratios(results, *TITLES),
    }
    driver = f"{on['device']}, {on['platform']} {on['driver']}. {machine.description()}"
    print(*filter(None, [tables.table(columns, 2), "\n".join(tables.notes(results, TITLES)), driver]), sep="\n\n")
    return int(any(outcome.status is not Status.RIGHT for result in results for outcome in result.outcomes))


if __name__ == "__main__":
    sys.exit(main())
