"""Measure whatever the table of targets lacks, and print it. The exit status is 1 if tanjit was wrong or crashed."""

from __future__ import annotations

import argparse
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import machine
from benchmarks.harness.options import add_conditions, add_thread_counts, positive_int
from benchmarks.harness.records import Result
from benchmarks.simulations import report
from benchmarks.targets import table
from benchmarks.targets.plan import Job, Plan
from benchmarks.targets.store import Record, Store


def _parser() -> argparse.ArgumentParser:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--npbench", type=path, metavar="PATH", help="a checkout of spcl/npbench")
    add("--gradbench", type=path, metavar="PATH", help="a checkout of gradbench/gradbench, with tools/manual built")
    add("--corpus", type=path, metavar="FILE", help="programs, as benchmarks/corpus describes")
    add("--simulations", type=path, metavar="FILE", help="programs, as benchmarks/simulations describes")
    add("--records", type=path, default="build/bench", metavar="FOLDER", help="for results (default: build/bench)")
    add("-k", "--kernels", nargs="+", metavar="NAME", help="measure only these, or a suite; print all that is stored")
    add("-p", "--presets", nargs="+", default=["S", "M", "L"], help="NPBench's sizes (default: S M L)")
    add("--survey", action="store_true", help="only survey NPBench's peers, which needs no quiet machine")
    add("-j", "--surveyors", type=positive_int, default=1, metavar="N", help="surveys to run at once (default: 1)")
    add("--again", action="store_true", help="measure tanjit even where its source is that of the stored result")
    add("--minutes", type=float, default=float("inf"), help="start nothing after this long; 0 only prints")
    add("--chart", type=path, metavar="FILE", help="also draw the table, as .png or .svg")
    add_thread_counts(parser)
    add_conditions(parser)
    parser.set_defaults(repeats=3)
    return parser


def _with_needs(job: Job) -> Iterator[Job]:
    for need in job.needs:
        yield from _with_needs(need)
    yield job


def _is_current(job: Job, store: Store) -> bool:
    record = store.load(job.folder, job.name)
    return record is not None and record.stamp == job.stamp


def _pending(jobs: Sequence[Job], store: Store, options: argparse.Namespace) -> list[Job]:
    """Surveys first, then what has no result, and then what has an old one."""
    wanted = [job for job in jobs if not options.kernels or {job.name, job.series.split()[0]} & set(options.kernels)]
    surveys = {(need.folder, need.name): need for job in wanted for each in job.needs for need in _with_needs(each)}
    runs = [job for job in wanted if not options.survey and (options.again or not _is_current(job, store))]
    runs.sort(key=lambda job: store.load(job.folder, job.name) is not None)
    return [job for job in surveys.values() if not _is_current(job, store)] + runs


def _measure(jobs: Sequence[Job], store: Store, minutes: float, surveyors: int) -> None:
    start, counter = time.monotonic(), itertools.count(1)

    def run(job: Job) -> None:
        if (spent := (time.monotonic() - start) / 60) < minutes:
            print(
                f"[{next(counter)}/{len(jobs)}, {spent:.1f} min] {job.folder}: {job.name}", file=sys.stderr, flush=True
            )
            store.save(job.folder, Record(job.run(), job.stamp, machine.description()))

    for series, group in itertools.groupby(jobs, lambda job: job.series):
        if surveyors > 1 and series.startswith("survey"):
            with ThreadPoolExecutor(surveyors) as pool:
                list(pool.map(run, list(group)))
        else:
            for job in group:
                run(job)


def _simulations(results: table.Results) -> str:
    """Their own table, which has what threads gain."""
    own = {threads: each for (series, threads), each in results.items() if series == "simulations"}
    if not any(result for each in own.values() for result in each.values()):
        return ""
    return report.markdown({n: [result or Result(name) for name, result in each.items()] for n, each in own.items()})


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    store, threads = Store(options.records), tuple(options.threads)
    suites = options.npbench, options.gradbench, options.corpus, options.simulations
    try:
        jobs = Plan(store, *suites, tuple(options.presets), threads, options.repeats, options.time_limit).jobs()
    except ValueError as error:
        parser.error(str(error))
    if unknown := set(options.kernels or ()) - {name for job in jobs for name in (job.name, job.series.split()[0])}:
        parser.error(f"the suites that were given have no kernel {min(unknown)}")
    if options.chart and (options.chart.suffix not in (".png", ".svg") or not options.chart.parent.is_dir()):
        parser.error(f"the chart {options.chart} must be a .png or .svg file in a folder that exists")

    _measure(_pending(jobs, store, options), store, options.minutes, options.surveyors)
    records = [(job, store.load(job.folder, job.name)) for job in jobs]
    results: dict[tuple[str, int], dict] = {}
    for job, record in records:
        results.setdefault((job.series, job.threads), {})[job.name] = record and record.result
    targets = table.targets(options.presets)
    old = sum(record.stamp != job.stamp for job, record in records if record)
    sections = [
        "Geometric means. In brackets: the worst kernel, and how many have a ratio.",
        table.summary(targets, results, threads),
        *dict.fromkeys(record.machine for _, record in records if record),
        f"{old} of the results are of another source or other settings: run again to replace them." * bool(old),
        *(table.details(target, results, threads) for target in targets),
        _simulations(results),
        *table.notes(results),
    ]
    print("\n\n".join(filter(None, sections)))
    if options.chart:
        from benchmarks.targets import chart

        chart.draw(targets, results, threads, options.chart)
    return int(any(record.result.faulty for _, record in records if record))


if __name__ == "__main__":
    sys.exit(main())
