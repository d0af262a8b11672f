"""Time and check a corpus on an NVIDIA GPU. The exit status is 1 if tanjit answered wrongly or did not finish."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus.cases import Settings, large_cases_in
from benchmarks.harness import machine, tables
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.options import add_conditions, positive_int
from benchmarks.harness.records import Result
from benchmarks.simulations import report
from tanjit.api.targets import cuda

TITLES = report.TITLES | {"by hand": "CUDA C"}
_RATIOS = {
    "JAX value / ours": ("jax-port", "tanjit"),
    "JAX gradient / ours": ("jax-gradient", "gradient"),
    "CUDA C / ours": ("by hand", "tanjit"),
}


def table(results: Sequence[Result]) -> str:
    columns = {"program": [*(result.kernel for result in results), "geometric mean", "worst"]}
    for contender, title in TITLES.items():
        columns[f"{title}, ms"] = [*tables.column(results, contender, tables.milliseconds), "", ""]
    for title, pair in _RATIOS.items():
        columns[title] = tables.with_mean_and_worst([result.ratio(*pair) for result in results])
    return tables.table(columns)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda", description=__doc__)
    parser.add_argument("corpus", type=Path, help="programs, as benchmarks/simulations describes")
    parser.add_argument("-k", "--programs", nargs="+", metavar="NAME", help="(default: all)")
    parser.add_argument("--seconds", type=positive_int, default=450, help="for the whole run (default: 450)")
    add_conditions(parser)
    parser.set_defaults(repeats=3, time_limit=25)
    options, end = parser.parse_args(argv), time.time()
    try:
        names = large_cases_in(options.corpus, options.programs or ())
    except ValueError as error:
        parser.error(str(error))
    if (gpu := cuda.hardware())["device"] is None:
        parser.error(gpu["unavailable"])

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the GPU's memory
    results, end = [], end + options.seconds
    for k, name in enumerate(names):
        print(name, file=sys.stderr, flush=True)
        settings = Settings(
            options.corpus.resolve(),
            repeats=options.repeats,
            threads=machine.usable_cores(),
            time_limit=options.time_limit,
            jax_platform="cuda",
            deadline=time.time() + (end - time.time()) / max((len(names) - k) / 2, 1),  # twice its share of the rest
        )
        results.append(run_isolated("benchmarks.cuda.measure", name, settings))
    return tables.conclude(results, table(results), f"{gpu['device']}, {gpu['driver']}.", titles=TITLES)


if __name__ == "__main__":
    sys.exit(main())
