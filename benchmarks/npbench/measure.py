"""Check and time one kernel under every contender."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

from benchmarks.npbench.answers import Answer, answer, as_tuple
from benchmarks.npbench.checkout import Kernel
from benchmarks.npbench.contenders import BUILDERS, Case, Contender, variants
from benchmarks.npbench.inputs import copied, perturbed
from benchmarks.npbench.records import Outcome, Result, Settings, Status
from benchmarks.npbench.timing import interleaved
from tanjit.backends.llvm.engine import engine


def measure(name: str, settings: Settings) -> Iterator[Result]:
    """Yield the result so far before each step, so that a crash can be placed, and last the whole of it."""
    outcomes: list[Outcome] = []
    yield Result(name, outcomes, "running NumPy for reference")
    kernel = Kernel.read(settings.checkout, name)
    reference = kernel.function("numpy")
    stock = kernel.stock_arguments(settings.preset, settings.sizes)
    case = Case(kernel, answer(reference, stock), answer(reference, perturbed(stock)))

    right: list[tuple[Outcome, Contender, float]] = []
    for contender_name in settings.contenders:
        for variant in variants(case, contender_name):
            yield Result(name, outcomes, f"checking {contender_name} ({variant})")
            outcome = Outcome(contender_name, variant, Status.RIGHT)
            outcomes.append(outcome)
            if admitted := _admit(case, outcome):
                right.append((outcome, *admitted))

    yield Result(name, outcomes, "timing")
    samples = interleaved([contender for _, contender, _ in right], stock, settings.repeats)
    for (outcome, _, first_call), own in zip(right, samples):
        outcome.samples = own
        outcome.seconds = statistics.median(own)
        if outcome.contender != "numpy":
            outcome.compile_seconds = max(first_call - outcome.seconds, 0.0)
    yield Result(name, outcomes)


def _admit(case: Case, outcome: Outcome) -> tuple[Contender, float] | None:
    """Fill in the outcome's status. If it is right, give the contender and the seconds of its first call."""
    refusals: tuple[type[Exception], ...] = ()
    durations = []
    try:
        contender = BUILDERS[outcome.contender](case, outcome.variant)
        refusals = contender.refusals
        for label, expected in (("stock", case.stock), ("perturbed", case.perturbed)):
            inputs = contender.transfer(copied(expected.before))
            start = time.perf_counter()
            results = as_tuple(contender.call(*inputs))
            durations.append(time.perf_counter() - start)
            outcome.status, fault = contender.judge(expected, Answer(expected.before, inputs, results))
            if outcome.status is not Status.RIGHT:
                outcome.detail = f"on {label} inputs, {fault}"
                return None
        if outcome.contender == "gradient":
            outcome.peak_bytes = _peak_bytes(contender, case)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in ("numba", "jax"):
            outcome.status = Status.ABSENT
        else:
            outcome.status = Status.REFUSED if isinstance(error, refusals) else Status.FAILED
            outcome.detail = f"{type(error).__name__}: {error}"
        return None
    return contender, durations[0]


def _peak_bytes(contender: Contender, case: Case) -> int:
    """The most that compiled code holds at once: the tape, but also copies of arguments and the gradients."""
    peak = engine().peak_bytes
    peak.value = 0
    contender.call(*copied(case.stock.before))
    return int(peak.value)
