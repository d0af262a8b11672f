"""The command-line options that every suite has."""

from __future__ import annotations

import argparse

from benchmarks.harness import machine


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_conditions(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-r", "--repeats", type=positive_int, default=5, help="rounds of timing (default: 5)")
    add("--time-limit", type=positive_int, default=120, metavar="SECONDS", help="for each contender (default: 120)")


def add_thread_counts(parser: argparse.ArgumentParser) -> None:
    counts = sorted({1, machine.usable_cores()})
    parser.add_argument("-t", "--threads", nargs="+", type=positive_int, default=counts, help="(default: one, and all)")
