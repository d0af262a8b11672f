"""Read from each stage's text which source positions each of its lines comes from.

Our IR, LLVM IR, assembly and PTX end a line with its label. StableHLO has it in a location, and HLO in an `op_name`.
XLA's LLVM IR has none, so each of its functions stands for all that is in the fusion that it is named after.
SPIR-V has none either, and is aligned with the LLVM IR before it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from tanjit.errors import LABEL
from tanjit.inspect.alignment import aligned

_COMMENT = re.compile(rf"  (?:[#;]|//) ({LABEL.pattern})$", re.ASCII)
_ALIAS = re.compile(r"#loc\d*\b")
_LOCATION = re.compile(r" loc\((?:#loc\d*|unknown)\)")
_METADATA = re.compile(r', metadata=\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}')
_TABLE = re.compile(r"^(FileNames|FunctionNames|FileLocations|StackFrames)\n(\d+ .*\n)*\n*", re.MULTILINE)
_COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.-]+) = ")
_DEFINE = re.compile(r'define .*?@"?([\w.$-]+)"?\(')


@dataclass(frozen=True)
class Row:
    text: str
    """Without its labels."""
    labels: tuple[str, ...] = ()


class Reader:
    """Give it the stages in order."""

    def __init__(self, known: Collection[str]) -> None:
        self.known = known
        self.named: dict[str, tuple[str, ...]] = {}
        """The labels under each of HLO's instructions."""
        self.llvm: list[Row] = []
        """The latest LLVM IR."""

    def rows(self, name: str, text: str) -> list[Row]:
        lines = text.removesuffix("\n").split("\n")
        readers = {"mlir": self._mlir, "hlo": self._hlo, "ll": self._llvm, "spvasm": self._spirv}
        return readers.get(name.rpartition(".")[2], self._commented)(lines)

    def _within(self, text: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for label in LABEL.findall(text) if label in self.known))

    def _commented(self, lines: list[str]) -> list[Row]:
        found = ((line, _COMMENT.search(line)) for line in lines)
        return [Row(line[: x.start()], self._within(x[1])) if x else Row(line) for line, x in found]

    def _mlir(self, lines: list[str]) -> list[Row]:
        aliases = {line.partition(" ")[0]: self._within(line)[:1] for line in lines if line.startswith("#loc")}
        rows = []
        for line in lines:
            if not line.startswith("#loc"):
                labels = self._within(line) or tuple(x for name in _ALIAS.findall(line) for x in aliases.get(name, ()))
                rows.append(Row(_LOCATION.sub("", line), labels[-1:]))
        return rows

    def _hlo(self, lines: list[str]) -> list[Row]:
        inside: defaultdict[str, dict[str, None]] = defaultdict(dict)
        rows, computation = [], ""
        self.named.clear()
        for line in _without_tables(lines):
            if header := _COMPUTATION.match(line):
                computation = header[1]
            labels = self._within(line)
            if instruction := _INSTRUCTION.match(line):
                for callee in re.findall(r"\bcalls=%?([\w.-]+)", line):  # a fusion stands for all that is in it
                    labels = tuple(dict.fromkeys([*labels, *inside[callee]]))
                self.named[instruction[1]] = labels
                inside[computation] |= dict.fromkeys(labels)
            rows.append(Row(_METADATA.sub("", line), labels))
        return rows

    def _llvm(self, lines: list[str]) -> list[Row]:
        rows = self.llvm = self._commented(lines)
        kernel, inside = "", False
        for k, row in enumerate(rows if self.named else ()):
            if header := _DEFINE.match(row.text):  # a kernel's own functions follow it
                kernel, inside = kernel if row.text.startswith("define internal") else header[1], True
            if inside:
                rows[k] = Row(row.text, self.named.get(kernel, ()))
            inside = inside and row.text != "}"
        return rows

    def _spirv(self, lines: list[str]) -> list[Row]:
        sources = dict(aligned(lines, [row.text for row in self.llvm]))
        return [Row(line, self.llvm[sources[k]].labels if k in sources else ()) for k, line in enumerate(lines)]


def _without_tables(hlo: list[str]) -> list[str]:
    """XLA's tables of files and stack frames, which the labels stand in for."""
    return _TABLE.sub("", "\n".join(hlo)).split("\n")


def vectorised_by_llvm(text: str) -> set[str]:
    """The labels in the loops that LLVM's own vectoriser made, whose blocks it names."""
    found, inside = set(), False
    for line in text.split("\n"):
        if line[:1] not in ("", " "):
            inside = line.startswith("vector.body")
        elif inside and "<" in line and (comment := _COMMENT.search(line)):
            found.add(comment[1])
    return found
