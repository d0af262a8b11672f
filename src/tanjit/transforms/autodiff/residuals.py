"""Give the reverse sweep the forward values that it needs, as cheaply as it can be done.

The first that applies: the value is still in scope; it is recomputed from indices, views and cheap arithmetic;
it is read again from memory that is unchanged or has been rewound; it is pushed on its region's tape.
In a loop whose iterations could run side by side, even expensive values are recomputed, as a tape would put them in
order.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass, field

from tanjit.analysis import sizes
from tanjit.analysis.alias import root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.memory import footprint
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Effect, Region, Statement, Value
from tanjit.core.operands import Access, If, whole_ref
from tanjit.core.rewrite import same_view
from tanjit.core.symbolic.affine import Atom
from tanjit.core.types import BOOL, INT, Scalar, c_order
from tanjit.opt.scalar.scalarize import is_small
from tanjit.transforms.autodiff.augmented_primal import ForwardSweep
from tanjit.transforms.autodiff.undo import Writes

_MAX_RECOMPUTED = 24


def _is_scalar_code(s: Statement) -> bool:
    plain = isinstance(s.op, ew.Elementwise) or s.op in (ops.READ, *ops.STORES, ops.CHECK, ops.IF, ops.LOOP)
    return plain and not any(x.rank for x in s.results) and not whole_ref(s, ops.WRITE)


@dataclass(eq=False)
class Frame:
    """One old region, with its forward and reverse regions."""

    b: Builder
    forward: Region
    reverse: Region
    cursor: Statement | None = None
    """The old statement that is being reversed."""
    known: dict[Value | Atom, Value] = field(default_factory=dict)
    taped: dict[Value, Value] = field(default_factory=dict)
    """For each forward value on the tape, the result of the `pop` that opens the reverse region."""

    def restore(self, value: Value) -> Value:
        """A forward value of this region, in the reverse one."""
        if self.forward is self.reverse or self.reverse.sees(value):
            return value
        if value not in self.taped:
            self.taped[value] = self.b.value(self.reverse, value.type)
        return self.taped[value]


class Residuals:
    def __init__(
        self, forward: ForwardSweep, writes: Writes, top: Frame, dependences: Dependences, trial: bool
    ) -> None:
        self.forward, self.writes, self.top, self.trial = forward, writes, top, trial
        self.frames = {writes.body: top}
        self.dependences = dependences
        self.wanted: defaultdict[Statement, set[Value]] = defaultdict(set)
        """On a trial, the reads that were repeated as if that were free, each with what it was needed for."""
        self.asked: Value | None = None
        self.tapeless: set[Region] = set()
        self._free: dict[Value, bool] = {}

    def enter_loop(self, loop: Statement) -> None:
        body = loop.body
        is_long = sizes.trip_count_of(loop) >= self.forward.program.target.thresholds.tapeless_iterations
        if is_long and all(map(_is_scalar_code, body.walk())) and self.dependences.is_free(loop):
            self.tapeless.update([body, *(inner for s in body.walk() for inner in s.regions)])

    def frame_of(self, value: Value) -> Frame:
        return self.frames.get(value.region, self.top) if value.region else self.top

    def primal(self, value: Value) -> Value:
        frame = self.frame_of(value)
        if frame is self.top and not value.is_tensor:
            return self.forward(value)
        if value not in frame.known:
            b, user, asked = frame.b, frame.b.position, self.asked
            self.asked = asked if asked and asked.region is value.region else value
            b.position = value.statement.position if value.statement else user
            with b.inside(frame.reverse):
                frame.known[value] = self._obtain(value, frame)
            b.position, self.asked = user, asked
        return frame.known[value]

    def shape(self, value: Value, b: Builder) -> tuple[Value, ...]:
        return tuple(b.linear(extent, self._atom) for extent in value.extents)

    def restore_ref(self, frame: Frame, saved: Value, like: Value) -> Value:
        """A ref from the tape, with the symbolic extents of the old value that it has the shape of."""
        ref = frame.restore(saved)
        if ref is saved or not like.rank:
            return ref
        return frame.b.rearranged(ref, c_order(like.rank), self.shape(like, frame.b))

    def _obtain(self, value: Value, frame: Frame) -> Value:
        s, b, forward = value.statement, frame.b, self.forward(value)
        if s and s.op is ops.DIM:
            return b.linear(value.form, self._atom)
        if s and (leader := self.forward.leaders.get(s)):
            ref = Access.of(s).ref
            snapshot = self.restore_ref(frame, self.forward.copies[leader], footprint(ref).base)
            return b.read(same_view(b, ref, snapshot, self.primal))
        if s and s.op is ops.IF and self._is_free(value):
            return self._branch_again(s, frame)[s.results.index(value)]
        if s and (self._is_free(value) or self._worth_recomputing(s, frame)):
            if s.op is ops.READ and self.writes.after(s):
                self.wanted[s].add(self.asked or value)
            return b.emit(s.op, *map(self.primal, s.operands), **s.attributes)
        if value.is_memory:
            return self.restore_ref(frame, forward, value)
        if value.is_tensor and frame is not self.top:
            return b.read(self.restore_ref(frame, self._copy(forward, frame), value))
        return frame.restore(forward)

    def _is_free(self, value: Value) -> bool:
        """Whether it is in a loop that is to have no tape, and follows from that loop's counters and from memory."""
        s, region = value.statement, value.region
        if region not in self.tapeless or region is None:
            return False
        if value not in self._free:
            if s is None:
                self._free[value] = value is region.counter
            else:
                inputs = (*s.operands, *(arm.yields[s.results.index(value)] for arm in s.regions))
                plain = s.op is ops.IF or isinstance(s.op, ew.Elementwise) or (s.op is ops.READ and self._stays(s))
                self._free[value] = plain and all(self._is_free(x) for x in inputs if x.region in self.tapeless)
        return self._free[value]

    def _stays(self, read: Statement) -> bool:
        """Whether the element is the same throughout the loop, and will be so again for the reverse one."""
        later = self.writes.after(read)
        return self._are_undone(later) and not any(self.writes.regions[write] in self.tapeless for write in later)

    def _are_undone(self, writes: list[Statement]) -> bool:
        return all(map(self.writes.can_undo, writes)) if self.trial else self.forward.undone.issuperset(writes)

    def _branch_again(self, s: Statement, frame: Frame) -> dict[int, Value]:
        b, free = frame.b, [k for k, x in enumerate(s.results) if self._is_free(x)]

        def arm(old: Region) -> list[Value]:
            outer, self.frames[old] = self.frames.get(old), Frame(b, frame.forward, b.region)
            try:
                return [self.primal(old.yields[k]) for k in free]
            finally:
                if outer is None:
                    del self.frames[old]
                else:
                    self.frames[old] = outer

        arms = (functools.partial(arm, x) for x in s.regions)
        results = dict(zip(free, b.branch(self.primal(If.of(s).condition), *arms)))
        frame.known |= {s.results[k]: x for k, x in results.items()}
        return results

    def _copy(self, tensor: Value, frame: Frame) -> Value:
        """Store a forward tensor right where it is defined."""
        statements = frame.forward.statements
        with frame.b.inside(frame.forward):
            copy = frame.b.new(tensor)
        assert tensor.statement
        statements.insert(statements.index(tensor.statement) + 1, statements.pop())
        return copy

    def _atom(self, atom: Atom) -> Value:
        if atom.axis is None and not isinstance(atom.source, int):
            return self.primal(atom.source)
        frame = self.top if isinstance(atom.source, int) else self.frame_of(atom.source)
        if atom not in frame.known:
            b = frame.b
            if frame is self.top:
                with b.inside(frame.reverse):
                    frame.known[atom] = self.forward.atom(atom)
            else:
                # The forward region is closed, so nothing may be shared with or hoisted to the code around it.
                extent = b.value(frame.forward, Scalar(INT))
                measure = Statement(ops.DIM, (self.forward(atom.source),), {"axis": atom.axis}, (extent,), ())
                frame.forward.statements.append(measure)
                frame.known[atom] = frame.restore(extent)
        return frame.known[atom]

    def _worth_recomputing(self, s: Statement, frame: Frame) -> bool:
        """Whether it is cheap, and no more would have to be taped for it than itself."""
        if s.op in (*ops.VIEWS, ops.EXPAND, ops.ROTATE, ops.IOTA):
            return True
        if not self._repeatable(s, frame):
            return False
        seen: set[Value] = set()
        pending, missing = list(s.operands), 0
        while pending:
            x = pending.pop()
            is_at_hand = x in frame.known or x.is_memory or (frame is self.top and not x.is_tensor)
            if x in seen or is_at_hand or x.region is not s.result.region:
                continue
            seen.add(x)
            if x.statement and len(seen) < _MAX_RECOMPUTED and self._repeatable(x.statement, frame):
                pending += x.statement.operands
            elif x.rank >= s.result.rank:
                missing += 1
        return missing <= (0 if s.result.dtype == BOOL else 1)

    def _repeatable(self, s: Statement, frame: Frame) -> bool:
        if s.op is ops.READ:
            return self._can_read_again(s, frame)
        if isinstance(s.op, ew.Elementwise):
            return s.op.cost < ew.EXPENSIVE or s.result.is_index
        return s.op.effect is Effect.PURE and s.op not in (ops.REDUCE, ops.MATMUL, ops.UNDEFINED)

    def _can_read_again(self, read: Statement, frame: Frame) -> bool:
        root = root_of(Access.of(read).ref)
        if self.frame_of(root) is not self.top and (
            is_small(root) or (root.region is read.result.region and not read.result.rank)
        ):
            return False  # the number takes less room than a buffer that is kept alive for it
        later = self.writes.after(read)
        if not later or read in self.forward.leaders or (self.trial and self.writes.is_wide(read)):
            return True
        return self._are_undone(later) and frame.cursor is not None and not self.writes.between(read, frame.cursor)
