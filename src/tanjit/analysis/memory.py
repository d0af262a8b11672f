"""Whether two accesses can meet."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tanjit.analysis.alias import Aliases
from tanjit.core import ops
from tanjit.core.nodes import ONE, ZERO, Program, Region, Statement, Value, uses
from tanjit.core.operands import Access
from tanjit.core.ops import Window
from tanjit.core.symbolic.affine import Affine
from tanjit.core.symbolic.facts import Facts

_REACH = 8
Span = tuple[Affine, Affine]


def differentiated(program: Program) -> set[Statement]:
    """The statements that a derivative which is still to be expanded runs."""
    found: set[Statement] = set()
    pending = [s.body for s in program.walk() if s.op is ops.GRAD]
    while pending:
        for s in (s for s in pending.pop().statements if s not in found and not s.marks.held):
            found.add(s)
            pending += [s["callee"].body] if s.op is ops.CALL else s.regions
    return found


def captured_memory(region: Region) -> list[Value]:
    """The refs and lists from outside a region that it may touch, and not just measure."""
    used = {x for s in region.walk() if s.op is not ops.DIM for x in uses(s)} | set(region.yields)
    return [x for x in region.free_values() if x.is_memory and x in used]


@dataclass(slots=True)
class Footprint:
    """A window in symbolic form, with one entry for each axis of its base."""

    base: Value
    axes: tuple[int | None, ...]
    starts: tuple[Affine, ...]
    steps: tuple[Affine, ...]
    counts: tuple[Affine, ...]

    def span(self, axis: int) -> Span | None:
        """The least and greatest index."""
        step, start = self.steps[axis].static, self.starts[axis]
        if step is None:
            return None
        end = start + (self.counts[axis] - 1) * step
        return (start, end) if step >= 0 else (end, start)


def footprint(ref: Value, indices: tuple[Value, ...] = ()) -> Footprint:
    if view := ref.made_by(ops.VIEW):
        w = Window.of(view)
        counts = tuple(ONE.form if axis is None else ref.extents[axis] for axis in w.axes)
        return Footprint(w.base, w.axes, tuple(x.form for x in w.starts), tuple(x.form for x in w.steps), counts)
    rank = ref.rank
    if indices and not any(index.rank for index in indices):
        return Footprint(ref, (None,) * rank, tuple(x.form for x in indices), (ZERO.form,) * rank, (ONE.form,) * rank)
    return Footprint(ref, tuple(range(rank)), (ZERO.form,) * rank, (ONE.form,) * rank, ref.extents)


class Memory:
    def __init__(self, aliases: Aliases, facts: Facts) -> None:
        self.aliases, self.facts = aliases, facts
        self._in_step: dict[tuple[Value, Value], bool] = {}
        self._known: dict[tuple[Value, tuple[Value, ...]], tuple[Value, list[Span | None]]] = {}

    def may_overlap(self, a: Access, b: Access) -> bool:
        if self.aliases[a.ref] is not self.aliases[b.ref]:
            return False
        (base, spans), (other, others) = self._spans(a), self._spans(b)
        if base is not other:
            return self.aliases.may_alias(a.ref, b.ref)
        for x, y in zip(spans, others):
            if x and y and (self._precedes(x[1], y[0]) or self._precedes(y[1], x[0])):
                return False
        return True

    def _spans(self, access: Access) -> tuple[Value, list[Span | None]]:
        if (key := (access.ref, access.indices)) not in self._known:
            place = footprint(*key)
            self._known[key] = place.base, list(map(place.span, range(len(place.axes))))
        return self._known[key]

    def _precedes(self, x: Affine, y: Affine) -> bool:
        return x.constant < y.constant if x.terms == y.terms else self.facts.prove([y - x - 1])

    def conflict(self, a: Access, b: Access) -> bool:
        return (a.writes or b.writes) and self.may_overlap(a, b)

    def in_step(self, a: Value, b: Value) -> bool:
        """Whether two refs of one shape have the same element at every index, and no element twice."""
        if (a, b) not in self._in_step:
            p, q = footprint(a), footprint(b)
            is_alike = p.base is q.base and p.axes == q.axes
            same = is_alike and all(map(self.facts.equal, p.starts + p.steps, q.starts + q.steps))
            self._in_step[a, b] = same and is_injective(a)
        return self._in_step[a, b]


def moves(ref: Value, axis: int) -> bool:
    """Whether different indices along `axis` are sure to give different elements."""
    place = footprint(ref)
    steps = [step for target, step in zip(place.axes, place.steps) if target == axis]
    return any(step.low > 0 or step.high < 0 for step in steps)


def is_injective(ref: Value) -> bool:
    """Whether it is sure to have no element twice."""
    return all(moves(ref, axis) or n == 1 for axis, n in enumerate(ref.extents))


def ignores(ref: Value, axis: int) -> bool:
    """Whether every index along `axis` gives the same element."""
    return axis not in footprint(ref).axes


def offsets(p: Footprint, q: Footprint, facts: Facts) -> tuple[list[int], list[int]] | None:
    """By how much `p` starts and ends later than `q` along each of their own axes, if both are small constants."""
    if p.base is not q.base or p.axes != q.axes:
        return None
    moving = [axis for axis in p.axes if axis is not None]
    if sorted(moving) != list(range(len(moving))):
        return None
    starts, ends = [0] * len(moving), [0] * len(moving)
    for k, axis in enumerate(p.axes):
        start, growth = _small(p.starts[k] - q.starts[k], facts), _small(p.counts[k] - q.counts[k], facts)
        if start is None or growth is None or (axis is None and start):
            return None
        if axis is not None:
            if p.steps[k] != q.steps[k] or ((start or growth) and p.steps[k] != 1):
                return None
            starts[axis], ends[axis] = start, start + growth
    return starts, ends


def _small(form: Affine, facts: Facts) -> int | None:
    guess = form.example
    return guess if guess is not None and abs(guess) <= _REACH and facts.equal(form, Affine(guess)) else None


def is_transpose(a: Value, b: Value) -> bool:
    """For two matrices."""
    p, q = footprint(a), footprint(b)
    return replace(p, axes=tuple(None if axis is None else 1 - axis for axis in p.axes)) == q
