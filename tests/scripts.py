"""Run a program in a process of its own, for what is decided once in each."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def output_of(folder: Path, source: str, *args: str, **variables: str | None) -> str:
    """It runs in `folder`, with no limit on threads but those in `variables`. There, None removes a variable."""
    (script := folder / "script.py").write_text(textwrap.dedent(source), encoding="utf-8")
    inherited = {name: x for name, x in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment = {name: x for name, x in (inherited | variables).items() if x is not None}
    command = [sys.executable, script, *args]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=250)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
