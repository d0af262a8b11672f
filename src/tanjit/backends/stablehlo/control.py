"""Branches and loops. Each takes in and gives back the cells that it changes.

    for i in 0..n:                      while (%i, %u) with %i < n:
      write %u[i], %x         =>          %u2 = dynamic_update_slice %u, %x, %i
                                          return %i + 1, %u2

XLA may copy whole arrays on their way through an `if`, so a cheap one in a loop can have both its arms run instead.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import is_fresh, target_of
from tanjit.backends.stablehlo.arrays import HloValue, anything, constant, finish, operation, parameter, select
from tanjit.backends.stablehlo.carried_values import Carried, JoinPoint, either, flattened, types_of, unflattened
from tanjit.backends.stablehlo.elementwise import looks_for_ties
from tanjit.backends.stablehlo.memory import Held, Reference, TensorMemory
from tanjit.backends.stablehlo.state import FAULT, StateKey, Unreachable
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Region, Statement, Value
from tanjit.core.operands import If, ListAccess, Loop, whole_ref
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, Affine
from tanjit.core.types import BOOL, List, Ref, static_size

CarriedValues = list[Carried | None]
_TINY, _CHEAP, _UNROLLED = 16, 200, 64
_EXPENSIVE = (ops.LOOP, ops.CALL, ops.SET, ops.LIST, *ops.EXTERNS)


class RegionTranslator(abc.ABC):
    """What Core's values have become so far."""

    def __init__(self, memory: TensorMemory, program: Program, overlapping: Callable[[Value, Value], bool]):
        """`overlapping` says whether refs of two classes may meet, as arguments that are only read can."""
        self.parameters, self.exact = program.main.body.parameters, looks_for_ties(program)
        self.memory, self.state, self.w, self.overlapping = memory, memory.state, memory.w, overlapping
        self.values: dict[Value, Held] = {}
        self.resizing: list[Statement] = []
        """The loops after which the size of an array is not known. Unrolling them may show it."""
        self.branches = 0
        """The number of open arms whose condition is not known."""

    def __call__(self, value: Value) -> Held:
        return Padded(constant(self.w, value.value, value.dtype)) if isinstance(value, Const) else self.values[value]

    def tensor(self, value: Value) -> Padded:
        held = self(value)
        return held if isinstance(held, Padded) else self.memory.read(held)

    def scalar(self, value: Value) -> HloValue:
        return self.tensor(value).data

    def ref(self, value: Value) -> Reference:
        held = self(value)
        assert isinstance(held, Reference)
        return held

    def extents(self, value: Value) -> Sequence[HloValue]:
        held = self(value)
        return held.extents if isinstance(held, Padded) else held.place.extents

    def terms(self, form: Affine) -> Iterator[HloValue]:
        for atom, k in form.terms.items():
            x = self.parameters[atom.source] if isinstance(atom.source, int) else atom.source
            yield (self.scalar(x) if atom.axis is None else self.extents(x)[atom.axis]) * k

    @abc.abstractmethod
    def run(self, region: Region) -> None: ...


def _packed(t: RegionTranslator, values: Sequence[Value]) -> CarriedValues:
    return [t.memory.pack(x, t(x)) for x in values]


def _unpack(t: RegionTranslator, values: Sequence[Value], carried_values: Sequence[Carried | None]) -> None:
    t.values.update({x: t.memory.unpack(x, carried) for x, carried in zip(values, carried_values)})


def _run_arm(t: RegionTranslator, arm: Region, active: HloValue) -> CarriedValues | None:
    """What it yields, or None if it never gets that far."""
    outer, t.state.active, t.branches = t.state.active, active, t.branches + 1
    try:
        t.run(arm)
        return _packed(t, arm.yields)
    except Unreachable:
        return None
    finally:
        t.state.active, t.branches = outer, t.branches - 1


