"""Turn the tapes of counted loops into arrays, so that the iterations no longer depend on each other through them.

    %t = list                              %t = alloc %n
    loop i < %n: push %t, %x       =>      loop i < %n: write %t[i], %x
    loop j < %n: %y = pop %t               loop j < %n: %y = read %t[%n - 1 - j]

The tape must have one `push` and one `pop`, inside loops of the same counts that are known before the first starts.
A buffer that an iteration makes and pushes becomes a row of a larger one, and a small one that never changes is copied
to such a row. If only the inner loops are like that, each run of them fills arrays, and the tape keeps those.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import writes
from tanjit.analysis.graphs import grouped
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ZERO, Path, Program, Region, Statement, Value, uses
from tanjit.core.operands import Access, ListAccess, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import Layout, List, Ref
from tanjit.transforms.autodiff.carried import open_classes

_SLIGHT = 128
"""Elements."""


@dataclass(frozen=True)
class _Tape:
    items: Value
    record: tuple[Value, ...]
    filling: Path
    """The loops around the push."""
    emptying: Path
    is_whole: bool
    """No list is left."""
    in_place: frozenset[Value]
    """The buffers that are made in their rows."""


class _Memory:
    def __init__(self, program: Program) -> None:
        self.program = program

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.program)

    @functools.cached_property
    def open(self) -> set[AliasClass]:
        return open_classes(self.program.main.body, self.aliases)

    def stays_inside(self, x: Value, body: Region) -> bool:
        """Whether the loop makes it, and only a list gives it another name."""
        is_own = x.made_by(ops.ALLOC, ops.NEW) is not None and body.encloses(x.region)
        return is_own and all(y is x or y.made_by(ops.POP) for y in self.aliases[x].roots)

    def is_final(self, x: Value, push: Statement, body: Region) -> bool:
        """Whether it never changes once it is pushed, so that a copy serves as well."""
        group, home = self.aliases[x], root_of(x).region
        is_last = home is not None and body.encloses(home) and push in home.statements
        later = home.statements[home.statements.index(push) + 1 :] if home and is_last else ()
        is_written = any(self.aliases[y] is group for s in later for y in writes(s))
        return is_last and not (is_written or group in self.open or group.passed)


Choice = Callable[[Path, Path, Sequence[Value]], int]
"""From the statements around a push and its pop, and the record, how many of the innermost are loops to index by."""


def all_or_none(filling: Path, emptying: Path, _: Sequence[Value]) -> int:
    alike = len(filling) == len(emptying) and all(
        _unclamped(Loop.of(a).limit).form == _unclamped(Loop.of(b).limit).form
        for a, b in zip(filling, emptying)
        if a.op is b.op is ops.LOOP
    )
    return len(filling) if alike and countable(filling) == countable(emptying) == len(filling) else 0


def countable(path: Path) -> int:
    """How many of the innermost are counted loops whose counts are known before the outermost of them."""
    for depth, s in enumerate(reversed(path)):
        limits = (Loop.of(x).limit for x in path[len(path) - depth :])
        if s.op is not ops.LOOP or not Loop.of(s).is_counted or any(s.body.encloses(n.region) for n in limits):
            return depth
    return len(path)


def works_on_few(loop: Statement) -> bool:
    """Steps on whole grids have lanes and threads of their own, and each has a buffer that stays in the cache."""
    return all(x.rank < 2 for s in loop.body.walk() for x in s.results if x.is_tensor)


def index_tapes(program: Program, choose: Choice = all_or_none) -> Program:
    every = (path for function in program.functions() for path in function.body.paths())
    users = grouped((x, path) for path in every for x in uses(path[-1]) if isinstance(x.type, List))
    returned, memory = program.returned(), _Memory(program)
    tapes = [
        tape
        for items, paths in users.items()
        if items not in returned and (tape := _tape(items, paths, choose, memory))
    ]
    return _Index(program, tapes).run() if tapes else program


def _tape(items: Value, paths: list[Path], choose: Choice, memory: _Memory) -> _Tape | None:
    home = items.region
    if not (home and items.made_by(ops.LIST)) or [path[-1].op for path in paths] != [ops.PUSH, ops.POP]:
        return None
    filling, emptying = (path[home.depth : -1] for path in paths)
    record = ListAccess.of(push := paths[0][-1]).record
    depth = choose(filling, emptying, record)
    if not depth or filling[-depth] is emptying[-depth]:
        return None
    body = filling[-depth].body
    shaped = [x for x in record if isinstance(x.type, Ref) and not any(map(body.varies, x.extents))]
    copied = [x for x in shaped if is_slight(x) and not memory.stays_inside(x, body) and memory.is_final(x, push, body)]
    in_place = frozenset(x for x in shaped if x not in copied and _is_made_for(x, push))
    if any(x.is_memory and x not in copied and x not in in_place for x in record):
        return None
    if not all(memory.stays_inside(x, body) for x in in_place) and any(x.is_memory for x in body.parameters):
        return None
    return _Tape(items, record, filling[-depth:], emptying[-depth:], depth == len(filling) == len(emptying), in_place)


def is_slight(x: Value) -> bool:
    """Whether it is an array that takes less to copy than to keep by itself."""
    return isinstance(x.type, Ref) and sizes.elements(x) <= _SLIGHT


def _unclamped(limit: Value) -> Value:
    clamp = limit.made_by(ew.MAXIMUM)
    return _unclamped(clamp.operands[0]) if clamp and clamp.operands[1] is ZERO else limit


def _is_made_for(x: Value, push: Statement) -> bool:
    """Whether it is a buffer that each iteration makes for the tape to keep."""
    if not x.made_by(ops.ALLOC, ops.NEW) or x.region is None:
        return False
    pushes = [y for s in x.region.walk() if s.op is ops.PUSH for y in s.operands if y is x]
    return push in x.region.statements and len(pushes) == 1


def _is_column(x: Value) -> bool:
    """Whether it only copies elements that lie apart. Those of the next iteration are then likely beside them."""
    read = new.operands[0].made_by(ops.READ) if (new := x.made_by(ops.NEW)) else None
    only_kept = x.region and sum(x in uses(s) for s in x.region.walk()) == 1 and x not in x.region.yields
    return bool(read and x.rank == 1 and not Access.of(read).ref.ref.layout.unit and only_kept)


class _Index(Rewriter):
    def __init__(self, program: Program, tapes: list[_Tape]) -> None:
        super().__init__(program)
        self.tapes = {tape.items: tape for tape in tapes}
        self.stacked = {x: (tape, k) for tape in tapes for k, x in enumerate(tape.record) if x in tape.in_place}
        self.arrays: dict[Value, list[Value]] = {}

    def statement(self, s: Statement) -> None:
        b = self.b
        tape: _Tape | None
        for tape in self.tapes.values() if s.op is ops.LOOP else ():
            if tape.filling[0] is s:
                self._begin(tape)
            elif tape.emptying[0] is s and not tape.is_whole:
                self.arrays[tape.items] = list(b.perform(ops.POP, self(tape.items)))
        if s.op in (ops.ALLOC, ops.NEW) and s.result in self.stacked:
            tape, k = self.stacked[s.result]
            at = dict(enumerate(self._counters(tape.filling)))
            row = self.values[s.result] = b.indexed(self.arrays[tape.items][k], at)
            if s.op is ops.NEW:
                b.write(row, self(s.operands[0]))
        elif s.op is ops.PUSH and (tape := self.tapes.get(ListAccess.of(s).items)):
            for array, x in zip(self.arrays[tape.items], tape.record):
                if not x.is_memory:
                    b.write(array, self(x), *self._counters(tape.filling))
                elif x not in tape.in_place:
                    b.write(b.indexed(array, dict(enumerate(self._counters(tape.filling)))), b.read(self(x)))
        elif s.op is ops.POP and (tape := self.tapes.get(ListAccess.of(s).items)):
            limits = (self(Loop.of(loop).limit) for loop in tape.emptying)
            index = [b.from_end(n, j) for n, j in zip(limits, self._counters(tape.emptying))]
            for x, array in zip(s.results, self.arrays[tape.items]):
                self.values[x] = b.indexed(array, dict(enumerate(index))) if x.is_memory else b.read(array, *index)
        elif s.op is ops.LIST and (tape := self.tapes.get(s.result)):
            types = (
                Ref(x.dtype, (None,) * len(tape.filling) + x.type.shape, Layout.packed(self._order(tape, x)))
                for x in tape.record
                if not isinstance(x.type, List)
            )
            self.values[s.result] = b.emit(ops.LIST, type=List(tuple(types)))
        else:
            self.copy(s)

    def _begin(self, tape: _Tape) -> None:
        b = self.b
        counts = [b.trip_count(self(Loop.of(loop).limit)) for loop in tape.filling]
        arrays = [b.alloc([*counts, *map(self.integer, x.extents)], x.dtype, self._order(tape, x)) for x in tape.record]
        self.arrays[tape.items] = arrays
        if not tape.is_whole:
            b.perform(ops.PUSH, self(tape.items), *arrays)

    def _counters(self, loops: Path) -> list[Value]:
        return [self(Loop.of(loop).counter) for loop in loops]

    @staticmethod
    def _order(tape: _Tape, x: Value) -> tuple[int, ...]:
        outer = len(tape.filling)
        if _is_column(x):
            return (*range(outer - 1), outer, outer - 1)
        return (*range(outer), *(outer + axis for axis in (x.ref.order if x.is_memory else ())))
