"""Time contenders in alternating turns, so that a drift in the machine's speed reaches them all."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

TURN_SECONDS = 0.05
CALLS_IN_A_TURN = 25
LONG_CALL_SECONDS = 0.25
"""Warming up is lost in a call that takes this long."""
ENOUGH_SECONDS = 1.0
"""A contender that has been timed for this long sits out the remaining rounds."""

Clock = Callable[[], float]
Turn = Callable[[], list[float]]
"""Runs a contender a few times, and gives the seconds of each call."""


def interleaved(turns: Sequence[Turn], rounds: int) -> Iterator[list[list[float]]]:
    """After each round, the samples so far, by contender."""
    samples: list[list[float]] = [[] for _ in turns]
    gc.collect()
    gc.disable()
    try:
        for start in range(rounds):
            for offset in range(len(turns)):
                k = (start + offset) % len(turns)
                if sum(samples[k]) < ENOUGH_SECONDS:
                    _wait_for_quiet()
                    samples[k] += turns[k]()
            yield samples
    finally:
        gc.enable()


def calling(
    function: Callable[..., Any], inputs: Callable[[], Sequence[Any]], clock: Clock = time.perf_counter
) -> Turn:
    """The turn of a function of this process. `inputs` gives the arguments of each call, and is not timed."""

    def turn() -> list[float]:
        # The first call pays for waking the contender's threads and filling the caches.
        first = timed(function, inputs(), clock)[1]
        if first > LONG_CALL_SECONDS:
            return [first]
        samples: list[float] = []
        deadline = time.perf_counter() + TURN_SECONDS
        while not samples or (len(samples) < CALLS_IN_A_TURN and time.perf_counter() < deadline):
            samples.append(timed(function, inputs(), clock)[1])
        return samples

    return turn


def timed(
    function: Callable[..., Any], arguments: Sequence[Any], clock: Clock = time.perf_counter
) -> tuple[Any, float]:
    """The result and the seconds of a call. Freeing the result is not timed."""
    start = clock()
    result = function(*arguments)
    return result, clock() - start


def _wait_for_quiet(window: float = 0.02, patience: float = 1.0) -> None:
    """Sleep until this process uses no CPU: thread pools spin after their work, OpenBLAS's for about 0.1 s."""
    deadline = time.perf_counter() + patience
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(window)
        if time.process_time() - used < window / 10:
            return
