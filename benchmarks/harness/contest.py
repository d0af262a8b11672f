"""Check each contender's answer, and then time those that were right side by side."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness.comparing import difference
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.harness.timing import Turn, interleaved
from tanjit.backends.cpu.engine import engine


class Rejected(Exception):
    """Why a contender is not timed."""

    def __init__(self, detail: str, status: Status = Status.WRONG) -> None:
        super().__init__(detail)
        self.status = status


def require_same(expected: Any, found: Any, what: str) -> None:
    """Reject the contender unless the two agree. A dict is compared at the keys that are expected."""
    if isinstance(expected, dict):
        for key, part in expected.items():
            require_same(part, found[key], f"{what}[{key!r}]")
    elif how := difference(expected, found):
        raise Rejected(f"{what} {how}")


@dataclass(frozen=True)
class Admitted:
    """A contender that answered rightly. `first_call` is in seconds, and None if that call compiled nothing."""

    turn: Turn
    first_call: float | None = None
    peak_bytes: int | None = None
    compile_seconds: float | None = None
    """Where compiling was timed by itself."""


@dataclass(frozen=True)
class Entry:
    """`admit` builds the contender and checks its answer."""

    contender: str
    admit: Callable[[], Admitted]
    variant: str = ""


def contest(kernel: str, entries: Iterable[Entry], rounds: int, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    """Yield the result so far before each step, so that a crash can be placed, and last the whole of it.

    The contender being checked stands last in it, as failed. Those of `struck` are reported as they are, and not run.
    """
    outcomes = list(struck)
    right: list[tuple[Outcome, Admitted]] = []
    for entry in entries:
        if any((entry.contender, entry.variant) == (each.contender, each.variant) for each in struck):
            continue
        outcome = Outcome(entry.contender, entry.variant, Status.FAILED)
        outcomes.append(outcome)
        yield Result(kernel, outcomes, f"checking {entry.contender}" + f" ({entry.variant})" * bool(entry.variant))
        try:
            right.append((outcome, entry.admit()))
            outcome.status = Status.RIGHT
        except Exception as error:
            outcome.status, outcome.detail = _cause(error)

    yield Result(kernel, outcomes, "timing")
    for samples in interleaved([admitted.turn for _, admitted in right], rounds):
        for (outcome, admitted), own in zip(right, samples):
            outcome.samples, outcome.seconds, outcome.peak_bytes = own, statistics.median(own), admitted.peak_bytes
            outcome.compile_seconds = admitted.compile_seconds
            if admitted.first_call is not None and admitted.compile_seconds is None:
                outcome.compile_seconds = max(admitted.first_call - outcome.seconds, 0.0)
        yield Result(kernel, outcomes, "timing")
    yield Result(kernel, outcomes)


def _cause(error: Exception) -> tuple[Status, str]:
    if isinstance(error, Rejected):
        return error.status, str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in ("numba", "jax", "diffrax", "casadi"):
        return Status.ABSENT, ""
    return Status.REFUSED if isinstance(error, tj.CompileError) else Status.FAILED, f"{type(error).__name__}: {error}"


@functools.cache
def start_up(jit: Callable[..., Any]) -> None:
    """Compile something trivial, so that no kernel's compile time counts the start of its compiler."""
    jit(lambda x: (x + x).sum())(np.ones(8))


def peak_bytes(compiled: Callable[..., Any], arguments: Sequence[Any]) -> int:
    """The most that compiled code holds at once: the tape, but also copies of arguments and the gradients."""
    peak = engine().peak_bytes
    peak.value = 0
    compiled(*arguments)
    return int(peak.value)
