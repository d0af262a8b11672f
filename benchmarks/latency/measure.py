"""Check and time one case. Our contender is `tanjit`, and what it is held against is `peer`."""

from __future__ import annotations

import compileall
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, require_same, start_up
from benchmarks.harness.records import Conditions, Outcome, Result
from benchmarks.harness.timing import timed
from benchmarks.latency import CALLS, FIRST_CALLS, GROWTHS, growth, programs

CALLS_IN_A_SAMPLE = 20_000


def measure(name: str, settings: Conditions, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    compileall.compile_dir(os.path.dirname(tj.__file__), quiet=1)  # as installing does; importing may not
    if name in CALLS:
        ours, peer = partial(_calls, name, "tanjit"), partial(_calls, name, "numba")
    elif name in FIRST_CALLS:
        ours, peer = partial(_first_call, name, is_cached=True), partial(_first_call, name, is_cached=False)
    elif name in GROWTHS:
        ours, peer = partial(_compilation, name, 10), partial(_compilation, name, 1)
    else:
        ours, peer = partial(_import, "tanjit"), partial(_import, "numba")
    yield from contest(name, [Entry("tanjit", ours), Entry("peer", peer)], settings.repeats, struck)


def _calls(name: str, package: str) -> Admitted:
    function = getattr(programs, name.replace(" ", "_"))
    a, b = (0.3, 0.7) if name == "two floats" else (np.linspace(0, 1, 8), np.linspace(1, 2, 8))
    compiled = importlib.import_module(package).jit(function)
    require_same(function(a, b), np.float64(compiled(a, b)), "the result")

    def sample() -> float:
        """With the loop's own time, which is the same for both."""
        start = time.perf_counter()
        for _ in itertools.repeat(None, CALLS_IN_A_SAMPLE):
            compiled(a, b)
        return (time.perf_counter() - start) / CALLS_IN_A_SAMPLE

    return Admitted(lambda: [sample() for _ in range(10)])


def _in_new_process(*arguments: str, **variables: str) -> list[float]:
    command = [sys.executable, programs.__file__, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return [float(word) for word in done.stdout.split()]


def _import(package: str) -> Admitted:
    importlib.import_module(package)
    return Admitted(lambda: _in_new_process("import", package)[:1])


def _checksum(function: Callable[..., Any], x: Any, *rest: Any, step: float = 1e-6) -> Any:
    """The value plus the derivative along `x`, by central differences."""
    value, ahead, behind = (function(x * scale, *rest) for scale in (1.0, 1 + step, 1 - step))
    return value + (ahead - behind) / (2 * step)


def _require_checksum(found: float, expected: float) -> None:
    if not np.isclose(found, expected, rtol=1e-5):
        raise Rejected(f"the value plus its derivative is {found} in place of {expected}")


def _first_call(name: str, *, is_cached: bool) -> Admitted:
    expected = _checksum(getattr(programs, name), programs.start())

    def turn() -> list[float]:
        with tempfile.TemporaryDirectory() as empty:
            seconds, found = _in_new_process("call", name, **({} if is_cached else {"TANJIT_CACHE_DIR": empty}))
        _require_checksum(found, expected)
        return [seconds]

    turn()
    return Admitted(turn)


def _compilation(name: str, times: int) -> Admitted:
    start_up(tj.jit)

    def turn() -> list[float]:
        function, arguments = growth.program(name, times)
        (value, gradient), seconds = timed(tj.value_and_grad(tj.jit(function, cache=False)), arguments())
        _require_checksum(value + np.sum(gradient * arguments()[0]), _checksum(function, *arguments()))
        return [seconds]

    turn()
    tracemalloc.start()
    turn()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Admitted(turn, peak_bytes=peak)
