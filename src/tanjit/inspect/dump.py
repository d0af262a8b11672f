"""`TANJIT_DUMP_TO`: one new folder for each compilation, with a file for each stage."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from tanjit import environment
from tanjit.api.compiled import Call
from tanjit.errors import SettingError
from tanjit.inspect.explanation import report_of
from tanjit.inspect.functions import name_of
from tanjit.inspect.page import page_of
from tanjit.inspect.stages import Compilation, all_stages

_LONGEST_NAME = 80


@contextlib.contextmanager
def dumping(call: Call, root: str) -> Iterator[None]:
    """Dump the call that is compiled inside, and as much as there is of one that fails.

    The compilation goes first, so that a compile-time function with a state gives it what it would without a dump.
    """
    passes = _pass_pattern()
    with _writing(root):
        folder = _new_folder(Path(root), name_of(call))
    try:
        yield
    except Exception:
        with _writing(root):
            _write(all_stages(call, passes), folder, passes)
        raise
    compilation = all_stages(call, passes)
    with _writing(root):
        _write(compilation, folder, passes)
    if compilation.failure:
        warnings.warn(f"the dump in {folder} stops early: {compilation.failure}", RuntimeWarning, stacklevel=4)


def _pass_pattern() -> re.Pattern[str] | None:
    given = environment.text("TANJIT_DUMP_PASS_RE")
    try:
        return re.compile(given) if given else None
    except (re.error, OverflowError) as error:
        raise SettingError(f"TANJIT_DUMP_PASS_RE is {given!r}, which is not a regular expression: {error}") from None


@contextlib.contextmanager
def _writing(root: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(f"TANJIT_DUMP_TO is {root!r}, which can't be written to: {error.strerror}") from None


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("_.-").encode()[:_LONGEST_NAME].decode(errors="ignore") or "function"


def _new_folder(root: Path, name: str) -> Path:
    """Only one process can make a given folder, so none writes in another's."""
    if not root.exists():
        root.mkdir(parents=True, exist_ok=True)
    taken = [int(found[1]) for entry in os.listdir(root) if (found := re.match(r"([0-9]{4,})-", entry))]
    for number in itertools.count(max(taken, default=0) + 1):
        folder = root / f"{number:04}-{file_name(name)}"
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _write(compilation: Compilation, folder: Path, passes: re.Pattern[str] | None) -> None:
    stages = [
        x for x in compilation.stages if x.pass_name is None or (passes and any(map(passes.search, x.pass_names)))
    ]
    digits = max(2, len(str(len(stages))))
    files = {f"{k:0{digits}}-{file_name(x.name)}": x.contents for k, x in enumerate(stages, 1)}
    report = report_of(compilation, dumping=True)
    if compilation.failure:
        files["error.txt"] = f"{type(compilation.failure).__name__}: {compilation.failure}\n"
    else:
        files |= {"target.json": json.dumps(compilation.hardware(), indent=2) + "\n", "explain.txt": f"{report}\n"}
    files["index.html"] = page_of(compilation, report).html
    for name, contents in files.items():
        (folder / name).write_bytes(
            contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents
        )
