"""The explorer: one page that holds its data, its style and its script.

All that comes from the user travels as JSON, and the script puts it on the page only as text.
"""

from __future__ import annotations

import base64
import hashlib
import html
import importlib.resources
import json
import linecache
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tanjit.analysis.graphs import grouped
from tanjit.api.listings import call_of
from tanjit.errors import Reverse
from tanjit.inspect.diffs import diff
from tanjit.inspect.explanation import Report, report_of
from tanjit.inspect.findings import Finding, Place, file_names, place_of
from tanjit.inspect.origins import Reader, Row
from tanjit.inspect.stages import Compilation, all_stages

_SCRIPTS = ("listing.js", "choices.js", "find.js", "graph.js", "explorer.js")
Times = Mapping[Place, tuple[float, str]]
"""From a profile, each line's share of the call, and its time in words."""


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


def page_of(compilation: Compilation, report: Report, times: Times | None = None) -> Page:
    files = importlib.resources.files(__package__) / "assets"
    script = "\n".join((files / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    parts = {
        "style": (files / "explorer.css").read_text(encoding="utf-8"),
        "script": script,
        "hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": json.dumps(_data(compilation, report, times or {}), separators=(",", ":")).replace("<", "\\u003c"),
    }
    template = (files / "explorer.html").read_text(encoding="utf-8")
    return Page(report.title, re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], template))


def _data(compilation: Compilation, report: Report, times: Times) -> dict[str, Any]:
    """A source line is known by its row. An origin is `[reverse, *rows]`, outermost call first."""
    source = list(_source(compilation, times))
    rows = {place: k for k, (place, _) in enumerate(source) if place}
    origins = {
        label: [int(isinstance(position, Reverse)), *(rows[place_of(line)] for line in position)]
        for label, position in compilation.positions.items()
    }
    numbers = {label: k for k, label in enumerate(origins)}
    reader, stages, passes = Reader(origins), [], []
    texts: dict[tuple[Row, ...], int] = {}
    latest: dict[str, tuple[Row, ...]] = {}
    for stage in compilation.stages:
        if isinstance(stage.contents, bytes):
            continue
        read, kind = tuple(reader.rows(stage.name, stage.contents)), stage.name.rpartition(".")[2]
        text, before = texts.setdefault(read, len(texts)), latest.get(kind)  # a new language has no text before it
        if not stage.pass_name:
            stages.append({"name": stage.name, "text": text})
        if stage.pass_name or stage.seconds is not None:
            change = {"before": texts[before], "diff": diff(before, read)} if before else {}
            name = stage.pass_name or stage.name
            passes.append({"name": name, "kind": kind, "seconds": stage.seconds, "after": text, **change})
        latest[kind] = read
    groups = {labels: k for k, labels in enumerate(dict.fromkeys(row.labels for text in texts for row in text))}
    return {
        "title": report.title,
        "notes": report.notes,
        "source": [[place and place[1], text] for place, text in source],
        "times": {rows[place]: time for place, time in times.items()},
        "origins": list(origins.values()),
        "groups": [[numbers[label] for label in labels] for labels in groups],
        "texts": [
            {"lines": [row.text.expandtabs(8) for row in text], "groups": [groups[row.labels] for row in text]}
            for text in texts
        ],
        "stages": stages,
        "passes": passes,
        "findings": [
            [None if line is None else rows.get(place_of(line)), x.costly, _said(x)]
            for line, findings in report.lines
            for x in findings
        ],
    }


def _said(finding: Finding) -> str:
    return str(finding) if finding.position else f"on entry or exit: {finding}"


def _source(compilation: Compilation, times: Times) -> Iterator[tuple[Place | None, str]]:
    """The functions that were compiled and no more, with each file's name above its lines."""
    lines = dict(compilation.source)
    for line in (line for position in compilation.positions.values() for line in position):
        lines.setdefault(place_of(line), line.written or linecache.getline(line.file, line))
    files = grouped({**lines, **times})
    for file, name in file_names(files).items():
        yield None, name
        for k, number in enumerate(sorted(files[file])):
            if k and (file, number - 1) not in lines:
                yield None, ""
            yield (file, number), lines.get((file, number), "").rstrip().expandtabs(8)
