"""Check and time one problem under every tool. The hand-written C++ gives the answers that the others must give."""

from __future__ import annotations

import importlib
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import ode
from benchmarks.gradbench.settings import PAIRS, Settings, program
from benchmarks.gradbench.workloads import PROBLEMS, Workload
from benchmarks.harness import timing
from benchmarks.harness.contest import Admitted, Entry, contest, peak_bytes, require_same, start_up
from benchmarks.harness.records import Outcome, Result

WITHOUT_JAX = ("det",)
"""JAX can only unroll a recursion, here into millions of operations."""


def measure(name: str, settings: Settings, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    yield Result(name, [], "running the C++ for reference")
    work = PROBLEMS[name].workload(settings.preset)
    with tempfile.TemporaryDirectory() as folder:
        message = Path(folder, "input.json")
        runs = {"min_runs": 1, "min_seconds": 2 * timing.TURN_SECONDS}
        message.write_text(json.dumps({**work.message, **runs}, default=np.ndarray.tolist))
        entries = []
        for order, function in enumerate(PROBLEMS[name].functions):
            manual = partial(_run_manual, program(settings.checkout, name), message, function)
            expected = manual()[0]
            entries.append(Entry(PAIRS["manual"][order], partial(Admitted, partial(_manual_turn, manual))))
            entries.append(Entry(PAIRS["tanjit"][order], partial(_admit_ours, name, order, work, expected)))
            if settings.with_jax and name not in WITHOUT_JAX:
                admit = partial(_admit_jax, settings.checkout, name, order, work, expected)
                entries.append(Entry(PAIRS["jax"][order], admit))
        yield from contest(name, entries, settings.repeats, struck)


def _run_manual(path: Path, message: Path, function: str) -> tuple[Any, list[float]]:
    """The answer, and the seconds of each call by the program's own clock."""
    printed = subprocess.run([path, message, function], stdout=subprocess.PIPE, check=True).stdout
    output, *timings = map(json.loads, printed.splitlines())
    return output, [each["nanoseconds"] / 1e9 for each in timings if each["name"] == "evaluate"]


def _manual_turn(run: Callable[[], tuple[Any, list[float]]]) -> list[float]:
    first, *later = run()[1]
    return later[-timing.CALLS_IN_A_TURN :] or [first]


def _admit_ours(name: str, order: int, work: Workload, expected: Any) -> Admitted:
    start_up(tj.jit)
    problem = importlib.import_module(f"benchmarks.gradbench.problems.{name}")
    compiled = problem.derivative if order else tj.jit(problem.objective)
    result, seconds = timing.timed(compiled, work.arguments)
    require_same(expected, (work.derivative_output if order else work.value_output)(result), "the output")
    if order and problem is ode:
        _check_by_complex_step()
    peak = peak_bytes(compiled, work.arguments) if order else None
    return Admitted(timing.calling(compiled, lambda: work.arguments), seconds, peak)


def _check_by_complex_step() -> None:
    """At GradBench's sizes the gradient of ode is zero, which proves nothing. In a short chain it is not."""
    x, steps = np.linspace(0.5, 1.5, 8), 5
    expected = [ode.last(x + 1e-30j * unit, steps).imag / 1e-30 for unit in np.eye(len(x))]
    require_same(expected, ode.derivative(x, steps), "the gradient of a short chain")


def _admit_jax(checkout: Path, name: str, order: int, work: Workload, expected: Any) -> Admitted:
    from benchmarks.gradbench import with_jax

    call, arguments, output = with_jax.contender(checkout, name, order, work)
    result, seconds = timing.timed(call, arguments)
    require_same(expected, output(result), "the output")
    return Admitted(timing.calling(call, lambda: arguments), seconds)
