"""IR for the eye: colour for a terminal or a notebook, and a graph. Whatever the IR's strings hold stays text."""

from __future__ import annotations

import html
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from tanjit.ir.nodes import IR, Block
from tanjit.ir.text.printer import Printer
from tanjit.ir.text.tokens import TOKEN

_KEYWORDS = frozenset({"br", "return", "unless", "def", "captures"})
_COLOURS = {
    "variable": ("36", "#1b8a9e"),
    "keyword": ("35", "#a050c8"),
    "number": ("33", "#b8761a"),
    "string": ("32", "#3a9440"),
    "label": ("34", "#4078e0"),
    "type": ("2", "#888888"),
}


def _pieces(text: str) -> Iterator[tuple[str, tuple[str, str] | None]]:
    for line in text.splitlines(keepends=True):
        offset = 0
        for match in TOKEN.finditer(line):
            yield line[offset : match.start()], None
            if match[0] == "::" and line.startswith(" "):
                yield line[match.start() :].rstrip("\n"), _COLOURS["type"]
                offset = len(line.rstrip("\n"))
                break
            kind = "keyword" if match[0] in _KEYWORDS else "label" if match.start() == 0 else match.lastgroup
            yield match[0], _COLOURS.get(kind or "") if match[0].strip() else None
            offset = match.end()
        yield line[offset:], None


def html_of(text: str) -> str:
    spans = (
        f'<span style="color:{colour[1]}">{html.escape(piece)}</span>' if colour else html.escape(piece)
        for piece, colour in _pieces(text)
    )
    return f"<pre>{''.join(spans)}</pre>"


def _ansi(text: str) -> str:
    return "".join(f"\x1b[{colour[0]}m{piece}\x1b[0m" if colour else piece for piece, colour in _pieces(text))


def takes_colour(file: TextIO) -> bool:
    return file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def for_terminal(text: str, file: TextIO | None = None) -> str:
    return _ansi(text) if takes_colour(file or sys.stdout) else text


def show(ir: IR | Block, file: TextIO | None = None, color: bool | None = None) -> None:
    """Print IR, by default in colour if `file` is a terminal and `NO_COLOR` is not set."""
    text = str(ir)
    print(for_terminal(text, file) if color is None else _ansi(text) if color else text, file=file)


def graphviz(ir: IR) -> str:
    """The control-flow graph in the DOT language. An edge that is taken on a false condition is dashed."""
    printer, lines = Printer(), ["digraph {", '  node [shape=box, fontname="monospace"];']
    for block in ir.blocks:
        label = printer.block(block).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        label = label.replace("\n", "\\l")
        lines.append(f'  {block.id} [label="{label}\\l"];')
    for block in ir.blocks:
        for branch in block.branches:
            if branch.to:
                lines.append(f"  {block.id} -> {branch.to}{'' if branch.unless is None else ' [style=dashed]'};")
    return "\n".join([*lines, "}"])