def branch(t: RegionTranslator, s: Statement) -> None:
    state, w, condition = t.state, t.state.w, t.scalar(If.of(s).condition)
    if condition.known is not None:
        arm = s.regions[0 if condition.known else 1]
        t.run(arm)
        t.values.update(zip(s.results, [t(x) for x in arm.yields]))
        return
    before, blocks = state.cells, (w.nested(), w.nested())
    ends: list[tuple[CarriedValues | None, dict[StateKey, HloValue]]] = []
    for arm, block in zip(s.regions, blocks):
        state.cells = dict(before)
        try:
            with w.inside(block):
                yields = _run_arm(t, arm, state.active)
            kept = {cell: x for cell, x in state.cells.items() if yields is not None or cell[0] is FAULT}
            ends.append((yields, before | kept))
        finally:
            state.cells = before
    after = ends[0][1] | ends[1][1]
    changed = [
        c for c in after if (c in before or c[0] is FAULT) and any(end.get(c) is not before.get(c) for _, end in ends)
    ]
    sides = [
        [*(yields or [None] * len(s.results)), *(Carried.of(cells.get(c) or after[c].like(0)) for c in changed)]
        for yields, cells in ends
    ]
    patterns = list(map(either, *sides))
    for block, side in zip(blocks, sides):
        with w.inside(block):
            finish(w, flattened(patterns, side))
    likes = types_of(patterns)
    results = unflattened(patterns, operation(w, "if", [condition], likes, "", blocks) if likes else [])
    state.cells = before | {cell: x.leaves[0] for cell, x in zip(changed, results[len(s.results) :]) if x}
    if all(yields is None for yields, _ in ends):
        raise Unreachable
    _unpack(t, s.results, results)


def is_cheap(s: Statement) -> bool:
    """Whether both arms together do only a little work, on numbers and tiny arrays."""
    inner = [x for arm in s.regions for x in arm.walk()]
    touched = [y for x in inner for y in x.results]
    touched += [ref for x in inner if (ref := whole_ref(x, *ops.STORES))]
    touched += [y for x in inner if x.op is ops.PUSH for y in ListAccess.of(x).record]
    small = all(
        isinstance(x.type, List) or (static_size(x.type.shape) or _TINY + 1) <= _TINY for x in (*touched, *s.results)
    )
    return small and len(inner) <= _CHEAP and not any(x.op in _EXPENSIVE for x in inner)


def run_both(t: RegionTranslator, s: Statement) -> None:
    """Each arm changes the state only where it is the one taken."""
    condition = t.scalar(If.of(s).condition)
    sides = [_run_arm(t, arm, t.state.active & taken) for arm, taken in zip(s.regions, (condition, ~condition))]
    if sides == [None, None]:
        raise Unreachable
    then, otherwise = (side or [None] * len(s.results) for side in sides)
    patterns = list(map(either, then, otherwise))
    chosen = [select(condition, x, y) for x, y in zip(flattened(patterns, then), flattened(patterns, otherwise))]
    _unpack(t, s.results, unflattened(patterns, chosen))


def _changed_cells(t: RegionTranslator, body: Region) -> list[StateKey]:
    memory, owners = t.memory, set[Hashable]()
    for s in body.walk():
        if target := target_of(s):
            root = root_of(target)
            held = None if body.encloses(root.region) else t(root)
            owners |= {memory.aliases[root], held.cell[0] if isinstance(held, Reference) else None}
        elif is_fresh(s):
            owners.update(memory.aliases[x] for x in s.results if x.is_memory)
    return [cell for cell in t.state.cells if cell[0] in owners]


def _anchored(x: HloValue) -> HloValue:
    """So that its drift over an iteration shows."""
    return x.within(x.low, x.high, {object(): (0, 0)})


def _pattern(join_point: JoinPoint | None, first: Carried | None) -> Carried | None:
    """That of a scalar or a cell is anything of its type."""
    if join_point:
        learnt = join_point.pattern()
        return learnt and replace(learnt, extents=tuple(map(_anchored, learnt.extents)))
    assert first
    like = anything(first.leaves[0])
    return Carried.of(_anchored(like) if first.numbers else like)


def _after(iterations: HloValue, first: HloValue, start: HloValue, end: HloValue, last: HloValue) -> HloValue:
    """A carried integer's `last` value, with what follows from those at the start and the end of an iteration."""
    known = last.within(min(first.low, end.low), max(first.high, end.high), {})
    step = end.drift.get(next(iter(start.drift)))
    if step is None:
        return known
    moves = [k * n for k in step for n in (iterations.low, iterations.high)]
    drift = {anchor: (low + min(moves), high + max(moves)) for anchor, (low, high) in first.drift.items()}
    low, high = first.low + min(moves), first.high + max(moves)
    return known.within(low, high, drift) if low >= INT_MIN and high <= INT_MAX else replace(known, drift=drift)


def can_unroll(loop: Loop, limit: HloValue) -> bool:
    return limit.known is not None and limit.high <= _UNROLLED and loop.is_counted


def unroll(t: RegionTranslator, loop: Loop, limit: HloValue) -> None:
    carried = _packed(t, loop.first)
    for i in range(limit.high):
        _unpack(t, [loop.counter, *loop.parameters], [Carried.of(limit.like(i)), *carried])
        t.run(loop.body)
        carried = _packed(t, loop.next)
    _unpack(t, [loop.iterations, *loop.results], [Carried.of(limit), *carried])


