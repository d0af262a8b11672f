"""Run each kernel in a process of its own, so that a crash, a hang or a warm cache reaches no other."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.npbench.records import Result, Settings

# Each library reads its own, and only as it is loaded. PJRT_NPROC is XLA's.
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "PJRT_NPROC", "TANJIT_NUM_THREADS"),
)


def run_isolated(name: str, settings: Settings) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "result")
        _save(Result(name, unfinished="starting"), record)
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(settings.threads))
        # Empty caches, so that compile times are those of a first run.
        environment |= {"TANJIT_CACHE_DIR": folder, "NUMBA_CACHE_DIR": folder, "JAX_PLATFORMS": "cpu"}
        environment.pop("TANJIT_DISABLE_JIT", None)
        try:
            process = subprocess.run(
                [sys.executable, "-m", __name__],
                input=pickle.dumps((name, settings, record)),
                capture_output=True,
                cwd=Path(__file__).parents[2],
                env=environment,
                timeout=settings.time_limit,
            )
        except subprocess.TimeoutExpired:
            cause = f"out of time after {settings.time_limit:g} s"
        else:
            last_words = process.stderr.decode(errors="replace").strip().splitlines()[-1:]
            cause = ": ".join([f"exit status {process.returncode}", *last_words]) if process.returncode else ""
        result: Result = pickle.loads(record.read_bytes())
    if cause or result.unfinished:
        result.unfinished = f"stopped while {result.unfinished or 'exiting'}, {cause or 'exit status 0'}"
    return result


def _save(result: Result, record: Path) -> None:
    # The process may be killed in the middle of a write.
    draft = record.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(result))
    draft.replace(record)


def _serve() -> None:
    # Imported here so that the parent, which must outlive any fault, never loads a compiler.
    from benchmarks.npbench.measure import measure

    name, settings, record = pickle.load(sys.stdin.buffer)
    for result in measure(name, settings):
        _save(result, record)


if __name__ == "__main__":
    _serve()
