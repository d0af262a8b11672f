"""Results as Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from benchmarks.gradbench.settings import PAIRS, Settings
from benchmarks.harness import tables
from benchmarks.harness.records import Result

TOOLS = {"manual": "C++", "tanjit": "tanjit", "jax": "JAX"}
ORDERS = ("value", "derivative")
TITLES = {name: f"{TOOLS[tool]} {ORDERS[k]}" for tool, pair in PAIRS.items() for k, name in enumerate(pair)}


def ratio(result: Result, above: str, below: str, order: int) -> float | None:
    """One tool's time over another's. The gradient of ode has none: it is zero, and the C++ uses a closed form."""
    return None if order and result.kernel == "ode" else result.ratio(PAIRS[above][order], PAIRS[below][order])


def markdown(results: Sequence[Result], settings: Settings) -> str:
    tools = [tool for tool in TOOLS if tool != "jax" or settings.with_jax]
    sections = []
    for order, what in enumerate(ORDERS):
        columns = {"problem": [result.kernel for result in results]}
        columns |= {TOOLS[tool]: tables.column(results, PAIRS[tool][order], tables.milliseconds) for tool in tools}
        means = []
        for above, below in (("tanjit", "manual"), ("jax", "tanjit")):
            title, ratios = f"{TOOLS[above]} / {TOOLS[below]}", [ratio(each, above, below, order) for each in results]
            if mean := tables.mean(ratios):
                columns[title] = list(map(tables.number, ratios))
                means.append(f"- {title}: geometric mean {mean[0]:.2f} over {mean[1]} of {len(results)} problems")
        for tool in tools[1:]:
            columns[f"{TOOLS[tool]} compile, s"] = tables.column(results, PAIRS[tool][order], tables.compile_seconds)
        if order:
            columns["tanjit peak, MB"] = tables.column(results, "gradient", tables.megabytes)
        heading = f"The {what}, in ms: the median call. Sizes: {settings.preset}; threads: {settings.threads}."
        sections += [heading, tables.table(columns), "\n".join(means)]
    return "\n\n".join(filter(None, [*sections, "\n".join(tables.notes(results, TITLES))]))
