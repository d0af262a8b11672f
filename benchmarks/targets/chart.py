"""Every kernel behind every target, as a dot on one axis of speed."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.targets.table import Results, Target, thread_title


def draw(targets: Sequence[Target], results: Results, thread_counts: Sequence[int], file: Path) -> None:
    def gains(target: Target, threads: int) -> list[float]:
        ratios = filter(None, map(target.ratio, target.pairs(results, threads)))
        return [ratio if target.gain else 1 / ratio for ratio in ratios]

    shown = [target for target in targets if any(gains(target, threads) for threads in thread_counts)]
    figure = Figure(figsize=(9, 1.2 + 0.5 * len(shown)), layout="constrained")
    axes, rng, lane = figure.subplots(), np.random.default_rng(0), 0.7 / len(thread_counts)
    for row, target in enumerate(shown):
        for k, threads in enumerate(thread_counts):
            if dots := gains(target, threads):
                y = row + lane * (k + 0.5) - 0.35
                axes.plot(dots, y + lane * rng.uniform(-0.3, 0.3, len(dots)), ".", color=f"C{k}", alpha=0.45, mew=0)
                axes.plot(statistics.geometric_mean(dots), y, "D", color=f"C{k}", mec="k", ms=6, zorder=3)
        if target.goal:
            axes.vlines(target.goal if target.gain else 1 / target.goal, row - 0.42, row + 0.42, "k")
    axes.axvline(1, color="0.6", linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlabel="Their time over ours: to the right, tanjit is faster", ylim=(len(shown) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(shown)), [f"{each.work}\nagainst {each.against}".replace("`", "") for each in shown])
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    marks = {f"A kernel, {thread_title(n)}": {"marker": ".", "color": f"C{k}"} for k, n in enumerate(thread_counts)}
    marks["Geometric mean"] = {"marker": "D", "color": "w", "mec": "k"}
    marks["Target"] = {"marker": "|", "color": "k", "ms": 12, "mew": 1.5}
    handles = [Line2D([], [], linestyle="", label=label, **style) for label, style in marks.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.savefig(file, dpi=100)
