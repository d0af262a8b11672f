"""Emit a checkpointed forward loop. It measures its tape, and past the budget keeps snapshots in its place.

Whenever the snapshots fill their share of the budget, every other one goes. The results of effects are logged.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import UNMARKED
from tanjit.core.nodes import ONE, TRUE, ZERO, Statement, Value, const
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.core.types import FLOAT, INT, List, Ref, Scalar, Type, copied
from tanjit.transforms.checkpoints.ledger import Ledger, Tally
from tanjit.transforms.checkpoints.loops import CheckpointedLoop, larger, truncate
from tanjit.transforms.checkpoints.size import BUFFER_BYTES, STATES_PER_BUDGET, made_by, record_bytes

_NEVER = const(INT_MAX)
_STATES_PER_SEGMENT, _LEAST_SEGMENT = 12, 1 << 20
"""A short segment's tape stays in the cache, but each costs a few copies of the state."""


class Recording:
    """`Ledger` says what the first of its lists and tallies are."""

    def __init__(self, loop: CheckpointedLoop, budget: int) -> None:
        self.loop, self.b, self.new, self.pair, self.least_budget = loop, loop.b, loop.new, loop.pair, const(budget)
        b, places = loop.b, [Scalar(INT)] * (1 + len(loop.logged))
        state = [copied(x.type) for x in loop.pair.state]
        self.snapshots = self._list([*places, *(x.type for x in loop.carried), *state])
        self.boundary = self._list([loop.carried[k].type for k in loop.shadows])
        self.logs = {s: self._list([x.type for x in kept]) for s, kept in loop.logged.items()}
        self.head, self.span, self.slots = Tally(b, _NEVER), Tally(b, _NEVER), Tally(b, ONE)
        self.room = Tally(b, ZERO)
        """The bytes for the snapshots, and as many for a replay's tape."""
        self.stride, self.due = Tally(b, ONE), Tally(b, _NEVER)
        """The iterations between two snapshots, and the one that takes the next."""
        self.used, self.marks = Tally(b, ZERO), [Tally(b, n) for n in loop.tape_lengths()]
        """The tape that is being measured: the bytes of its buffers, and where it starts in each list."""
        self.limit = self.new(loop.forward.limit)

    def emit(self, overflows: bool) -> None:
        """If it `overflows` in this call, the iterations past the budget get code that only counts their tape."""
        b, new, loop = self.b, self.new, self.loop
        new.prologues[loop.body] = self._prologue
        new.handlers |= dict.fromkeys((s for s in loop.body.walk() if not s.regions), self._measure)
        if overflows and loop.forward.is_counted:
            done, *carried = self._until_dropping()
            pushes = (s for s in loop.body.walk() if s.op is ops.PUSH and s.operands[0] in self.pair.tapes)
            new.handlers |= dict.fromkeys(pushes, self._count_only)
            rest = loop.iterations(done, b.trip_count(self.limit), carried, self._go_on_dropping)
            new.bind(self.pair.forward.results, [b.trip_count(self.limit), *rest])
        else:
            new.copy(self.pair.forward)
        b.when(self._is_dropping(), self._finish)
        counts = self.head.get(), self.span.get(), self.slots.get()
        ledger = Ledger(*counts, self.snapshots, self.boundary, tuple(self.logs.values()))
        loop.handover.leave(new, new.all(loop.handover.unseen), ledger.flat())

    def _until_dropping(self) -> tuple[Value, ...]:
        b, new, forward = self.b, self.new, self.pair.forward
        first = new.all(self.loop.forward.first)
        with b.inside(self.loop.open(self.limit, first)) as body:
            following = new.iteration(forward, body.counter, body.parameters[1:])
            body.yields = (b.emit(ew.NOT, self._is_dropping()), *following)
        b.position = forward.position
        return b.close_loop(self.limit, first, body, UNMARKED)

    def _finish(self) -> None:
        self._drop_last_iteration()
        self.b.perform(ops.PUSH, self.boundary, *(self.new(self.loop.forward.results[k]) for k in self.loop.shadows))

    # Before each iteration

    def _prologue(self) -> None:
        self.b.position, iteration = self.pair.forward.position, self.new(self.loop.forward.counter)
        self.b.when(self._is_dropping(), self._drop_last_iteration, lambda: self._watch(iteration))
        self._snapshot_if_due(iteration)

    def _go_on_dropping(self, iteration: Value) -> None:
        self._drop_last_iteration()
        self._snapshot_if_due(iteration)

    def _is_dropping(self) -> Value:
        return self.b.emit(ew.NOT_EQUAL, self.head.get(), _NEVER)

    def _watch(self, iteration: Value) -> None:
        budget = self._budget()
        is_over = TRUE if self.pair.forward.marks.checkpoint else self._will_pass(budget, iteration)
        self.b.when(is_over, lambda: self._begin_dropping(iteration, budget))

    def _will_pass(self, budget: Value, iteration: Value) -> Value:
        """At the rate so far. A loop that has no trip count is taken to be half done."""
        b = self.b
        size, done, total, budget = (b.cast(x, FLOAT) for x in (self._taped(), iteration, self.limit, budget))
        if not self.loop.forward.is_counted:
            done, total = const(1, FLOAT), const(2, FLOAT)
        return b.emit(ew.LESS, b.multiply(budget, done), b.multiply(size, total))

    def _begin_dropping(self, iteration: Value, budget: Value) -> None:
        b, two = self.b, const(2)
        size = larger(b, self._taped(), ONE)
        self.head.set(iteration)
        self.due.set(iteration)
        self.room.set(self._over(larger(b, b.subtract(budget, size), self._over(budget, const(4))), two))
        each, snapshot = self._over(size, iteration), self._snapshot_bytes()
        self.span.set(self._over(self.room.get(), each))
        self.slots.set(b.multiply(self._over(self.room.get(), b.multiply(snapshot, two)), two))
        segment = larger(b, b.multiply(snapshot, const(_STATES_PER_SEGMENT)), const(_LEAST_SEGMENT))
        stride = b.emit(ew.MINIMUM, self._over(segment, each), self.span.get())
        if self.loop.forward.is_counted:
            stride = larger(b, stride, b.divide_up(b.subtract(self.limit, iteration), self.slots.get()))
        self.stride.set(stride)
        self.used.set(ZERO)
        for mark, n in zip(self.marks, self.loop.tape_lengths()):
            mark.set(n)

    def _drop_last_iteration(self) -> None:
        b, span = self.b, self.span
        span.set(b.emit(ew.MINIMUM, span.get(), self._over(self.room.get(), larger(b, self._taped(), ONE))))
        self.loop.truncate_tapes([mark.get() for mark in self.marks])
        self.used.set(ZERO)

    def _snapshot_if_due(self, iteration: Value) -> None:
        self.b.when(self.b.emit(ew.EQUAL, iteration, self.due.get()), lambda: self._take_snapshot(iteration))

    def _take_snapshot(self, iteration: Value) -> None:
        b = self.b
        b.when(b.emit(ew.EQUAL, b.emit(ops.LENGTH, self.snapshots), self.slots.get()), self._thin)
        self.loop.snapshot(self.snapshots, iteration, [b.emit(ops.LENGTH, log) for log in self.logs.values()])
        self.due.set(b.add(iteration, self.stride.get()))

    def _thin(self) -> None:
        b, snapshots, half = self.b, self.snapshots, self._over(self.slots.get(), const(2))
        b.repeat(half, lambda k: b.perform(ops.SET, snapshots, k, *b.perform(ops.GET, snapshots, b.add(k, k))))
        truncate(b, snapshots, half)
        self.stride.set(b.multiply(self.stride.get(), const(2)))

    # In place of a statement

    def _measure(self, s: Statement) -> None:
        b, loop = self.b, self.loop
        self.new.copy(s)
        for x in made_by(s):
            if loop.aliases[x] in self.pair.held:
                b.accumulate(self.used.ref, self._bytes(self.new(x)))
        if s in self.logs:
            b.when(self._is_dropping(), lambda: b.perform(ops.PUSH, self.logs[s], *map(loop.kept, loop.logged[s])))

    def _count_only(self, push: Statement) -> None:
        self.b.accumulate(self.used.ref, const(record_bytes(push.operands[0])))

    # Sizes, in bytes

    def _taped(self) -> Value:
        b, tapes = self.b, zip(self.pair.tapes, self.loop.tape_lengths(), self.marks)
        sizes = (b.multiply(b.subtract(n, mark.get()), const(record_bytes(tape))) for tape, n, mark in tapes)
        return functools.reduce(b.add, sizes, self.used.get())

    def _snapshot_bytes(self) -> Value:
        carried = self.loop.carried
        refs = self.new.all(x for x in (*carried, *self.pair.state) if isinstance(x.type, Ref))
        return functools.reduce(self.b.add, [const(16 * (1 + len(carried))), *map(self._bytes, refs)])

    def _budget(self) -> Value:
        """`size.expected_budget` foresees it."""
        b = self.b
        if not self.new.program.budget_follows_state:
            return self.least_budget
        ample = b.multiply(self._snapshot_bytes(), const(STATES_PER_BUDGET))
        return larger(b, self.least_budget, b.emit(ew.MINIMUM, ample, const(b.target.tape_ceiling)))

    def _bytes(self, ref: Value) -> Value:
        b = self.b
        return b.add(functools.reduce(b.multiply, [const(ref.dtype.itemsize), *b.shape(ref)]), const(BUFFER_BYTES))

    def _over(self, x: Value, y: Value) -> Value:
        """The quotient, and at least one."""
        return larger(self.b, self.b.emit(ew.FLOOR_DIVIDE, x, y), ONE)

    def _list(self, types: Sequence[Type]) -> Value:
        return self.b.emit(ops.LIST, type=List(tuple(types)))
