"""Results as Markdown and as JSON."""

from __future__ import annotations

import json
import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from benchmarks.npbench import machine
from benchmarks.npbench.records import Outcome, Result, Settings, Status

TITLES = {
    "numpy": "NumPy",
    "tanjit": "tanjit",
    "gradient": "gradient",
    "numba": "Numba",
    "numba-port": "Numba port",
    "jax-port": "JAX port",
}
# The contender whose time is set over tanjit's.
RATIOS = {
    "numpy": "NumPy / tanjit",
    "numba": "Numba / tanjit",
    "numba-port": "Numba port / tanjit",
    "jax-port": "JAX port / tanjit",
    "gradient": "gradient / value",
}

Columns = dict[str, list[str]]


def markdown(results: Sequence[Result], settings: Settings) -> str:
    chosen = settings.contenders
    times = {TITLES[name]: _column(results, name, _milliseconds) for name in chosen}
    for name in ("numba", "gradient"):
        if name in chosen and "tanjit" in chosen:
            times[RATIOS[name]] = [_number(_ratio(result, name)) for result in results]
    if "gradient" in chosen:
        times["gradient peak, MB"] = _column(results, "gradient", _megabytes)
    compile_times = {TITLES[name]: _column(results, name, _compile_seconds) for name in chosen if name != "numpy"}
    sizes = "".join(f", {name}={value}" for name, value in settings.sizes.items())
    sections = [
        f"Run time in ms: the median call. Preset {settings.preset}{sizes}; rounds: {settings.repeats}; "
        f"threads: {settings.threads}. Of several ports, the fastest right one is shown.",
        _table(results, times),
        "\n".join(
            f"- {RATIOS[name]}: geometric mean {mean:.2f} over {count} of {len(results)} kernels"
            for name, (mean, count) in geometric_means(results).items()
        ),
        "Compile time in s: the first call, less a later one." if compile_times else "",
        _table(results, compile_times) if compile_times else "",
        "\n".join(_notes(results)),
        f"{machine.hardware()}. {', '.join(f'{name} {version}' for name, version in machine.versions().items())}.",
    ]
    return "\n\n".join(filter(None, sections))


def as_json(results: Sequence[Result], settings: Settings) -> str:
    means = {RATIOS[name]: {"mean": mean, "kernels": count} for name, (mean, count) in geometric_means(results).items()}
    document = {
        "settings": asdict(settings),
        "hardware": machine.hardware(),
        "versions": machine.versions(),
        "geometric_means": means,
        "results": [asdict(result) for result in results],
    }
    return json.dumps(document, indent=1, default=str)


def geometric_means(results: Sequence[Result]) -> dict[str, tuple[float, int]]:
    """Each contender's time over tanjit's, and the number of kernels on which both were right."""
    ratios = {name: [ratio for result in results if (ratio := _ratio(result, name))] for name in RATIOS}
    return {name: (statistics.geometric_mean(own), len(own)) for name, own in ratios.items() if own}


def _ratio(result: Result, contender: str) -> float | None:
    theirs, ours = result.seconds(contender), result.seconds("tanjit")
    return theirs / ours if theirs and ours else None


def _number(value: float | None, unit: float = 1.0) -> str:
    if value is None:
        return "-"
    value /= unit
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _milliseconds(outcome: Outcome) -> str:
    return _number(outcome.seconds, 1e-3) if outcome.status is Status.RIGHT else outcome.status.value


def _megabytes(outcome: Outcome) -> str:
    return _number(outcome.peak_bytes, 1e6)


def _compile_seconds(outcome: Outcome) -> str:
    return _number(outcome.compile_seconds)


def _column(results: Sequence[Result], contender: str, cell: Callable[[Outcome], str]) -> list[str]:
    return [cell(outcome) if (outcome := result.best(contender)) else "-" for result in results]


def _table(results: Sequence[Result], columns: Columns) -> str:
    names = ["kernel", *(result.kernel for result in results)]
    width = max(map(len, names))
    padded = [[name.ljust(width) for name in names]]
    for title, cells in columns.items():
        width = max(map(len, [title, *cells]))
        padded.append([cell.rjust(width) for cell in [title, *cells]])
    head, *body = zip(*padded)
    rule = ("-" * len(head[0]), *("-" * (len(title) - 1) + ":" for title in head[1:]))
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])


def _notes(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        if result.unfinished:
            yield f"- {result.kernel}: {result.unfinished}"
        for outcome in result.outcomes:
            if outcome.detail:
                who = TITLES[outcome.contender] + (f" ({outcome.variant})" if outcome.variant != "numpy" else "")
                yield f"- {result.kernel}, {who}, {outcome.status}: {textwrap.shorten(outcome.detail, 200)}"
