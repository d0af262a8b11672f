"""Rewrite a forward loop and its reverse so that their tape stays within a budget.

    loop t:                    loop t:
      push %tape, …              past the budget: drop the last iteration's tape, and now and then take a snapshot
    loop t, backwards:   =>      push %tape, …
      … = pop %tape            loop t, backwards:
                                 if iteration t has no tape: run the forward iterations again, from the latest snapshot
                                 … = pop %tape

A replay tapes only as many iterations as fit, and takes new snapshots on its way to them. So memory is bounded, and
time grows with the logarithm of the excess. It reads the results of effects from the log that `recording.py` keeps.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from tanjit.analysis.alias import Aliases
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, ZERO, Program, Statement, Value, const
from tanjit.core.operands import Loop
from tanjit.core.types import c_order
from tanjit.transforms.checkpoints.ledger import Ledger, Tally
from tanjit.transforms.checkpoints.loops import CheckpointedLoop, HookedRewriter, larger
from tanjit.transforms.checkpoints.pairs import Pair
from tanjit.transforms.checkpoints.recording import Recording


class Checkpointer(HookedRewriter):
    def __init__(
        self, program: Program, aliases: Aliases, pairs: Sequence[Pair], budget: int, overflowing: Collection[Pair]
    ) -> None:
        """The tapes of the `overflowing` pairs pass their budget in the call that is being compiled."""
        super().__init__(program)
        self.budget, self.overflowing = budget, overflowing
        self.forward = {pair.forward: CheckpointedLoop(self, aliases, pair) for pair in pairs}
        self.reverse = {loop.pair.reverse: loop for loop in self.forward.values()}

    def run(self) -> Program:
        program = super().run()
        for loop in self.forward.values():
            loop.handover.connect(program)
        return program

    def handover_list(self, pair: Pair) -> Value | None:
        return self.forward[pair.forward].handover.items

    def statement(self, s: Statement) -> None:
        if loop := self.forward.get(s):
            Recording(loop, self.budget).emit(loop.pair in self.overflowing)
        elif loop := self.reverse.get(s):
            _Reversal(loop).emit()
        else:
            super().statement(s)


class _Reversal:
    def __init__(self, loop: CheckpointedLoop) -> None:
        self.loop, self.b, self.new, self.pair = loop, loop.b, loop.new, loop.pair
        self.ledger = Ledger.of(loop.handover.take(loop.new))

    def emit(self) -> None:
        b, new, reverse = self.b, self.new, self.pair.reverse
        iterations = new(Loop.of(reverse).limit)
        taped_from = Tally(b, iterations)

        def prologue() -> None:
            b.position = reverse.position
            stop = b.subtract(iterations, new(Loop.of(reverse).counter))
            is_spent = b.emit(ew.EQUAL, stop, taped_from.get())
            is_missing = b.emit(ew.AND, is_spent, b.emit(ew.LESS, self.ledger.head, stop))
            b.when(is_missing, lambda: taped_from.set(self._replay(stop)))

        new.prologues[reverse.body] = prologue
        new.copy(reverse)

    def _replay(self, stop: Value) -> Value:
        """Tape the last iterations before `stop`, and give the first of them."""
        b, new, loop, ledger, snapshots = self.b, self.new, self.loop, self.ledger, self.ledger.snapshots
        count = b.emit(ops.LENGTH, snapshots)
        start, *record = b.perform(ops.GET, snapshots, b.subtract(count, ONE))
        start = larger(b, b.emit(ew.MINIMUM, start, stop), ZERO)  # as it is, and now the proofs know so
        cursors = [Tally(b, record.pop(0)) for _ in ledger.logs]
        first = [loop.handover.shaped(new, record.pop(0), x) for x in loop.carried]
        taped_from = larger(b, start, b.subtract(stop, ledger.span))
        b.when(b.emit(ew.EQUAL, taped_from, start), lambda: b.perform(ops.POP, snapshots))
        parts = larger(b, b.add(b.subtract(ledger.slots, count), ONE), const(2))
        stride = larger(b, ledger.span, b.divide_up(b.subtract(taped_from, start), parts))
        due, marks = Tally(b, b.add(start, stride)), loop.tape_lengths()
        earlier = b.perform(ops.POP, ledger.boundary)

        new.bind(loop.carried, first)
        refs = {x: new(x) for x in self.pair.state}
        watched = (x for x in refs if loop.aliases[x] in self.pair.watched)
        current = {x: b.new(b.read(refs[x]), x.ref.order) for x in watched}
        for (x, ref), saved in zip(refs.items(), record, strict=True):
            self._restore(ref, saved, x)

        def prologue(iteration: Value) -> None:
            def take_snapshot() -> None:
                loop.snapshot(snapshots, iteration, [cursor.get() for cursor in cursors])
                due.set(b.add(iteration, stride))

            def pass_over() -> None:
                loop.truncate_tapes(marks)
                shadows = [new(loop.carried[k]) for k in loop.shadows]
                b.when(
                    b.emit(ew.EQUAL, iteration, taped_from),
                    lambda: b.perform(ops.PUSH, ledger.boundary, *shadows),
                    lambda: b.when(b.emit(ew.EQUAL, iteration, due.get()), take_snapshot),
                )

            b.when(b.emit(ew.LESS_EQUAL, iteration, taped_from), pass_over)

        handle = functools.partial(self._from_log, dict(zip(loop.logged, zip(ledger.logs, cursors))))
        new.handlers |= {s: handle if s in self.pair.skipped else new.copy for s in loop.body.walk()}
        last = loop.iterations(start, stop, first, prologue)
        for k, shadow in zip(loop.shadows, earlier, strict=True):
            self._copy(last[k], shadow)
        for x, saved in current.items():
            self._restore(refs[x], saved, x)
        return taped_from

    def _from_log(self, logs: dict[Statement, tuple[Value, Tally]], s: Statement) -> None:
        if s not in logs:
            return
        b, new, loop, (log, cursor) = self.b, self.new, self.loop, logs[s]
        place = cursor.get()
        record = b.perform(ops.GET, log, place)
        cursor.set(b.add(place, ONE))
        if s.op is ops.PUSH:
            for x, earlier in zip(loop.logged[s], record):
                self._copy(new(x), earlier)
            b.perform(ops.SET, log, place, *new.all(loop.logged[s]))
        else:
            new.bind(s.results, [loop.handover.shaped(new, x, old) for x, old in zip(record, s.results)])
            new.bind(s.results, list(map(loop.kept, s.results)))

    def _read_like(self, source: Value, target: Value) -> Value:
        b = self.b
        return b.read(b.rearranged(source, c_order(target.rank), b.shape(target)))

    def _copy(self, target: Value, source: Value) -> None:
        self.b.write(target, self._read_like(source, target))

    def _restore(self, target: Value, source: Value, old: Value) -> None:
        if not self.loop.aliases[old].given:
            self._copy(target, source)
            return
        # It may be an argument that is read-only, and then it has not changed.
        b = self.b
        x, y = b.read(target), self._read_like(source, target)
        either = b.emit(ew.OR, b.emit(ew.EQUAL, x, x), b.emit(ew.EQUAL, y, y))
        differs = b.emit(ew.AND, b.emit(ew.NOT_EQUAL, x, y), either)
        b.when(b.reduce(differs, "maximum", range(target.rank)), lambda: self._copy(target, source))
