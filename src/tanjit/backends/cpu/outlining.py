"""Emit a long region as calls of short functions, since LLVM's time grows much faster than a function's length.

    define @main:                 define @main:                         define @piece0(%frame, %table):
      ...5,000 statements    =>     call @piece0(%frame, @table0)         load what it needs from the frame
                                    call @piece0(%frame, @table1)         ...400 statements
                                    ...                                   store there what later ones need

The cuts follow the calls and lines of the source. So a helper that was inlined many times, or an unrolled loop, gives
pieces with the same text but for its holes: places in the frame, numbers of checks, and floats. LLVM compiles one of
them, which reads from a table the holes in which they differ.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from tanjit.analysis.graphs import grouped
from tanjit.backends.cpu.functions import FunctionEmitter, return_if_failed
from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.emitter import Step
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import V, Writer, bits, literal
from tanjit.backends.llvm.values import Record
from tanjit.core.nodes import Statement, Value

LONGEST_WHOLE = 1500
"""Statements, with the nested ones. A region up to this size is not cut."""
LONGEST_PIECE = 400
_FRAME, _TABLE = V("%frame", "ptr"), V("%table", "ptr")
_CALL = "call of a piece that has no name yet"

Run = list[Statement]


def _size(s: Statement) -> int:
    return 1 + sum(1 for region in s.regions for _ in region.walk())


def _runs(statements: Run, sizes: dict[Statement, int], depth: int) -> Iterator[Run]:
    """Cut between the lines at one depth of the chain of calls, and inside a line only if it is too long."""
    is_flat = all(len(s.position) <= depth for s in statements)
    lines = itertools.groupby(statements, lambda s: s if is_flat else s.position[depth : depth + 1])
    run: Run = []
    filled = 0
    for line in (list(members) for _, members in lines):
        size = sum(map(sizes.__getitem__, line))
        is_apart = size > LONGEST_PIECE // 4  # joined to what happens to be beside it, it would be like no other
        if run and (is_apart or filled + size > LONGEST_PIECE):
            yield run
            run, filled = [], 0
        if is_apart:
            yield from _runs(line, sizes, depth + 1) if size > LONGEST_PIECE and len(line) > 1 else [line]
        else:
            run += line
            filled += size
    if run:
        yield run


class Pieces(dict[Value, Any]):
    """The pieces of one function. It is also what that function holds, and loads a value that a piece made."""

    def __init__(self, outer: FunctionEmitter) -> None:
        self.outer, self.size = outer, 0
        self.made: list[_Piece] = []
        self.places: dict[Value, int] = {}
        """In the frame, for the values of pieces that are used outside them."""
        self.born: set[Value] = set()

    def __missing__(self, x: Value) -> Any:
        w = self.outer.w
        return Record([x.type]).load(w, w.offset(_FRAME, self.place(x)))[0]

    def room(self, size: int) -> int:
        at, self.size = self.size, self.size + size + -size % 8
        return at

    def place(self, x: Value) -> int:
        """Where in the frame it is by the time that the outer function gets here."""
        record, w = Record([x.type]), self.outer.w
        if x in self:
            record.store(w, w.offset(_FRAME, at := self.room(record.size)), [self[x]])
            return at
        assert x in self.born
        if x not in self.places:
            self.places[x] = self.room(record.size)
        return self.places[x]

    def emit(self, statements: Run, step: Step) -> None:
        sizes = {s: _size(s) for s in statements}
        is_long = sum(sizes.values()) > LONGEST_WHOLE
        for run in _runs(statements, sizes, 0) if is_long else [statements]:
            if is_long and LONGEST_PIECE // 20 < sum(map(sizes.__getitem__, run)) <= LONGEST_WHOLE:
                self.made.append(_Piece(self, run, step))
                self.born.update(x for s in run for x in s.results)
            else:  # not worth a call, or one statement whose own regions are to be cut
                for s in run:
                    step(self.outer, s)

    def finish(self) -> None:
        """Only now is it known what each piece must store."""
        for group in grouped((piece.finished(), piece) for piece in self.made).values():
            _define(group, self.outer.w)
        if self.made:
            self.outer.w.allocas.append(f"  {_FRAME.text} = alloca [{self.size} x i8], align 16")


class _Piece(dict[Value, Any]):
    """What its emitter holds. A value from outside is loaded before the first statement that needs it."""

    def __init__(self, pieces: Pieces, run: Run, step: Step) -> None:
        self.pieces, outer = pieces, pieces.outer
        self.holes: dict[str, V] = {}
        """By the name of the value that stands for each."""
        self.sections: list[tuple[Statement, list[str], list[str]]] = []
        """Each statement, with the lines that load its operands and its own."""
        e = type(outer)(outer.unit)
        e.held, e.loop_depth, self.w = self, outer.loop_depth, e.w
        e.w.effort = Effort.NONE if outer.runs_once and not outer.loop_depth else Effort.LIGHT
        e.stack, e.hole = lambda size: self._in_frame(pieces.room(size)), self._hole
        for s in run:
            e.w.lines = []
            self.sections.append((s, [], e.w.lines))
            step(e, s)
        w = outer.w
        w.at(run[0].position)
        status = w.let(_CALL, "i32")
        self.call = len(w.lines) - 1
        return_if_failed(w, status)

    def __missing__(self, x: Value) -> Any:
        current, self.w.lines = self.w.lines, self.sections[-1][1]
        (self[x],) = Record([x.type]).load(self.w, self._in_frame(self.pieces.place(x)))
        self.w.lines = current
        return self[x]

    def _hole(self, constant: V) -> V:
        value = self.w.let(f"hole {constant.type}", constant.element)
        self.holes[value.text] = constant
        return value

    def _in_frame(self, at: int) -> V:
        return self.w.offset(_FRAME, self._hole(literal(at)))

    def finished(self) -> str:
        """Its code, the same for two pieces that can share a function."""
        w = self.w
        w.lines = []
        for s, loads, lines in self.sections:
            w.lines += loads + lines
            for x in filter(self.pieces.places.__contains__, s.results):
                Record([x.type]).store(w, self._in_frame(self.pieces.places[x]), [self[x]])
        w.do("ret i32 0")
        return w.essence()


def _define(group: list[_Piece], caller: Writer) -> None:
    w, holes = group[0].w, group[0].holes
    varying = [name for name in holes if any(piece.holes[name] != holes[name] for piece in group)]
    ends = itertools.accumulate((bits(holes[name].element) // 8 for name in varying), initial=0)
    places = dict(zip([*varying, "end"], ends))

    def filled(found: re.Match[str]) -> str:
        name, type = found.groups()
        if name not in places:
            return f"{name} = bitcast {holes[name]} to {type}"
        address = f"{name}.at = getelementptr i8, {_TABLE}, i64 {places[name]}"
        return f"{address}\n  {name} = load {type}, ptr {name}.at, align 1"

    w.deserves(max(piece.w.effort for piece in group))
    definitions = w.module.definitions
    name = f"piece{len(definitions)}"
    table = V(_TABLE.text, f"ptr noalias readonly dereferenceable({places['end']})" if varying else "ptr")
    code = w.define(f"internal i32 @{name}", [CONTEXT, _FRAME, table], "noinline")
    definitions[name] = re.sub(r"(%\w+) = hole (\w+)", filled, code)
    for k, piece in enumerate(group):
        row = [piece.holes[hole] for hole in varying]
        types, values = ", ".join(x.type for x in row), ", ".join(map(str, row))
        definitions[f"{name}.{k}"] = f"@{name}.{k} = private constant <{{{types}}}> <{{{values}}}>"
        call = f"call i32 @{name}({CONTEXT}, {_FRAME}, ptr @{name}.{k})"
        caller.lines[piece.call] = caller.lines[piece.call].replace(_CALL, call, 1)
