"""Rewrite a forward loop and its reverse so that their tape stays within a budget.

    loop t:                    loop t:
      push %tape, …              past the budget: drop the last iteration's tape, and now and then take a snapshot
    loop t, backwards:   =>      push %tape, …
      … = pop %tape            loop t, backwards:
                                 if iteration t has no tape: run the forward iterations again, from the latest snapshot
                                 … = pop %tape

When the snapshots fill their share of the budget, every other one goes. A replay tapes only as many iterations as fit,
and takes new snapshots on its way to them. So memory is bounded, and time grows with the logarithm of the excess.
The results of effects are logged, and a replay reads the log.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence

from tanjit.analysis.alias import Aliases
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.marks import UNMARKED
from tanjit.core.nodes import ONE, TRUE, ZERO, Program, Region, Statement, Value, const
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.core.types import FLOAT, INT, List, Ref, Scalar, Type, c_order, copied
from tanjit.transforms.checkpoints.handover import Handover
from tanjit.transforms.checkpoints.ledger import Ledger, Tally
from tanjit.transforms.checkpoints.pairs import Pair
from tanjit.transforms.checkpoints.size import BUFFER_BYTES, STATES_PER_BUDGET, made_by, record_bytes

_NEVER = const(INT_MAX)
_STATES_PER_SEGMENT, _LEAST_SEGMENT = 12, 1 << 20
"""A short segment's tape stays in the cache, but each costs a few copies of the state."""


class Checkpointer(Rewriter):
    def __init__(
        self, program: Program, aliases: Aliases, pairs: Sequence[Pair], budget: int, overflowing: Collection[Pair]
    ) -> None:
        """The tapes of the `overflowing` pairs pass their budget in the call that is being compiled."""
        super().__init__(program)
        self.overflowing = overflowing
        self.aliases, self.budget = aliases, budget
        self.loops = {pair.forward: _Loops(self, pair) for pair in pairs}
        self.loops |= {loops.pair.reverse: loops for loops in self.loops.values()}
        self.prologues: dict[Region, Callable[[], None]] = {}
        self.handlers: dict[Statement, Callable[[Statement], object]] = {}

    def run(self) -> Program:
        program = super().run()
        for loops in dict.fromkeys(self.loops.values()):
            loops.handover.connect(program)
        return program

    def handover_list(self, pair: Pair) -> Value | None:
        return self.loops[pair.forward].handover.items

    def block(self, region: Region) -> tuple[Value, ...]:
        if prologue := self.prologues.pop(region, None):
            prologue()
        return super().block(region)

    def statement(self, s: Statement) -> None:
        if loops := self.loops.get(s):
            loops.forward() if s is loops.pair.forward else loops.reverse()
        else:
            self.handlers.get(s, self.copy)(s)


