"""The command line. It exits with 1 if any program was imported and then gave a wrong answer, or did not finish."""

from __future__ import annotations

import argparse
import functools
import json
import re
import sys
from collections import Counter
from pathlib import Path

from benchmarks.stablehlo import ports, testdata
from benchmarks.stablehlo.verdicts import FAILED, RIGHT, STATUSES, WRONG, Verdict, judged_apart


def _options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stablehlo", description=__doc__)
    parser.add_argument("suite", choices=["testdata", "npbench"])
    parser.add_argument("checkout", type=Path, help="of openxla/stablehlo, or of spcl/npbench")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the programs whose names match")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth program")
    parser.add_argument("--record", type=Path, help="a file of verdicts to add to; programs that it has are not run")
    parser.add_argument("--time-limit", type=float, default=120, metavar="SECONDS", help="for each program")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> int:
    options = _options(argv)
    suite = testdata if options.suite == "testdata" else ports
    names = [name for name in suite.names(options.checkout) if re.search(options.k, name)][:: options.every]
    if not names:
        sys.exit(f"{options.checkout} has no such programs")
    lines = options.record.read_text().splitlines() if options.record and options.record.exists() else []
    verdicts = {name: Verdict(status, detail) for name, status, detail in map(json.loads, lines)}
    judge, pending = functools.partial(suite.judge, options.checkout), [name for name in names if name not in verdicts]
    for name, verdict in judged_apart(judge, pending, options.time_limit):
        verdicts[name] = verdict
        if options.record:
            with options.record.open("a") as record:
                print(json.dumps([name, *verdict]), file=record)
    for name in names:
        if verdicts[name] != Verdict(RIGHT):
            print(f"{name}: {': '.join(verdicts[name])}")
    counts = Counter(verdicts[name].status for name in names)
    print(f"Of {len(names)}:", ", ".join(f"{counts[s]} {s}" for s in STATUSES))
    return int(counts[WRONG] + counts[FAILED] > 0)


if __name__ == "__main__":
    sys.exit(main())
