"""Run each kernel in a process of its own, so that a crash, a hang or a warm cache reaches no other."""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.harness.records import Conditions, Outcome, Result, Status

ROOT = Path(__file__).parents[2]
# Each library reads its own, and only as it is loaded. PJRT_NPROC is XLA's.
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "PJRT_NPROC", "TANJIT_NUM_THREADS"),
)
MEMORY_SHARE = 0.4
"""Of the machine's memory. A process that holds more is stopped before the system must choose what to kill."""
BUSY_MACHINE = 10
"""How many times longer than a limit on its CPU time a step may take by the clock."""
_TOO_LATE = "past its share of the run's time"


def most_bytes() -> float:
    return MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def run_isolated(suite: str, name: str, settings: Conditions, struck: Sequence[Outcome] = ()) -> Result:
    """The last result of `measure(name, settings, struck)` in the module `suite`.

    A contender that brings the process down, or passes a limit, is struck off, and the others are measured again.
    """
    struck = list(struck)
    while True:
        result, cause = _attempt(suite, name, settings, struck)
        if cause == _TOO_LATE and result.unfinished.startswith("checking"):
            result.outcomes[-1].status = Status.OUT_OF_TIME
        elif cause and result.unfinished.startswith("checking"):
            limit = [each for each in (Status.OUT_OF_TIME, Status.OUT_OF_MEMORY) if cause.startswith(each)]
            struck.append(replace(result.outcomes[-1], status=limit[0] if limit else Status.FAILED, detail=cause))
            continue
        if cause or result.unfinished:
            result.unfinished = f"stopped while {result.unfinished or 'exiting'}, {cause or 'exit status 0'}"
        return result


def _attempt(suite: str, name: str, settings: Conditions, struck: list[Outcome]) -> tuple[Result, str]:
    with tempfile.TemporaryDirectory() as folder:
        request, record, log = (Path(folder, part) for part in ("request", "result", "log"))
        request.write_bytes(pickle.dumps((suite, name, settings, struck, record)))
        _save(Result(name, unfinished="starting"), record)
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(settings.threads))
        environment["JAX_PLATFORMS"] = settings.jax_platform
        # Empty caches, so that compile times are those of a first run.
        environment |= dict.fromkeys(("TANJIT_CACHE_DIR", "NUMBA_CACHE_DIR"), str(Path(folder, "cache")))
        environment.pop("TANJIT_DISABLE_JIT", None)
        command = [sys.executable, "-m", __name__, str(0 if settings.by_cpu_time else settings.threads), str(request)]
        with (
            log.open("wb") as said,
            subprocess.Popen(command, stdout=said, stderr=said, cwd=ROOT, env=environment, process_group=0) as process,
        ):
            try:
                cause = _watch(process, record, settings)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if not cause and process.returncode:
            last_words = log.read_text(errors="replace").strip().splitlines()[-1:]
            cause = ": ".join([f"exit status {process.returncode}", *last_words])
        return pickle.loads(record.read_bytes()), cause


def _watch(process: subprocess.Popen[bytes], record: Path, settings: Conditions) -> str:
    """Wait for the process to end, or else say which limit it has passed. Each step writes the record anew."""
    limit, cpu_at_start = settings.time_limit, {}
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.25)
            return ""
        (cpu, held), step = _usage(process.pid), record.stat().st_mtime
        spent = time.time() - step
        if settings.by_cpu_time:
            spent = max(cpu - cpu_at_start.setdefault(step, cpu), spent / BUSY_MACHINE)
        if settings.deadline and time.time() > settings.deadline:
            return _TOO_LATE
        if spent > limit:
            return f"out of time after {limit:g} s"
        if held > most_bytes():
            return f"out of memory at {most_bytes() / 1e9:.1f} GB"


def _usage(pid: int) -> tuple[float, int]:
    """CPU seconds and resident bytes, if the system tells. A timer inside the process would coarsen its CPU clock."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return 0.0, 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf("SC_PAGE_SIZE")


def _save(result: Result, record: Path) -> None:
    # The process may be killed in the middle of a write.
    draft = record.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(result))
    draft.replace(record)


def _serve(threads: int, request: Path) -> None:
    """With no `threads`, on any core."""
    if threads and hasattr(os, "sched_setaffinity"):
        # The same cores for all, whatever a library makes of its variable. Threads and processes inherit them.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    suite, name, settings, struck, record = pickle.loads(request.read_bytes())
    # Imported here so that the parent, which must outlive any fault, never loads a compiler.
    for result in importlib.import_module(suite).measure(name, settings, struck):
        _save(result, record)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), Path(sys.argv[2]))
