"""Results as Markdown."""

from __future__ import annotations

import statistics
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from benchmarks.harness.records import Outcome, Result, Status


def table(columns: Mapping[str, Sequence[str]], text_columns: int = 1) -> str:
    """The first `text_columns` are aligned to the left, and the others to the right."""
    padded = []
    for k, (title, cells) in enumerate(columns.items()):
        width = max(map(len, [title, *cells, "--"]))
        pad, rule = (str.ljust, "-" * width) if k < text_columns else (str.rjust, "-" * (width - 1) + ":")
        padded.append([pad(cell, width) for cell in [title, rule, *cells]])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def number(value: float | None, unit: float = 1.0) -> str:
    if value is None:
        return "-"
    value /= unit
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def milliseconds(outcome: Outcome) -> str:
    return number(outcome.seconds, 1e-3) if outcome.status is Status.RIGHT else outcome.status.value


def megabytes(outcome: Outcome) -> str:
    return number(outcome.peak_bytes, 1e6)


def compile_seconds(outcome: Outcome) -> str:
    return number(outcome.compile_seconds)


def column(results: Sequence[Result], contender: str, cell: Callable[[Outcome], str]) -> list[str]:
    return [cell(outcome) if (outcome := result.best(contender)) else "-" for result in results]


def mean(ratios: Iterable[float | None]) -> tuple[float, int] | None:
    """The geometric mean of the ratios that there are, and their number."""
    known = [ratio for ratio in ratios if ratio]
    return (statistics.geometric_mean(known), len(known)) if known else None


def notes(results: Iterable[Result], titles: Mapping[str, str]) -> Iterator[str]:
    """A line for each thing that was not timed."""
    for result in results:
        if result.unfinished:
            yield f"- {result.kernel}: {result.unfinished}"
        for outcome in result.outcomes:
            if outcome.detail:
                who = titles.get(outcome.contender, outcome.contender)
                who += f" ({outcome.variant})" if outcome.variant not in ("", "numpy") else ""
                yield f"- {result.kernel}, {who}, {outcome.status}: {textwrap.shorten(outcome.detail, 200)}"
