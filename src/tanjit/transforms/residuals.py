"""Give the reverse sweep the forward values that it needs, as cheaply as it can be done.

The first that applies: the value is still in scope; it is recomputed from indices, views and cheap arithmetic;
it is read again from memory that is unchanged or has been rewound; it is pushed on its region's tape.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from tanjit.analysis.alias import root_of
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.affine import Affine, Atom
from tanjit.core.builder import Builder
from tanjit.core.nodes import Const, Effect, Region, Statement, Value, const
from tanjit.core.types import BOOL, INT, Scalar, c_order
from tanjit.opt.scalarize import is_small
from tanjit.transforms.forward_sweep import ForwardSweep
from tanjit.transforms.undo import Writes

_MAX_RECOMPUTED = 24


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
        if (
            self.forward is self.reverse
            or isinstance(value, Const)
            or (value.region and value.region.encloses(self.reverse))
        ):
            return value
        if value not in self.taped:
            self.taped[value] = self.b.value(self.reverse, value.type)
        return self.taped[value]


class Residuals:
    def __init__(self, forward: ForwardSweep, writes: Writes, top: Frame, trial: bool) -> None:
        self.forward, self.writes, self.top, self.trial = forward, writes, top, trial
        self.frames = {writes.body: top}
        self.wanted: set[Statement] = set()
        """On a trial, the reads that were repeated on the assumption that the writes after them get undone."""

    def frame_of(self, value: Value) -> Frame:
        return self.frames.get(value.region, self.top) if value.region else self.top

    def primal(self, value: Value) -> Value:
        frame = self.frame_of(value)
        if frame is self.top and not value.is_tensor:
            return self.forward(value)
        if value not in frame.known:
            b, user = frame.b, frame.b.position
            b.position = value.statement.position if value.statement else user
            with b.inside(frame.reverse):
                frame.known[value] = self._obtain(value, frame)
            b.position = user
        return frame.known[value]

    def shape(self, value: Value, b: Builder) -> tuple[Value, ...]:
        return tuple(self._integer(extent, b) for extent in value.extents)

    def restore_ref(self, frame: Frame, saved: Value, like: Value) -> Value:
        """A ref from the tape, with the symbolic extents of the old value that it has the shape of."""
        ref = frame.restore(saved)
        if ref is saved or not like.rank:
            return ref
        return frame.b.rearranged(ref, c_order(like.rank), self.shape(like, frame.b))

    def _obtain(self, value: Value, frame: Frame) -> Value:
        s, b, forward = value.statement, frame.b, self.forward(value)
        if s and s.op is ops.DIM:
            return self._integer(value.form, b)
        if s and self._worth_recomputing(s, frame):
            if s.op is ops.READ and self.writes.after(s):
                self.wanted.add(s)
            return b.emit(s.op, *map(self.primal, s.operands), **s.attributes)
        if value.is_memory:
            return self.restore_ref(frame, forward, value)
        if value.is_tensor and frame is not self.top:
            return b.read(self.restore_ref(frame, self._copy(forward, frame), value))
        return frame.restore(forward)

    def _copy(self, tensor: Value, frame: Frame) -> Value:
        """Store a forward tensor right where it is defined."""
        statements = frame.forward.statements
        with frame.b.inside(frame.forward):
            copy = frame.b.new(tensor)
        assert tensor.statement
        statements.insert(statements.index(tensor.statement) + 1, statements.pop())
        return copy

    def _integer(self, form: Affine, b: Builder) -> Value:
        total: Value = const(form.constant)
        for atom, k in form.terms.items():
            total = b.add(b.multiply(self._atom(atom), const(k)), total)
        return total

    def _atom(self, atom: Atom) -> Value:
        if atom.axis is None and not isinstance(atom.source, int):
            return self.primal(atom.source)
        frame = self.top if isinstance(atom.source, int) else self.frame_of(atom.source)
        if atom not in frame.known:
            b = frame.b
            if frame is self.top:
                source, axis = b.source(atom)
                with b.inside(frame.reverse):
                    known = source if isinstance(atom.source, int) else self.forward(source)
                    frame.known[atom] = known if axis is None else b.emit(ops.DIM, known, axis=axis)
            else:
                # The forward region is closed, so nothing may be shared with or hoisted to the code around it.
                extent = b.value(frame.forward, Scalar(INT))
                frame.forward.statements.append(
                    Statement(ops.DIM, (self.forward(atom.source),), {"axis": atom.axis}, (extent,), ())
                )
                frame.known[atom] = frame.restore(extent)
        return frame.known[atom]

    def _worth_recomputing(self, s: Statement, frame: Frame) -> bool:
        """Whether it is cheap, and no more would have to be taped for it than itself."""
        if s.op in (*ops.VIEWS, ops.EXPAND, ops.IOTA):
            return True
        if not self._repeatable(s, frame):
            return False
        seen: set[Value] = set()
        pending, missing = list(s.operands), 0
        while pending:
            x = pending.pop()
            if (
                x in seen
                or x in frame.known
                or x.region is not s.result.region
                or x.is_memory
                or (frame is self.top and not x.is_tensor)
            ):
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
        root = root_of(read.operands[0])
        if self.frame_of(root) is not self.top and (
            is_small(root) or (root.region is read.result.region and not read.result.rank)
        ):
            return False  # the number takes less room than a buffer that is kept alive for it
        later = self.writes.after(read)
        if not later:
            return True
        undone = all(map(self.writes.can_undo, later)) if self.trial else self.forward.undone.issuperset(later)
        return undone and frame.cursor is not None and not self.writes.between(read, frame.cursor)
