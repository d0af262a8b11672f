"""The command line. The exit status is 1 if tanjit answered wrongly or a program's process did not finish."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus.cases import Settings, large_cases_in
from benchmarks.harness import tables
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.options import add_conditions, add_thread_counts
from benchmarks.harness.records import Result
from benchmarks.simulations import report


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.simulations", description="Time and check a corpus at its large sizes."
    )
    parser.add_argument("corpus", type=Path, help="programs, as benchmarks/simulations describes")
    parser.add_argument("-k", "--programs", nargs="+", metavar="NAME", help="(default: all)")
    add_thread_counts(parser)
    add_conditions(parser)
    parser.set_defaults(repeats=3)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        names = large_cases_in(options.corpus, options.programs or ())
    except ValueError as error:
        parser.error(str(error))

    results: dict[int, list[Result]] = {threads: [] for threads in options.threads}
    for name in names:
        for threads, own in results.items():
            print(f"{name}, threads: {threads}", file=sys.stderr, flush=True)
            conditions = {"repeats": options.repeats, "threads": threads, "time_limit": options.time_limit}
            settings = Settings(options.corpus.resolve(), **conditions)
            own.append(run_isolated("benchmarks.simulations.measure", name, settings))
    everything = [result for own in results.values() for result in own]
    return tables.conclude(everything, report.markdown(results), titles=report.TITLES)


if __name__ == "__main__":
    sys.exit(main())
