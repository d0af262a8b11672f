"""Check and time one kernel under every contender."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, peak_bytes
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.harness.timing import calling, timed
from benchmarks.npbench.answers import Answer, answer, as_tuple
from benchmarks.npbench.checkout import Arguments, Kernel
from benchmarks.npbench.contenders import BUILDERS, Case, variants
from benchmarks.npbench.inputs import copied, perturbed, refill
from benchmarks.npbench.settings import Settings


def measure(name: str, settings: Settings, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    yield Result(name, [], "running NumPy for reference")
    kernel = Kernel.read(settings.checkout, name)
    reference = kernel.function("numpy")
    stock = kernel.stock_arguments(settings.preset, settings.sizes)
    case = Case(kernel, answer(reference, stock), answer(reference, perturbed(stock)))
    # All use the same buffers, and so the same alignment.
    buffers = copied(stock)
    entries = [
        Entry(contender, partial(_admit, case, contender, variant, buffers), variant)
        for contender in settings.contenders
        for variant in variants(case, contender)
    ]
    yield from contest(name, entries, settings.repeats, struck)


def _admit(case: Case, name: str, variant: str, buffers: Arguments) -> Admitted:
    contender = BUILDERS[name](case, variant)
    durations = []
    for label, expected in (("stock", case.stock), ("perturbed", case.perturbed)):
        inputs = contender.transfer(copied(expected.before))
        try:
            results, seconds = timed(contender.call, inputs)
        except contender.refusals as error:
            raise Rejected(f"{type(error).__name__}: {error}", Status.REFUSED) from None
        durations.append(seconds)
        status, fault = contender.judge(expected, Answer(expected.before, inputs, as_tuple(results)))
        if status is not Status.RIGHT:
            raise Rejected(f"on {label} inputs, {fault}", status)
    return Admitted(
        calling(contender.call, lambda: contender.transfer(refill(buffers, case.stock.before))),
        first_call=None if name == "numpy" else durations[0],
        peak_bytes=peak_bytes(contender.call, copied(case.stock.before)) if name == "gradient" else None,
    )
