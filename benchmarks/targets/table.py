"""The targets, and how far the stored results meet them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.gradbench.report import TITLES as GRADBENCH_TITLES
from benchmarks.harness import tables
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.npbench.settings import TITLES
from benchmarks.npbench.survey import PEERS
from benchmarks.targets.plan import SMALLEST

Results = Mapping[tuple[str, int], Mapping[str, Result | None]]
"""By series and number of threads, and then by kernel. None stands for a job that has not been run."""


@dataclass(frozen=True)
class Pair:
    """One kernel's side-by-side times. A side that has none says why."""

    kernel: str
    ours: float | str
    theirs: float | str
    peer: str = ""
    peak_bytes: int | None = None
    """Ours."""


@dataclass(frozen=True)
class Target:
    """If it is a `gain`, their time over ours should reach `goal`. Otherwise ours over theirs should stay within it."""

    work: str
    against: str
    series: str
    ours: str
    theirs: tuple[str, ...]
    goal: float | None
    gain: bool = True
    bound: float | None = None
    """The same for the worst kernel."""
    compiling: bool = False
    counts: Callable[[str], bool] = lambda kernel: True

    @property
    def wording(self) -> str:
        if self.goal is None:
            return "none"
        sign, beyond = ("≥", "under") if self.gain else ("≤", "over")
        return f"{sign} {self.goal:g}" + (f", none {beyond} {self.bound:g}" if self.bound else "")

    def is_within(self, ratio: float, limit: float | None) -> bool:
        return limit is None or (ratio >= limit if self.gain else ratio <= limit)

    @property
    def quotient(self) -> str:
        return "theirs / ours" if self.gain else "ours / theirs"

    def pairs(self, results: Results, threads: int) -> Iterator[Pair]:
        for kernel, result in results.get((self.series, threads), {}).items():
            if not self.counts(kernel):
                continue
            if result is None or not result.outcomes:
                yield Pair(kernel, "not run" if result is None else "stopped", "-")
            elif (ours := result.best(self.ours)) and ours.status is not Status.TOO_LARGE:
                theirs = result.best(*self.theirs)
                peer = _name(theirs) if theirs and theirs.seconds and len(self.theirs) > 1 else ""
                yield Pair(
                    kernel,
                    self._time(ours),
                    self._time(theirs) if theirs else Status.NO_PORT.value,
                    peer,
                    ours.peak_bytes,
                )

    def _time(self, outcome: Outcome) -> float | str:
        seconds = outcome.compile_seconds if self.compiling else outcome.seconds
        return seconds or ("-" if outcome.status is Status.RIGHT else outcome.status.value)

    def ratio(self, pair: Pair) -> float | None:
        if isinstance(pair.ours, str) or isinstance(pair.theirs, str):
            return None
        return pair.theirs / pair.ours if self.gain else pair.ours / pair.theirs


def _name(peer: Outcome) -> str:
    return TITLES[peer.contender] if peer.variant == "numpy" else f"port {peer.variant}"


def targets(presets: Sequence[str]) -> list[Target]:
    small, best = f"npbench {SMALLEST}", "the best of NumPy, Numba and the ports"

    def not_ode(problem: str) -> bool:
        """Its gradient is zero, and the C++ uses a closed form."""
        return problem != "ode"

    return [
        *(Target(f"NPBench {p}, values", best, f"npbench {p}", "tanjit", PEERS, 3, bound=0.8) for p in presets),
        Target("NPBench gradients", "`jax.grad` of the ports", small, "gradient", ("jax-gradient",), 5),
        Target("NPBench gradients", "our own value", small, "gradient", ("tanjit",), 2.8, gain=False),
        Target("Corpus gradients", "NumPy's value", "corpus", "gradient", ("numpy",), 20),
        Target("Simulations' gradients", "our own value", "simulations", "gradient", ("tanjit",), 3, False, bound=6),
        Target(
            "Simulations' gradients",
            "`jax.grad` of our ports",
            "simulations",
            "gradient",
            ("jax-gradient",),
            6,
            bound=1.5,
        ),
        Target("GradBench values", "its C++", "gradbench", "tanjit", ("manual",), 0.67),
        Target(
            "GradBench derivatives",
            "its C++",
            "gradbench",
            "gradient",
            ("manual-gradient",),
            0.67,
            counts=not_ode,
        ),
        Target("GradBench derivatives", "JAX", "gradbench", "gradient", ("jax-gradient",), None, counts=not_ode),
        Target("Cold compile, values", "JAX", small, "tanjit", ("jax-port",), 2, compiling=True),
        Target("Cold compile, gradients", "JAX", small, "gradient", ("jax-gradient",), 2, compiling=True),
        Target("A call", "Numba", "calls", "tanjit", ("peer",), 1),
        Target("First call, from the cache", "an empty cache", "first-calls", "tanjit", ("peer",), 10),
        Target("`import tanjit`", "`import numba`", "import", "tanjit", ("peer",), 3),
        Target("Compiling ten times the code", "the usual size", "growth", "tanjit", ("peer",), 12, gain=False),
    ]