class _Carried:
    """What a loop carries: its own values, and then the cells that it changes."""

    def __init__(self, t: RegionTranslator, loop: Loop) -> None:
        self.t, self.values, self.cells = t, loop.parameters, _changed_cells(t, loop.body)
        refs = [
            t.memory.join_point(x, x.type, t.memory.aliases[x]) if isinstance(x.type, Ref) else None
            for x in self.values
        ]
        self.join_points = [*refs, *[None] * len(self.cells)]
        self.first = self.pack(loop.first)
        self.patterns = list(map(_pattern, self.join_points, self.first))

    def pack(self, values: Sequence[Value]) -> CarriedValues:
        pairs = zip(self.join_points, _packed(self.t, values))
        carried_values = [join_point.admit(x) if join_point else x for join_point, x in pairs]
        return [*carried_values, *(Carried.of(self.t.state.cells[cell]) for cell in self.cells)]

    def unpack(self, values: Sequence[Value], carried_values: CarriedValues) -> None:
        self.t.state.cells.update(
            {cell: x.leaves[0] for cell, x in zip(self.cells, carried_values[len(values) :]) if x}
        )
        _unpack(self.t, values, carried_values)

    def narrowed(
        self, iterations: HloValue, starts: CarriedValues, ends: CarriedValues, last: CarriedValues
    ) -> Iterator[Carried | None]:
        after = functools.partial(_after, iterations)
        for join_point, first, start, end, x in zip(self.join_points, self.first, starts, ends, last):
            if not (first and start and end and x):
                yield x
            elif join_point:
                yield replace(x, extents=tuple(map(after, first.extents, start.extents, end.extents, x.extents)))
            else:
                yield replace(x, numbers=tuple(map(after, first.numbers, start.numbers, end.numbers, x.numbers)))


def _iteration(
    t: RegionTranslator, s: Statement, limit: HloValue, carried: _Carried, starts: CarriedValues
) -> tuple[CarriedValues, HloValue]:
    """What it passes on, and whether another may follow."""
    loop = Loop.of(s)
    carried.unpack(carried.values, starts)
    t.memory.loops.append((s, limit))
    try:
        t.run(loop.body)
        return carried.pack(loop.next), t.scalar(loop.again) & t.state.code.eq(0)
    except Unreachable:
        return starts, limit.like(0).to(BOOL)
    finally:
        t.memory.loops.pop()


def loop(t: RegionTranslator, s: Statement, limit: HloValue) -> None:
    """Only one that can end early carries a flag, and with it the failure. So XLA sees the trip count of the rest."""
    state, w, loop = t.state, t.state.w, Loop.of(s)
    carried, counter, outside = _Carried(t, loop), anything(limit), t.state.cells
    # No iteration starts after a failure.
    state.cells = {cell: x for cell, x in outside.items() if cell[0] is not FAULT}
    with w.inside(w.nested()) as iteration:
        i = parameter(counter)
        t.values[loop.counter] = Padded(i.within(0, limit.high - 1))
        starts = unflattened(carried.patterns, [parameter(x) for x in types_of(carried.patterns)])
        ends, again = _iteration(t, s, limit, carried, starts)
        faults = {cell: x for cell, x in state.cells.items() if cell[0] is FAULT}
        flags = [] if again.equals(True) else [again, *faults.values()]
        for x in flags:
            parameter(x)
        finish(w, [i + 1, *flattened(carried.patterns, ends), *flags])
    state.cells = outside
    sound, likes = state.code.eq(0), [counter, *types_of(carried.patterns), *map(anything, flags)]
    first = [limit.like(0), *flattened(carried.patterns, carried.first)]
    first += [sound, *(outside.get(cell) or x.like(0) for cell, x in faults.items())] if flags else ()
    harmless = flags or (limit.known is not None and limit.high <= state.room.trusted)
    stop = limit if harmless else select(sound, limit, 0)  # after a failure a limit may be nonsense
    with w.inside(w.nested()) as test:
        given = [parameter(x) for x in likes]
        finish(w, [(given[0] < stop) & (given[-len(flags)] if flags else True)])
    count, *last = operation(w, "while", first, likes, "", (test, iteration))
    iterations = limit if loop.is_counted else count.within(0, limit.high)
    state.cells.update(zip(faults, last[len(last) - len(faults) :]) if flags else ())
    t.values[loop.iterations] = Padded(iterations)
    results = list(carried.narrowed(iterations, starts, ends, unflattened(carried.patterns, last)))
    carried.unpack(loop.results, results)
    if any(n.known is None for x in results if x for n in x.extents):
        t.resizing.append(s)
