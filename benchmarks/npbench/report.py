"""Results as Markdown and as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

from benchmarks.harness import machine, tables
from benchmarks.harness.records import Result
from benchmarks.npbench.settings import TITLES, Settings

# Which contender's time is set over which.
RATIOS = {
    "NumPy / tanjit": ("numpy", "tanjit"),
    "Numba / tanjit": ("numba", "tanjit"),
    "Numba port / tanjit": ("numba-port", "tanjit"),
    "JAX port / tanjit": ("jax-port", "tanjit"),
    "tanjit on XLA / JAX port": ("xla", "jax-port"),
    "JAX gradient / gradient": ("jax-gradient", "gradient"),
    "gradient / value": ("gradient", "tanjit"),
}


def markdown(results: Sequence[Result], settings: Settings) -> str:
    chosen, kernels = settings.contenders, {"kernel": [result.kernel for result in results]}
    times = {TITLES[name]: tables.column(results, name, tables.milliseconds) for name in chosen}
    for title in ("Numba / tanjit", "tanjit on XLA / JAX port", "gradient / value"):
        if set(RATIOS[title]) <= set(chosen):
            times[title] = tables.ratios(results, *RATIOS[title])
    if "gradient" in chosen:
        times["gradient peak, MB"] = tables.column(results, "gradient", tables.megabytes)
    compilers = [name for name in chosen if name != "numpy"]
    compile_times = {TITLES[name]: tables.column(results, name, tables.compile_seconds) for name in compilers}
    sizes = "".join(f", {name}={value}" for name, value in settings.sizes.items())
    sections = [
        f"Run time in ms: the median call. Preset {settings.preset}{sizes}; rounds: {settings.repeats}; "
        f"threads: {settings.threads}. Of several ports, the fastest right one is shown.",
        tables.table(kernels | times),
        "\n".join(
            f"- {title}: geometric mean {mean:.2f} over {count} of {len(results)} kernels"
            for title, (mean, count) in geometric_means(results).items()
        ),
        "Compile time in s: the first call, less a later one." if compilers else "",
        tables.table(kernels | compile_times) if compilers else "",
        "\n".join(tables.notes(results, TITLES)),
        machine.description(),
    ]
    return "\n\n".join(filter(None, sections))


def as_json(results: Sequence[Result], settings: Settings) -> str:
    means = {title: {"mean": mean, "kernels": count} for title, (mean, count) in geometric_means(results).items()}
    document = {
        "settings": asdict(settings),
        "hardware": machine.hardware(),
        "versions": machine.versions(),
        "geometric_means": means,
        "results": [asdict(result) for result in results],
    }
    return json.dumps(document, indent=1, default=str)


def geometric_means(results: Sequence[Result]) -> dict[str, tuple[float, int]]:
    """The mean of each ratio, and the number of kernels on which both of its contenders were right."""
    means = {title: tables.mean(result.ratio(*pair) for result in results) for title, pair in RATIOS.items()}
    return {title: mean for title, mean in means.items() if mean}
