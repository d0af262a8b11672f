"""Results as Markdown."""

from __future__ import annotations

import statistics
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from benchmarks.harness import machine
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


def ratios(results: Sequence[Result], above: str, below: str) -> list[str]:
    """A column of one contender's time over another's."""
    return [number(result.ratio(above, below)) for result in results]


def with_mean_and_worst(found: Sequence[float | None], worst: Callable[..., float] = min) -> list[str]:
    """A column of ratios, with two more rows."""
    ends = (average[0], worst(filter(None, found))) if (average := mean(found)) else (None, None)
    return [number(ratio) for ratio in (*found, *ends)]


def mean(found: Iterable[float | None]) -> tuple[float, int] | None:
    """The geometric mean of the ratios that there are, and their number."""
    known = [ratio for ratio in found if ratio]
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


def conclude(results: Sequence[Result], *sections: str, titles: Mapping[str, str] | None = None) -> int:
    """Print the sections, what was not timed, and the machine. Give the exit status, which is 1 for a fault of ours."""
    untimed = "\n".join(dict.fromkeys(notes(results, titles or {})))
    print(*filter(None, [*sections, untimed, machine.description()]), sep="\n\n")
    return int(any(result.faulty for result in results))
