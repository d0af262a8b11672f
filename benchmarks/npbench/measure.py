"""Check and time one kernel under every contender."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, peak_bytes
from benchmarks.harness.records import OURS, Outcome, Result, Status
from benchmarks.harness.timing import calling, timed
from benchmarks.npbench.answers import Answer, answer, as_tuple, mismatch
from benchmarks.npbench.checkout import Arguments, Kernel
from benchmarks.npbench.contenders import BUILDERS, Case, variants
from benchmarks.npbench.inputs import copied, is_float_array, perturbed, refill
from benchmarks.npbench.settings import Settings


def measure(name: str, settings: Settings, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    yield Result(name, [], "running NumPy for reference")
    kernel = Kernel.read(settings.checkout, name)
    reference = kernel.function("numpy")
    stock = kernel.stock_arguments(settings.preset, settings.sizes)
    case = Case(kernel, answer(reference, stock), answer(reference, perturbed(stock)), settings.numba_cache)
    # All use the same buffers, and so the same alignment.
    buffers = copied(stock)
    entries = [
        Entry(contender, partial(_admit, case, contender, variant, buffers, settings), variant)
        for contender in settings.contenders
        for variant in variants(case, contender)
    ]
    yield from contest(name, entries, settings.repeats, struck)


def _admit(case: Case, name: str, variant: str, buffers: Arguments, settings: Settings) -> Admitted:
    contender = BUILDERS[name](case, variant)
    clock = time.process_time if settings.by_cpu_time else time.perf_counter
    trials = {"stock": case.stock, "perturbed": case.perturbed}
    # NumPy is the reference itself.
    count = 0 if name == "numpy" else 1 if settings.surveyed and name not in OURS else 2
    durations = []
    for label, expected in list(trials.items())[:count]:
        inputs = contender.transfer(expected.before) if contender.transfer else refill(buffers, expected.before)
        try:
            results, seconds = timed(contender.call, inputs, clock)
            status, fault = contender.judge(expected, Answer(expected.before, inputs, as_tuple(results)))
        except contender.refusals as error:
            raise Rejected(f"{type(error).__name__}: {error}", Status.REFUSED) from None
        finally:
            refill(buffers, case.stock.before, () if contender.transfer else None)
        if status is Status.WRONG and _is_chaotic(case, expected):
            raise Rejected(f"on {label} inputs, one ULP changes NumPy's own answer too", Status.UNVERIFIED)
        if status is not Status.RIGHT:
            raise Rejected(f"on {label} inputs, {fault}", status)
        durations.append(seconds)

    own = contender.transfer and contender.transfer(case.stock.before)
    is_cold = durations and not (settings.numba_cache and name.startswith("numba"))
    return Admitted(
        calling(contender.call, lambda: refill(own or buffers, case.stock.before, case.stock.written), clock),
        first_call=durations[0] if is_cold else None,
        peak_bytes=peak_bytes(contender.call, buffers) if name in ("tanjit", "gradient") else None,
        compile_seconds=contender.compile_seconds,
    )


def _is_chaotic(case: Case, expected: Answer) -> bool:
    nudged = tuple(x * (1 + np.finfo(x.dtype).eps) if is_float_array(x) else x for x in expected.before)
    found = answer(case.kernel.function("numpy"), nudged)
    return bool(mismatch(expected, found, case.kernel.slack, same_dtypes=True))
