"""The command line. The exit status is 1 if tanjit answered wrongly or a problem's process did not finish."""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gradbench import report
from benchmarks.gradbench.settings import Settings, require_built
from benchmarks.gradbench.workloads import PRESETS, PROBLEMS
from benchmarks.harness import machine
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.options import add_conditions, add_thread_counts


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gradbench", description="Hold GradBench's problems against its C++ and JAX."
    )
    add = parser.add_argument
    add("checkout", type=Path, help="the path of a checkout of gradbench/gradbench, with tools/manual built")
    add("-k", "--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS), help="(default: all)")
    add("-p", "--presets", nargs="+", choices=PRESETS, default=["middle"], help="of its sizes (default: middle)")
    add("--no-jax", action="store_true", help="only the C++")
    add_thread_counts(parser)
    add_conditions(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        require_built(options.checkout, options.problems)
    except ValueError as error:
        parser.error(str(error))

    faulty = False
    for preset, threads in itertools.product(options.presets, options.threads):
        conditions = {"repeats": options.repeats, "threads": threads, "time_limit": options.time_limit}
        settings = Settings(options.checkout.resolve(), preset, not options.no_jax, **conditions)
        results = []
        for name in options.problems:
            print(f"{name}, {preset}, threads: {threads}", file=sys.stderr)
            results.append(run_isolated("benchmarks.gradbench.measure", name, settings))
        print(report.markdown(results, settings), end="\n\n", flush=True)
        faulty |= any(result.faulty for result in results)
    print(machine.description())
    return int(faulty)


if __name__ == "__main__":
    sys.exit(main())
