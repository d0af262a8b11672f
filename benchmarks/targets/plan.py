"""What is measured for the table, one process a job."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import latency, simulations
from benchmarks.corpus import cases as corpus
from benchmarks.gradbench import settings as gradbench
from benchmarks.gradbench.workloads import PROBLEMS
from benchmarks.harness import machine
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.records import Conditions, Outcome, Result, Status
from benchmarks.npbench import settings as npbench
from benchmarks.npbench import survey
from benchmarks.npbench.checkout import Kernel, kernel_names
from benchmarks.targets.store import Store, stamp_of

SMALLEST = "S"
"""The preset of NPBench at which gradients and compile times are measured."""


@dataclass(frozen=True)
class Job:
    """A stored result stands for it while `stamp` is the same. `needs` are the surveys that it reads."""

    series: str
    name: str
    threads: int
    stamp: str
    run: Callable[[], Result]
    needs: tuple[Job, ...] = ()

    @property
    def folder(self) -> str:
        return f"{self.series} on {self.threads}"


@dataclass(frozen=True)
class Plan:
    """A suite that needs a path and has none is left out."""

    store: Store
    npbench: Path | None
    gradbench: Path | None
    corpus: Path | None
    simulations: Path | None
    presets: tuple[str, ...]
    threads: tuple[int, ...]
    repeats: int
    time_limit: float

    def jobs(self) -> list[Job]:
        """Raises ValueError for a path that is not what it should be."""
        package = Path(importlib.util.find_spec("tanjit").origin).parent
        ours = stamp_of([*package.rglob("*.py"), *package.rglob("*.ll")], machine.description(), str(self.repeats))
        suites = [partial(self._npbench, self.presets[0]), self._corpus, self._simulations]
        suites += [self._gradbench, self._latency]
        suites += [partial(self._npbench, preset) for preset in self.presets[1:]]
        return [job for suite in suites for threads in self.threads for job in suite(threads, ours)]

    def _conditions(self, threads: int) -> dict[str, Any]:
        return {"repeats": self.repeats, "threads": threads, "time_limit": self.time_limit}

    def _latency(self, threads: int, ours: str) -> Iterator[Job]:
        stamp = stamp_of(Path(latency.__file__).parent.glob("*.py"), ours)
        for series, names in latency.SERIES.items():
            for name in names:
                run = partial(run_isolated, "benchmarks.latency.measure", name, Conditions(**self._conditions(threads)))
                yield Job(series, name, threads, stamp, run)

    def _corpus(self, threads: int, ours: str) -> Iterator[Job]:
        for name in corpus.cases_in(self.corpus) if self.corpus else ():
            settings = corpus.Settings(self.corpus, **self._conditions(threads))
            run = partial(run_isolated, "benchmarks.corpus.measure", name, settings)
            yield Job("corpus", name, threads, stamp_of([self.corpus], ours), run)

    def _simulations(self, threads: int, ours: str) -> Iterator[Job]:
        for name in corpus.large_cases_in(self.simulations) if self.simulations else ():
            settings = corpus.Settings(self.simulations, **self._conditions(threads))
            files = [self.simulations, Path(simulations.__file__).with_name("ports.py")]
            run = partial(run_isolated, "benchmarks.simulations.measure", name, settings)
            yield Job("simulations", name, threads, stamp_of(files, ours), run)

    def _gradbench(self, threads: int, ours: str) -> Iterator[Job]:
        for name in PROBLEMS if self.gradbench else ():
            gradbench.require_built(self.gradbench, [name])
            settings = gradbench.Settings(self.gradbench, "middle", **self._conditions(threads))
            problems = Path(gradbench.__file__).with_name("problems").glob("*.py")
            run = partial(run_isolated, "benchmarks.gradbench.measure", name, settings)
            yield Job("gradbench", name, threads, stamp_of(problems, ours), run)

    def _npbench(self, preset: str, threads: int, ours: str) -> Iterator[Job]:
        if self.npbench and not kernel_names(self.npbench):
            raise ValueError(f"{self.npbench} is not an NPBench checkout: it has no bench_info/*.json")
        for name in kernel_names(self.npbench) if self.npbench else ():
            surveyed = self._survey(name, preset)
            run = partial(self._race, surveyed, preset, threads)
            yield Job(f"npbench {preset}", name, threads, stamp_of([], ours, surveyed.stamp), run, (surveyed,))

    def _settings(self, name: str, preset: str, *, with_ours: bool, **conditions: Any) -> npbench.Settings:
        contenders = ("tanjit",) * with_ours + survey.PEERS
        if preset == SMALLEST and Kernel.read(self.npbench, name).has_loops:
            contenders += ("gradient",) * with_ours + ("jax-gradient",)
        cache = self.store.folder.resolve() / "numba"
        return npbench.Settings(self.npbench, preset, {}, contenders, cache, surveyed=with_ours, **conditions)

    def _survey(self, name: str, preset: str) -> Job:
        kernel = Kernel.read(self.npbench, name)
        if preset not in kernel.info["parameters"]:
            raise ValueError(f"{name} has no preset {preset}; it has {', '.join(kernel.info['parameters'])}")
        smaller = () if preset == SMALLEST else (self._survey(name, SMALLEST),)
        conditions = self._conditions(1) | {"repeats": 2, "by_cpu_time": True}
        settings = self._settings(name, preset, with_ours=False, **conditions)

        def run() -> Result:
            struck = [outcome for job in smaller for outcome in survey.left_out_of_larger(self._result(job))]
            return run_isolated("benchmarks.npbench.measure", name, settings, struck)

        theirs = {package: version for package, version in machine.versions().items() if package != "tanjit"}
        stamp = stamp_of(kernel.path().parent.glob("*.py"), str(kernel.info), machine.hardware(), str(theirs))
        return Job(f"survey {preset}", name, 1, stamp, run, smaller)

    def _race(self, surveyed: Job, preset: str, threads: int) -> Result:
        if survey.does_not_fit(found := self._result(surveyed)):
            return Result(surveyed.name, [Outcome("tanjit", "", Status.TOO_LARGE, f"the survey {found.unfinished}")])
        # JAX also runs where it is slow, for its gradient and its compile time.
        keep = ("jax-port", "jax-gradient") if preset == SMALLEST else ()
        struck = survey.left_out_of_run(found, threads, keep)
        settings = self._settings(surveyed.name, preset, with_ours=True, **self._conditions(threads))
        return run_isolated("benchmarks.npbench.measure", surveyed.name, settings, struck)

    def _result(self, job: Job) -> Result:
        return self.store.load(job.folder, job.name).result
