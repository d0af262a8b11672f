"""Turn the tapes of counted loops into arrays, so that the trips no longer depend on each other through them.

    %t = list                              %t = alloc %n
    loop i < %n: push %t, %x       =>      loop i < %n: write %t[i], %x
    loop j < %n: %y = pop %t               loop j < %n: %y = read %t[%n - 1 - j]

The tape must have one `push` and one `pop`, with nothing around them but loops of the same counts, which are known
before the first of those starts. A buffer that a trip makes and pushes becomes a row of a larger one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, TRUE, ZERO, Program, Region, Statement, Value, uses
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import List

Path = tuple[Statement, ...]
"""A statement, after those that it is nested in."""


@dataclass(frozen=True)
class _Tape:
    items: Value
    record: tuple[Value, ...]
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
    push = paths[0][-1]
    fits = alike and all(_can_be_stacked(x, push, home) for x in push.operands[1:])
    return _Tape(items, push.operands[1:], filling, emptying) if fits else None


def _unclamped(limit: Value) -> Value:
    clamp = limit.made_by(ew.MAXIMUM)
    return _unclamped(clamp.operands[0]) if clamp and clamp.operands[1] is ZERO else limit


def _can_be_stacked(x: Value, push: Statement, home: Region) -> bool:
    """Whether it is a number, or a buffer of one shape that each trip makes for the tape to keep."""
    alloc = x.made_by(ops.ALLOC)
    if alloc is None or x.region is None:
        return not x.is_memory
    pushes = [y for s in x.region.walk() if s.op is ops.PUSH for y in s.operands if y is x]
    return push in x.region.statements and len(pushes) == 1 and all(map(home.sees, alloc.operands))


class _Index(Rewriter):
    def __init__(self, program: Program, tapes: list[_Tape]) -> None:
        super().__init__(program)
        self.tapes = {tape.items: tape for tape in tapes}
        self.stacked = {x: (tape, k) for tape in tapes for k, x in enumerate(tape.record) if x.is_memory}
        self.arrays: dict[Value, list[Value]] = {}

    def statement(self, s: Statement) -> None:
        b = self.b
        for tape in self.tapes.values() if s.op is ops.LOOP else ():
            if tape.filling[0] is s:
                counts = [b.emit(ew.MAXIMUM, self(loop.operands[0]), ZERO) for loop in tape.filling]
                self.arrays[tape.items] = [self._array(counts, x) for x in tape.record]
        if s.op is ops.ALLOC and s.result in self.stacked:
            tape, k = self.stacked[s.result]
            self.values[s.result] = self._row(self.arrays[tape.items][k], self._counters(tape.filling))
        elif s.op is ops.PUSH and s.operands[0] in self.tapes:
            tape = self.tapes[s.operands[0]]
            for array, x in zip(self.arrays[tape.items], tape.record):
                if not x.is_memory:
                    b.write(array, self(x), *self._counters(tape.filling))
        elif s.op is ops.POP and s.operands[0] in self.tapes:
            tape = self.tapes[s.operands[0]]
            limits = (self(loop.operands[0]) for loop in tape.emptying)
            index = [b.subtract(b.subtract(n, ONE), j) for n, j in zip(limits, self._counters(tape.emptying))]
            for x, array in zip(s.results, self.arrays[tape.items]):
                self.values[x] = self._row(array, index) if x.is_memory else b.read(array, *index)
        elif not (s.op is ops.LIST and s.result in self.tapes):
            self.copy(s)

    def _counters(self, loops: Path) -> list[Value]:
        return [self(loop.regions[0].parameters[0]) for loop in loops]

    def _array(self, counts: list[Value], x: Value) -> Value:
        alloc = x.made_by(ops.ALLOC)
        extents, order = (self.all(alloc.operands), alloc["order"]) if alloc else ((), ())
        outer = len(counts)
        return self.b.alloc([*counts, *extents], x.dtype, (*range(outer), *(outer + axis for axis in order)))

    def _row(self, array: Value, index: list[Value]) -> Value:
        outer, inner = len(index), array.rank - len(index)
        axes = (*[None] * outer, *range(inner))
        starts, steps = (*index, *[ZERO] * inner), (*[ZERO] * outer, *[ONE] * inner)
        return self.b.view(ops.Window(array, axes, starts, steps, self.b.shape(array)[outer:]))