class _Loops:
    def __init__(self, rewriter: Checkpointer, pair: Pair) -> None:
        self.new, self.pair, self.aliases, self.body = rewriter, pair, rewriter.aliases, pair.forward.body
        self.loop = Loop.of(pair.forward)
        self.carried = self.loop.parameters
        self.shadows = [k for k, x in enumerate(self.carried) if self._is_shadow(x)]
        self.will_drop = pair in rewriter.overflowing and self.loop.is_counted
        """Then the iterations whose tape would be dropped get code of their own, which only counts its size."""
        self.logged = {s: kept for s in self.body.walk() if s in pair.skipped and (kept := self._to_log(s))}
        self.handover = Handover(pair, (*self.body.free_values(), *(x for x in pair.state if x not in self.carried)))

    @property
    def b(self) -> Builder:
        return self.new.b

    def _is_shadow(self, x: Value) -> bool:
        return isinstance(x.type, Ref) and self.aliases[x] in self.pair.shadows

    def _to_log(self, s: Statement) -> list[Value]:
        return list(s.results) if s.op is not ops.PUSH else list(filter(self._is_shadow, ListAccess.of(s).record))

    # The forward loop

    def forward(self) -> None:
        b, new, loop = self.b, self.new, self.pair.forward
        state = [copied(x.type) for x in self.pair.state]
        places = [Scalar(INT)] * (1 + len(self.logged))
        snapshots = self._list([*places, *(x.type for x in self.carried), *state])
        boundary = self._list([self.carried[k].type for k in self.shadows])
        logs = tuple(self._list([x.type for x in kept]) for kept in self.logged.values())
        head, span, slots, room, stride, due = (Tally(b, x) for x in (_NEVER, _NEVER, ONE, ZERO, ONE, _NEVER))
        used, marks = Tally(b, ZERO), [Tally(b, n) for n in self._lengths()]
        counted, limit = self.loop.is_counted, new(self.loop.limit)

        def taped() -> Value:
            tapes = zip(self.pair.tapes, self._lengths(), marks)
            sizes = (b.multiply(b.subtract(n, mark.get()), const(record_bytes(tape))) for tape, n, mark in tapes)
            return functools.reduce(b.add, sizes, used.get())

        def begin_dropping(iteration: Value, budget: Value) -> None:
            size = self._most(taped(), ONE)
            head.set(iteration)
            due.set(iteration)
            room.set(self._over(self._most(b.subtract(budget, size), self._over(budget, const(4))), const(2)))
            each, snapshot = self._over(size, iteration), self._snapshot_bytes()
            span.set(self._over(room.get(), each))
            slots.set(b.multiply(self._over(room.get(), b.multiply(snapshot, const(2))), const(2)))
            segment = self._most(b.multiply(snapshot, const(_STATES_PER_SEGMENT)), const(_LEAST_SEGMENT))
            gap = b.emit(ew.MINIMUM, self._over(segment, each), span.get())
            stride.set(self._most(gap, b.divide_up(b.subtract(limit, iteration), slots.get())) if counted else gap)
            used.set(ZERO)
            for mark, n in zip(marks, self._lengths()):
                mark.set(n)

        def drop_last_iteration() -> None:
            span.set(b.emit(ew.MINIMUM, span.get(), self._over(room.get(), self._most(taped(), ONE))))
            self._truncate([mark.get() for mark in marks])
            used.set(ZERO)

        def take_snapshot(iteration: Value) -> None:
            def thin() -> None:
                half = self._over(slots.get(), const(2))
                b.repeat(half, lambda k: b.perform(ops.SET, snapshots, k, *b.perform(ops.GET, snapshots, b.add(k, k))))
                self._cut(snapshots, half)
                stride.set(b.multiply(stride.get(), const(2)))

            b.when(b.emit(ew.EQUAL, b.emit(ops.LENGTH, snapshots), slots.get()), thin)
            self._snapshot(snapshots, iteration, [b.emit(ops.LENGTH, log) for log in logs])
            due.set(b.add(iteration, stride.get()))

        def is_dropping() -> Value:
            return b.emit(ew.NOT_EQUAL, head.get(), _NEVER)

        def snapshot_if_due(iteration: Value) -> None:
            b.when(b.emit(ew.EQUAL, iteration, due.get()), lambda: take_snapshot(iteration))

        def prologue() -> None:
            b.position, iteration = loop.position, new(self.loop.counter)

            def is_over(budget: Value) -> Value:
                size, done, total, budget = (b.cast(x, FLOAT) for x in (taped(), iteration, limit, budget))
                done, total = (done, total) if counted else (const(1, FLOAT), const(2, FLOAT))
                return b.emit(ew.LESS, b.multiply(budget, done), b.multiply(size, total))

            def watch() -> None:
                budget = self._budget()
                b.when(TRUE if loop.marks.checkpoint else is_over(budget), lambda: begin_dropping(iteration, budget))

            b.when(is_dropping(), drop_last_iteration, watch)
            snapshot_if_due(iteration)

        def go_on_dropping(iteration: Value) -> None:
            drop_last_iteration()
            snapshot_if_due(iteration)

        def handle(s: Statement) -> None:
            new.copy(s)
            for x in made_by(s):
                if self.aliases[x] in self.pair.held:
                    b.accumulate(used.ref, self._bytes(new(x)))
            if s in self.logged:
                log = logs[list(self.logged).index(s)]
                b.when(is_dropping(), lambda: b.perform(ops.PUSH, log, *map(self._kept, self.logged[s])))

        def finish() -> None:
            drop_last_iteration()
            b.perform(ops.PUSH, boundary, *(new(self.loop.results[k]) for k in self.shadows))

        new.prologues[self.body] = prologue
        new.handlers |= dict.fromkeys((s for s in self.body.walk() if not s.regions), handle)

        def count_only(s: Statement) -> None:
            b.accumulate(used.ref, const(record_bytes(s.operands[0])))

        if self.will_drop:
            pushes = [s for s in self.body.walk() if s.op is ops.PUSH and s.operands[0] in self.pair.tapes]
            done, *carried = self._until(is_dropping)
            new.handlers |= dict.fromkeys(pushes, count_only)
            rest = self._iterations(done, self._most(limit, ZERO), carried, go_on_dropping)
            new.bind(loop.results, [self._most(limit, ZERO), *rest])
        else:
            new.copy(loop)
        b.when(is_dropping(), finish)
        ledger = Ledger(head.get(), span.get(), slots.get(), snapshots, boundary, logs)
        self.handover.leave(new, new.all(self.handover.unseen), ledger.flat())

    def _until(self, is_done: Callable[[], Value]) -> tuple[Value, ...]:
        """The forward loop, which ends with the iteration after which `is_done`."""
        b, new = self.b, self.new
        limit, *first = new.all(self.pair.forward.operands)
        with b.inside(self._open(limit, first)) as body:
            following = new.iteration(self.pair.forward, body.counter, body.parameters[1:])
            body.yields = (b.emit(ew.NOT, is_done()), *following)
        b.position = self.pair.forward.position
        return b.close_loop(limit, first, body, UNMARKED)

    def _open(self, count: Value, first: Sequence[Value]) -> Region:
        body = self.b.loop_body(count)
        for x, old, given in zip(self.carried, self.loop.first, first):
            self.b.parameter(body, x.type, steady_extents(x, old, given))
        return body

    # The reverse loop

    def reverse(self) -> None:
        b, new, loop = self.b, self.new, self.pair.reverse
        ledger, iterations = Ledger.of(self.handover.take(new)), new(Loop.of(loop).limit)
        taped_from = Tally(b, iterations)

        def prologue() -> None:
            b.position = loop.position
            stop = b.subtract(iterations, new(Loop.of(loop).counter))
            missing = b.emit(ew.AND, b.emit(ew.EQUAL, stop, taped_from.get()), b.emit(ew.LESS, ledger.head, stop))
            b.when(missing, lambda: taped_from.set(self._replay(ledger, stop)))

        new.prologues[loop.body] = prologue
        new.copy(loop)

    def _replay(self, ledger: Ledger, stop: Value) -> Value:
        """Tape the last iterations before `stop`, and give the first of them."""
        b, new, snapshots = self.b, self.new, ledger.snapshots
        count = b.emit(ops.LENGTH, snapshots)
        start, *record = b.perform(ops.GET, snapshots, b.subtract(count, ONE))
        start = self._most(b.emit(ew.MINIMUM, start, stop), ZERO)  # as it is, and now the proofs know so
        cursors = [Tally(b, record.pop(0)) for _ in ledger.logs]
        first = [self.handover.shaped(new, record.pop(0), x) for x in self.carried]
        taped_from = self._most(start, b.subtract(stop, ledger.span))
        b.when(b.emit(ew.EQUAL, taped_from, start), lambda: b.perform(ops.POP, snapshots))
        parts = self._most(b.add(b.subtract(ledger.slots, count), ONE), const(2))
        stride = self._most(ledger.span, b.divide_up(b.subtract(taped_from, start), parts))
        due, marks = Tally(b, b.add(start, stride)), self._lengths()
        earlier = b.perform(ops.POP, ledger.boundary)

        new.bind(self.carried, first)
        refs = {x: new(x) for x in self.pair.state}
        current = {
            x: b.new(b.read(ref), x.ref.order) for x, ref in refs.items() if self.aliases[x] in self.pair.watched
        }
        for (x, ref), saved in zip(refs.items(), record, strict=True):
            self._restore(ref, saved, x)

        def prologue(iteration: Value) -> None:
            def take_snapshot() -> None:
                self._snapshot(snapshots, iteration, [cursor.get() for cursor in cursors])
                due.set(b.add(iteration, stride))

            def pass_over() -> None:
                self._truncate(marks)
                shadows = [new(self.carried[k]) for k in self.shadows]
                b.when(
                    b.emit(ew.EQUAL, iteration, taped_from),
                    lambda: b.perform(ops.PUSH, ledger.boundary, *shadows),
                    lambda: b.when(b.emit(ew.EQUAL, iteration, due.get()), take_snapshot),
                )

            b.when(b.emit(ew.LESS_EQUAL, iteration, taped_from), pass_over)

        handle = functools.partial(self._from_log, dict(zip(self.logged, zip(ledger.logs, cursors))))
        new.handlers |= {s: handle if s in self.pair.skipped else new.copy for s in self.body.walk()}
        last = self._iterations(start, stop, first, prologue)
        for k, shadow in zip(self.shadows, earlier, strict=True):
            self._copy(last[k], shadow)
        for x, saved in current.items():
            self._restore(refs[x], saved, x)
        return taped_from

    def _iterations(
        self, start: Value, stop: Value, first: Sequence[Value], prologue: Callable[[Value], None]
    ) -> Sequence[Value]:
        b, new, count = self.b, self.new, self.b.subtract(stop, start)
        with b.inside(self._open(count, first)) as body:
            counter, *carried = body.parameters
            new.prologues[self.body] = functools.partial(prologue, iteration := b.add(start, counter))
            body.yields = (TRUE, *new.iteration(self.pair.forward, iteration, carried))
        b.position = self.pair.forward.position
        return b.close_loop(count, first, body, UNMARKED)[1:]

    def _from_log(self, logs: dict[Statement, tuple[Value, Tally]], s: Statement) -> None:
        if s not in logs:
            return
        b, new, (log, cursor) = self.b, self.new, logs[s]
        place = cursor.get()
        record = b.perform(ops.GET, log, place)
        cursor.set(b.add(place, ONE))
        if s.op is ops.PUSH:
            for x, earlier in zip(self.logged[s], record):
                self._copy(new(x), earlier)
            b.perform(ops.SET, log, place, *new.all(self.logged[s]))
        else:
            new.bind(s.results, [self.handover.shaped(new, x, old) for x, old in zip(record, s.results)])
            new.bind(s.results, list(map(self._kept, s.results)))

    # Snapshots

    def _snapshot(self, snapshots: Value, iteration: Value, places: Sequence[Value]) -> None:
        b, new = self.b, self.new
        copies = [b.new(b.read(new(x)), x.ref.order) for x in self.pair.state]
        b.perform(ops.PUSH, snapshots, iteration, *places, *new.all(self.carried), *copies)

    def _snapshot_bytes(self) -> Value:
        refs = [x for x in (*self.carried, *self.pair.state) if isinstance(x.type, Ref)]
        return functools.reduce(
            self.b.add, [const(16 * (1 + len(self.carried))), *map(self._bytes, self.new.all(refs))]
        )

    def _budget(self) -> Value:
        b, least = self.b, const(self.new.budget)
        if not self.new.program.budget_follows_state:
            return least
        ample = b.multiply(self._snapshot_bytes(), const(STATES_PER_BUDGET))
        return self._most(least, b.emit(ew.MINIMUM, ample, const(b.target.tape_ceiling)))

    def _kept(self, x: Value) -> Value:
        """A value for a log, or from one. What an effect gave may be written afterwards."""
        b, found = self.b, self.new(x)
        spoilt = x.is_memory and self.aliases[x].written and not self._is_shadow(x)
        return b.new(b.read(found), x.ref.order) if spoilt else found

    def _copy(self, target: Value, source: Value) -> None:
        b = self.b
        b.write(target, b.read(b.rearranged(source, c_order(target.rank), b.shape(target))))

    def _restore(self, target: Value, source: Value, old: Value) -> None:
        if not self.aliases[old].given:
            self._copy(target, source)
            return
        # It may be an argument that is read-only, and then it has not changed.
        b = self.b
        x, y = b.read(target), b.read(b.rearranged(source, c_order(target.rank), b.shape(target)))
        either = b.emit(ew.OR, b.emit(ew.EQUAL, x, x), b.emit(ew.EQUAL, y, y))
        differs = b.emit(ew.AND, b.emit(ew.NOT_EQUAL, x, y), either)
        b.when(b.reduce(differs, "maximum", range(target.rank)), lambda: self._copy(target, source))

    # Shorthands

    def _list(self, types: Sequence[Type]) -> Value:
        return self.b.emit(ops.LIST, type=List(tuple(types)))

    def _lengths(self) -> list[Value]:
        return [self.b.emit(ops.LENGTH, tape) for tape in self.new.all(self.pair.tapes)]

    def _truncate(self, lengths: Sequence[Value]) -> None:
        for tape, n in zip(self.new.all(self.pair.tapes), lengths, strict=True):
            self._cut(tape, n)

    def _cut(self, items: Value, length: Value) -> None:
        b = self.b
        b.repeat(b.subtract(b.emit(ops.LENGTH, items), length), lambda _: b.perform(ops.POP, items)[:0])

    def _bytes(self, ref: Value) -> Value:
        b = self.b
        return b.add(functools.reduce(b.multiply, [const(ref.dtype.itemsize), *b.shape(ref)]), const(BUFFER_BYTES))

    def _most(self, x: Value, y: Value) -> Value:
        return self.b.emit(ew.MAXIMUM, x, y)

    def _over(self, x: Value, y: Value) -> Value:
        """The quotient, and at least one."""
        return self._most(self.b.emit(ew.FLOOR_DIVIDE, x, y), ONE)