def _verdict(target: Target, pairs: Sequence[Pair]) -> str:
    """The mean and the worst, and whether the target holds. It can't while we lack a time for any kernel."""
    ratios = [ratio for ratio in map(target.ratio, pairs) if ratio]
    if not (found := tables.mean(ratios)):
        return "not run"
    mean, worst = found[0], min(ratios) if target.gain else max(ratios)
    met = target.is_within(mean, target.goal) and target.is_within(worst, target.bound)
    complete = not any(isinstance(pair.ours, str) for pair in pairs)
    word = "" if target.goal is None else ", incomplete" if not complete else ", met" if met else ", missed"
    return f"**{tables.number(mean)}**{word} (worst {tables.number(worst)}; {len(ratios)} of {len(pairs)})"


def thread_title(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def summary(chosen: Sequence[Target], results: Results, thread_counts: Sequence[int]) -> str:
    columns = {
        "work": [target.work for target in chosen],
        "against": [target.against for target in chosen],
        "ratio of times": [target.quotient for target in chosen],
        "target": [target.wording for target in chosen],
    }
    for threads in thread_counts:
        columns[thread_title(threads)] = [_verdict(each, list(each.pairs(results, threads))) for each in chosen]
    return tables.table(columns, len(columns))


def details(target: Target, results: Results, thread_counts: Sequence[int]) -> str:
    """A row for each kernel, or nothing if none has been run."""
    pairs = {threads: {pair.kernel: pair for pair in target.pairs(results, threads)} for threads in thread_counts}
    kernels = list(dict.fromkeys(k for own in pairs.values() for k, pair in own.items() if pair.ours != "not run"))
    if not kernels:
        return ""

    def cell(time: float | str) -> str:
        return time if isinstance(time, str) else tables.number(time, 1e-3)

    columns = {"kernel": kernels}
    for threads, own in pairs.items():
        rows = [own.get(kernel) or Pair(kernel, "-", "-") for kernel in kernels]
        columns[f"ours, {thread_title(threads)}"] = [cell(row.ours) for row in rows]
        columns[f"theirs, {threads}"] = [cell(row.theirs) + f" ({row.peer})" * bool(row.peer) for row in rows]
        columns[f"ratio, {threads}"] = [tables.number(target.ratio(row)) for row in rows]
        if threads == min(pairs) and not target.compiling and any(row.peak_bytes for row in rows):
            columns[f"our peak MB, {threads}"] = [tables.number(row.peak_bytes, 1e6) for row in rows]
    heading = f"### {target.work}, against {target.against}\n\nTimes are in ms, and the ratio is {target.quotient}."
    return f"{heading}\n\n{tables.table(columns)}"


def notes(results: Results) -> Iterator[str]:
    """Why each contender that was left out of a run was, unless another was simply faster."""
    for series in dict.fromkeys(series for series, _ in results):
        stored = [x for (own, _), each in results.items() if own == series for x in each.values() if x]
        shown = [
            Result(x.kernel, [each for each in x.outcomes if each.status is not Status.OUTRUN], x.unfinished)
            for x in stored
        ]
        if lines := dict.fromkeys(tables.notes(shown, GRADBENCH_TITLES if series == "gradbench" else TITLES)):
            yield f"### Not timed: {series}\n\n" + "\n".join(lines)
