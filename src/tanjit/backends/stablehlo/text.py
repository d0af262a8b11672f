"""MLIR as text: types, literals, blocks, and a source location on every operation."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.core.types import DTYPES, DType, real_dtype
from tanjit.errors import Position, label

_NAME = re.compile(r"%\d+")


def tensor_type(dtype: DType, shape: Sequence[int]) -> str:
    return f"tensor<{''.join(f'{n}x' for n in shape)}{_element_type(dtype)}>"


def _element_type(dtype: DType) -> str:
    if dtype.kind == "c":
        return f"complex<{_element_type(real_dtype(dtype))}>"
    return "i1" if dtype.kind == "b" else f"{'ui' if dtype.kind == 'u' else dtype.kind}{8 * dtype.itemsize}"


ELEMENT_TYPES = {_element_type(dtype): np.dtype(dtype.name) for dtype in DTYPES}
"""By MLIR's name."""


def literal(x: Any) -> str:
    """A NumPy scalar, exactly."""
    if x.dtype.kind == "c":
        return f"({literal(x.real)}, {literal(x.imag)})"
    if x.dtype.kind != "f":
        return str(x).lower()
    if not np.isfinite(x):
        return f"0x{int(x.view(f'u{x.itemsize}')):X}"
    digits, e, exponent = repr(float(x)).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"


def integers(values: Iterable[int]) -> str:
    listed = ", ".join(map(str, values))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def quoted(text: str) -> str:
    plain = (chr(c) if 32 <= c < 127 and chr(c) not in '"\\' else f"\\{c:02X}" for c in text.encode(errors="replace"))
    return f'"{"".join(plain)}"'


@dataclass(eq=False)
class Block:
    shared: ChainMap[str, list[str]]
    """The results of each operation in scope, by its text."""
    parameters: list[str] = field(default_factory=list)
    lines: list[tuple[Sequence[str], str]] = field(default_factory=list)

    def __str__(self) -> str:
        head = [f"^bb0({', '.join(self.parameters)}):"] if self.parameters else []
        return "\n".join(["{", *head, self.indented(), "}"])

    def indented(self) -> str:
        """Without the operations whose results go unused."""
        used: set[str] = set()
        kept = []
        for names, line in reversed(self.lines):
            if not names or not used.isdisjoint(names):
                used.update(_NAME.findall(line))
                kept.append("  " + line.replace("\n", "\n  "))
        return "\n".join(reversed(kept))


class Writer:
    def __init__(self, position: Position) -> None:
        self.start = self.position = position
        self.block = Block(ChainMap())
        self.updates: dict[str, Any] = {}
        """The operands of each `dynamic_update_slice`, by its result."""
        self._names = itertools.count()
        self._locations: dict[str, str] = {}

    def nested(self, isolated: bool = False) -> Block:
        return Block(ChainMap() if isolated else self.block.shared.new_child())

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = (self.block, self.position), block
        try:
            yield block
        finally:
            self.block, self.position = outer

    def parameter(self, type: str) -> str:
        name = f"%arg{next(self._names)}"
        self.block.parameters.append(f"{name}: {type} {self.location()}")
        return name

    def emit(self, text: str, count: int = 1) -> list[str]:
        """The names of an operation's results. Every operation is pure, so one that is in scope is not repeated."""
        if text not in self.block.shared:
            names = self.block.shared[text] = [f"%{next(self._names)}" for _ in range(count)]
            self.block.lines.append((names, f"{', '.join(names)} = {text} {self.location()}"))
        return self.block.shared[text]

    def end(self, op: str, names: Sequence[str], types: Sequence[str]) -> None:
        operands = f" {', '.join(names)} : {', '.join(types)}" if names else ""
        self.block.lines.append(((), f"{op}{operands} {self.location()}"))

    def location(self) -> str:
        """The user's line, inside the calls that lead to it. XLA keeps its name, with the label, as an `op_name`."""
        alias = None
        for line in self.position:
            here = f"{quoted(line.function)}({quoted(line.file)}:{int(line)}:0)"
            alias = self._locations.setdefault(
                f"callsite({here} at {alias})" if alias else here, f"#loc{len(self._locations)}"
            )
        if alias:
            name = quoted(f"{label(self.position)}/{self.position[-1].function}")
            alias = self._locations.setdefault(f"{name}({alias})", f"#loc{len(self._locations)}")
        return f"loc({alias or 'unknown'})"

    def module(self, name: str, results: Sequence[str]) -> str:
        """The open block as the function `main`."""
        self.position = self.start
        here, body = self.location(), self.block.indented().replace("\n", "\n  ")
        counts = "mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32"
        lines = [
            *(f"{alias} = loc({place})" for place, alias in self._locations.items()),
            f"module @{quoted(name)} attributes {{{counts}}} {{",
            f"  func.func public @main({', '.join(self.block.parameters)}) -> ({', '.join(results)}) {{",
            f"  {body}",
            f"  }} {here}",
            f"}} {here}\n",
        ]
        return "\n".join(lines)
