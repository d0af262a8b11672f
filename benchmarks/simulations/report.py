"""A row for each program, with what threads gain, and the means."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from benchmarks.harness import tables
from benchmarks.harness.records import Result

TITLES = {"tanjit": "value", "gradient": "gradient", "jax-port": "JAX value", "jax-gradient": "JAX gradient"}


def markdown(results: Mapping[int, Sequence[Result]]) -> str:
    """`results` has the same programs for each number of threads."""
    (fewest, first), *others = sorted(results.items())
    columns = {"program": [*(result.kernel for result in first), "geometric mean", "worst"]}

    def cells(title: str, contender: str, cell: Callable[..., str]) -> None:
        columns[title] = [*tables.column(first, contender, cell), "", ""]

    def ratios(title: str, found: Sequence[float | None], worst: Callable[..., float] = min) -> None:
        columns[title] = tables.with_mean_and_worst(found, worst)

    def gains(contender: str) -> None:
        for threads, own in others:
            pairs = [(a.seconds(contender), b.seconds(contender)) for a, b in zip(first, own, strict=True)]
            ratios(f"{TITLES[contender]}'s gain, {threads}", [a / b if a and b else None for a, b in pairs])

    for contender in ("tanjit", "gradient"):
        cells(f"{TITLES[contender]}, ms", contender, tables.milliseconds)
        gains(contender)
    ratios("cost in values", [result.ratio("gradient", "tanjit") for result in first], max)
    cells("peak MB", "gradient", tables.megabytes)
    ratios("JAX value / ours", [result.ratio("jax-port", "tanjit") for result in first])
    cells("JAX gradient, ms", "jax-gradient", tables.milliseconds)
    for threads, own in sorted(results.items()):
        ratios(f"JAX gradient / ours, {threads}", [result.ratio("jax-gradient", "gradient") for result in own])
    cells("JAX peak MB", "jax-gradient", tables.megabytes)
    legend = (
        f"A title ends in its number of threads, unless that is {fewest}. A gain is the time on {fewest} over that on"
        " more. Peaks are those of the gradients."
    )
    return f"### Simulations\n\n{legend}\n\n{tables.table(columns)}"
