"""Time contenders in alternating turns, so that a drift in the machine's speed reaches them all."""

from __future__ import annotations

import gc
import time
from collections.abc import Sequence

from benchmarks.npbench.checkout import Arguments
from benchmarks.npbench.contenders import Contender
from benchmarks.npbench.inputs import copied, refill

TURN_SECONDS = 0.05
CALLS_IN_A_TURN = 25


def interleaved(contenders: Sequence[Contender], arguments: Arguments, rounds: int) -> list[list[float]]:
    """The seconds of each timed call, by contender. All use the same buffers, and so the same alignment."""
    buffers = copied(arguments)
    samples: list[list[float]] = [[] for _ in contenders]
    gc.collect()
    gc.disable()
    try:
        for start in range(rounds):
            for turn in range(len(contenders)):
                k = (start + turn) % len(contenders)
                samples[k] += _turn(contenders[k], buffers, arguments)
    finally:
        gc.enable()
    return samples


def _turn(contender: Contender, buffers: Arguments, arguments: Arguments) -> list[float]:
    _wait_for_quiet()
    # The first call pays for waking the contender's threads and filling the caches, and is dropped.
    _time_call(contender, buffers, arguments)
    samples: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while not samples or (len(samples) < CALLS_IN_A_TURN and time.perf_counter() < deadline):
        samples.append(_time_call(contender, buffers, arguments))
    return samples


def _time_call(contender: Contender, buffers: Arguments, arguments: Arguments) -> float:
    inputs = contender.transfer(refill(buffers, arguments))
    start = time.perf_counter()
    result = contender.call(*inputs)
    seconds = time.perf_counter() - start
    del result  # Held until here so that freeing it is not timed.
    return seconds


def _wait_for_quiet(window: float = 0.02, patience: float = 1.0) -> None:
    """Sleep until this process uses no CPU: thread pools spin after their work, OpenBLAS's for about 0.1 s."""
    deadline = time.perf_counter() + patience
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(window)
        if time.process_time() - used < window / 10:
            return
