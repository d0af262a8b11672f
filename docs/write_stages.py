"""Run the commands in `stages.md`, and write their output under them: `python docs/write_stages.py`."""

from __future__ import annotations

import contextlib
import io
import re
import shlex
import subprocess
from pathlib import Path

from tanjit.cli import main

PAGE = Path(__file__).with_name("stages.md")
EXAMPLE = re.compile(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
"""A command and its output."""


def output(command: str) -> str:
    """`tanjit` runs in this process, to save its start, and the rest of a pipeline in a shell."""
    first, _, rest = command.partition(" | ") if command.startswith("tanjit ") else ("", "", command)
    with contextlib.chdir(PAGE.parent.parent / "examples"), contextlib.redirect_stdout(io.StringIO()) as printed:
        if first and main(shlex.split(first)[1:]):
            raise RuntimeError(f"`{first}` failed")
        return subprocess.check_output(rest or "cat", shell=True, input=printed.getvalue(), text=True).expandtabs()


if __name__ == "__main__":
    PAGE.write_text(EXAMPLE.sub(lambda found: f"$ {found[1]}\n{output(found[1])}", PAGE.read_text()))
