"""The command line. The exit status is 1 if tanjit answered wrongly or a case's process did not finish."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Sequence

from benchmarks.harness import machine, tables
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.options import add_conditions
from benchmarks.harness.records import Conditions, Result
from benchmarks.latency import SERIES
from benchmarks.targets import table


def _memory(results: Sequence[Result]) -> str:
    """The most that the compiler's Python objects take. LLVM has one part of a module at a time."""
    peaks = [[getattr(x.best(side), "peak_bytes", None) or math.nan for side in ("peer", "tanjit")] for x in results]
    columns = {
        "kind": [result.kernel for result in results],
        "peak at the usual size, MB": [tables.number(usual / 1e6) for usual, _ in peaks],
        "ten times the code, over that": [tables.number(large / usual) for usual, large in peaks],
    }
    return tables.table(columns)


def main(argv: Sequence[str] | None = None) -> int:
    description = "Time calls, first calls, the import, and how compile time grows."
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency", description=description)
    parser.add_argument("-k", "--series", nargs="+", choices=SERIES, default=list(SERIES), help="(default: all)")
    add_conditions(parser)
    options = parser.parse_args(argv)
    settings = Conditions(repeats=options.repeats, threads=1, time_limit=options.time_limit)
    results = {
        (series, 1): {name: run_isolated("benchmarks.latency.measure", name, settings) for name in SERIES[series]}
        for series in options.series
    }
    targets = [target for target in table.targets(()) if target.series in options.series]
    details = [table.details(target, results, [1]) for target in targets]
    if "growth" in options.series:
        details.append(_memory(list(results["growth", 1].values())))
    print(table.summary(targets, results, [1]), *details, *table.notes(results), machine.description(), sep="\n\n")
    return int(any(result.faulty for series in results.values() for result in series.values()))


if __name__ == "__main__":
    sys.exit(main())
