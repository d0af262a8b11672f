"""The explorer: one page that holds its data, its style and its script.

All that comes from the user travels as JSON, and the script puts it on the page only as text.
"""

from __future__ import annotations

import base64
import hashlib
import html
import importlib.resources
import inspect
import json
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from tanjit.api.listings import call_of
from tanjit.errors import Line, Reverse
from tanjit.inspect.diffs import diff
from tanjit.inspect.explanation import Report, report_of
from tanjit.inspect.findings import Finding
from tanjit.inspect.origins import Reader
from tanjit.inspect.stages import Compilation, all_stages

_SCRIPTS = ("listing.js", "graph.js", "explorer.js")
Place = tuple[str, int]


@dataclass(frozen=True, repr=False)
class Page:
    """It shows inline in a notebook."""

    title: str
    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<explorer for {self.title}: show it in a notebook, or use .save(path)>"

    def _repr_html_(self) -> str:
        frame = 'title="tanjit explorer" sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def explore(f: Callable[..., Any], /, *args: Any, **keywords: Any) -> Page:
    """A page with the source of `f` beside every stage of its compilation for these arguments. Nothing runs."""
    compilation = all_stages(call_of(f, args, keywords))
    if compilation.failure:
        raise compilation.failure
    return page_of(compilation, report_of(compilation))


def page_of(compilation: Compilation, report: Report) -> Page:
    files = importlib.resources.files(__package__) / "assets"
    script = "\n".join((files / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    parts = {
        "style": (files / "explorer.css").read_text(encoding="utf-8"),
        "script": script,
        "hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": json.dumps(_data(compilation, report), separators=(",", ":")).replace("<", "\\u003c"),
    }
    template = (files / "explorer.html").read_text(encoding="utf-8")
    return Page(report.title, re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], template))


def _place(line: Line) -> Place:
    return line.file, int(line)


def _data(compilation: Compilation, report: Report) -> dict[str, Any]:
    """A source line is known by its row. An origin is `[reverse, *rows]`, outermost call first."""
    source = list(_source(compilation))
    rows = {place: k for k, (place, _) in enumerate(source) if place}
    origins = {
        label: [int(isinstance(position, Reverse)), *(rows[_place(line)] for line in position)]
        for label, position in compilation.positions.items()
    }
    numbers = {label: k for k, label in enumerate(origins)}
    groups: dict[tuple[str, ...], int] = {(): 0}
    reader, stages, passes = Reader(origins), [], []
    latest: dict[str, list[str]] = {}
    for stage in compilation.stages:
        if isinstance(stage.contents, bytes):
            continue
        read, kind = reader.rows(stage.name, stage.contents), stage.name.rpartition(".")[2]
        texts = [row.text.expandtabs(8) for row in read]
        if not stage.pass_name:
            group = [groups.setdefault(row.labels, len(groups)) for row in read]
            stages.append({"name": stage.name, "lines": texts, "groups": group})
        if stage.pass_name or stage.seconds is not None:
            # A stage in a new language has no diff.
            changes = diff(latest[kind], texts) if kind in latest else None
            passes.append(
                {"name": stage.pass_name or stage.name, "seconds": stage.seconds, "diff": changes, "size": len(read)}
            )
        latest[kind] = texts
    return {
        "title": report.title,
        "notes": report.notes,
        "source": [[place and place[1], text] for place, text in source],
        "origins": list(origins.values()),
        "groups": [[numbers[label] for label in labels] for labels in groups],
        "stages": stages,
        "passes": passes,
        "findings": [
            [None if line is None else rows.get(_place(line)), x.costly, _said(x)]
            for line, findings in report.lines
            for x in findings
        ],
    }


def _said(finding: Finding) -> str:
    return str(finding) if finding.position else f"on entry or exit: {finding}"


def _source(compilation: Compilation) -> Iterator[tuple[Place | None, str]]:
    """The functions that were compiled and no more, with each file's name above its lines."""
    shown: defaultdict[str, set[int]] = defaultdict(set)
    for code in (f.__code__ for f in compilation.functions if isinstance(f, FunctionType)):
        rest = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
        length = 1 if code.co_name == "<lambda>" else len(inspect.getblock(rest)) if rest else 0
        shown[code.co_filename].update(range(code.co_firstlineno, code.co_firstlineno + length))
    for line in (line for position in compilation.positions.values() for line in position):
        shown[line.file].add(int(line))
    for file, numbers in shown.items():
        yield None, os.path.basename(file)
        for k, number in enumerate(sorted(numbers)):
            if k and number - 1 not in numbers:
                yield None, ""
            yield (file, number), linecache.getline(file, number).rstrip().expandtabs(8)
