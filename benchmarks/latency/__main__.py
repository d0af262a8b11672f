"""The command line. The exit status is 1 if tanjit answered wrongly or a case's process did not finish."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from benchmarks.harness import machine
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.options import add_conditions
from benchmarks.harness.records import Conditions
from benchmarks.latency import SERIES
from benchmarks.targets import table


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
    print(table.summary(targets, results, [1]), *details, *table.notes(results), machine.description(), sep="\n\n")
    return int(any(result.faulty for series in results.values() for result in series.values()))


if __name__ == "__main__":
    sys.exit(main())
