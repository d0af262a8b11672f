"""The command-line options that the suites share."""

from __future__ import annotations

import argparse
import time

from benchmarks.harness import machine


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_conditions(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-r", "--repeats", type=positive_int, default=5, help="rounds of timing (default: 5)")
    add("--time-limit", type=positive_int, default=120, metavar="SECONDS", help="for each contender (default: 120)")


def add_clock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="count the process's CPU time, for a machine that is busy",
    )


def add_thread_counts(parser: argparse.ArgumentParser) -> None:
    counts = sorted({1, machine.usable_cores()})
    parser.add_argument("-t", "--threads", nargs="+", type=positive_int, default=counts, help="(default: one, and all)")
