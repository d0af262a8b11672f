"""Turn the tapes of counted loops into arrays, so that the trips no longer depend on each other through them.

    %t = list                              %t = alloc %n
    loop i < %n: push %t, %x       =>      loop i < %n: write %t[i], %x
    loop j < %n: %y = pop %t               loop j < %n: %y = read %t[%n - 1 - j]

The tape must hold only numbers, and have one `push` and one `pop`, with nothing around them but loops of the same
counts, which are known before the first of those starts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, TRUE, ZERO, Program, Region, Statement, Value, uses
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import List, Scalar

Path = tuple[Statement, ...]
"""A statement, after those that it is nested in."""


@dataclass(frozen=True)
class _Tape:
    items: Value
    filling: Path
    """The loops around the push."""
    emptying: Path


def index_tapes(program: Program) -> Program:
    users: defaultdict[Value, list[Path]] = defaultdict(list)
    for function in program.functions():
        for path in _paths(function.body, ()):
            for x in uses(path[-1]):
                if isinstance(x.type, List):
                    users[x].append(path)
    returned = {x for function in program.functions() for x in function.body.yields}
    tapes = [tape for items, paths in users.items() if items not in returned and (tape := _tape(items, paths))]
    return _Index(program, tapes).run() if tapes else program


def _paths(region: Region, outer: Path) -> Iterator[Path]:
    for s in region.statements:
        yield (*outer, s)
        for inner in s.regions:
            yield from _paths(inner, (*outer, s))


def _tape(items: Value, paths: list[Path]) -> _Tape | None:
    home = items.region
    if not (home and items.made_by(ops.LIST)) or [path[-1].op for path in paths] != [ops.PUSH, ops.POP]:
        return None
    filling, emptying = (path[home.depth : -1] for path in paths)
    if not filling or len(filling) != len(emptying) or filling[0] is emptying[0]:
        return None
    counted = all(s.op is ops.LOOP and s.regions[0].yields[0] is TRUE for s in (*filling, *emptying))
    alike = counted and all(
        home.sees(a.operands[0]) and _unclamped(a.operands[0]).form == _unclamped(b.operands[0]).form
        for a, b in zip(filling, emptying)
    )
    return _Tape(items, filling, emptying) if alike and all(isinstance(x, Scalar) for x in items.fields) else None


def _unclamped(limit: Value) -> Value:
    clamp = limit.made_by(ew.MAXIMUM)
    return _unclamped(clamp.operands[0]) if clamp and clamp.operands[1] is ZERO else limit


class _Index(Rewriter):
    def __init__(self, program: Program, tapes: list[_Tape]) -> None:
        super().__init__(program)
        self.tapes = {tape.items: tape for tape in tapes}
        self.arrays: dict[Value, list[Value]] = {}

    def statement(self, s: Statement) -> None:
        b = self.b
        for tape in self.tapes.values() if s.op is ops.LOOP else ():
            if tape.filling[0] is s:
                counts = [b.emit(ew.MAXIMUM, self(loop.operands[0]), ZERO) for loop in tape.filling]
                self.arrays[tape.items] = [b.alloc(counts, x.dtype) for x in tape.items.fields if isinstance(x, Scalar)]
        if s.op is ops.PUSH and s.operands[0] in self.tapes:
            index = [self._counter(loop) for loop in self.tapes[s.operands[0]].filling]
            for array, x in zip(self.arrays[s.operands[0]], self.all(s.operands[1:])):
                b.write(array, x, *index)
        elif s.op is ops.POP and s.operands[0] in self.tapes:
            loops = self.tapes[s.operands[0]].emptying
            index = [b.subtract(b.subtract(self(loop.operands[0]), ONE), self._counter(loop)) for loop in loops]
            self.bind(s.results, [b.read(array, *index) for array in self.arrays[s.operands[0]]])
        elif not (s.op is ops.LIST and s.result in self.tapes):
            self.copy(s)

    def _counter(self, loop: Statement) -> Value:
        return self(loop.regions[0].parameters[0])
