"""What the forward loop and the replays of one checkpointed pair have in common: snapshots, tapes and iterations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tanjit.analysis.alias import Aliases
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.marks import UNMARKED
from tanjit.core.nodes import TRUE, Program, Region, Statement, Value
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.types import Ref
from tanjit.transforms.checkpoints.handover import Handover
from tanjit.transforms.checkpoints.pairs import Pair


class HookedRewriter(Rewriter):
    """A loop's body is emitted several times, each with other hooks."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.prologues: dict[Region, Callable[[], None]] = {}
        """What opens the next copy of a region."""
        self.handlers: dict[Statement, Callable[[Statement], object]] = {}
        """What takes the place of `copy`."""

    def block(self, region: Region) -> tuple[Value, ...]:
        if prologue := self.prologues.pop(region, None):
            prologue()
        return super().block(region)

    def statement(self, s: Statement) -> None:
        self.handlers.get(s, self.copy)(s)


class CheckpointedLoop:
    def __init__(self, new: HookedRewriter, aliases: Aliases, pair: Pair) -> None:
        self.new, self.pair, self.aliases, self.body = new, pair, aliases, pair.forward.body
        self.forward = Loop.of(pair.forward)
        self.carried = self.forward.parameters
        self.shadows = [k for k, x in enumerate(self.carried) if self._is_shadow(x)]
        self.logged = {s: kept for s in self.body.walk() if s in pair.skipped and (kept := self._to_log(s))}
        """The statements that a replay leaves out, with the values that it takes from a log instead."""
        self.handover = Handover(pair, (*self.body.free_values(), *(x for x in pair.state if x not in self.carried)))

    @property
    def b(self) -> Builder:
        return self.new.b

    def _is_shadow(self, x: Value) -> bool:
        return isinstance(x.type, Ref) and self.aliases[x] in self.pair.shadows

    def _to_log(self, s: Statement) -> list[Value]:
        return list(s.results) if s.op is not ops.PUSH else list(filter(self._is_shadow, ListAccess.of(s).record))

    def open(self, count: Value, first: Sequence[Value]) -> Region:
        body = self.b.loop_body(count)
        for x, old, given in zip(self.carried, self.forward.first, first):
            self.b.parameter(body, x.type, steady_extents(x, old, given))
        return body

    def iterations(
        self, start: Value, stop: Value, first: Sequence[Value], prologue: Callable[[Value], None]
    ) -> Sequence[Value]:
        """Emit some of the forward loop's, and give what it then carries."""
        b, new, count = self.b, self.new, self.b.subtract(stop, start)
        with b.inside(self.open(count, first)) as body:
            counter, *carried = body.parameters
            new.prologues[self.body] = functools.partial(prologue, iteration := b.add(start, counter))
            body.yields = (TRUE, *new.iteration(self.pair.forward, iteration, carried))
        b.position = self.pair.forward.position
        return b.close_loop(count, first, body, UNMARKED)[1:]

    def snapshot(self, snapshots: Value, iteration: Value, places: Sequence[Value]) -> None:
        b, new = self.b, self.new
        copies = [b.new(b.read(new(x)), x.ref.order) for x in self.pair.state]
        b.perform(ops.PUSH, snapshots, iteration, *places, *new.all(self.carried), *copies)

    def kept(self, x: Value) -> Value:
        """A value for a log, or from one. What an effect gave may be written afterwards."""
        b, found = self.b, self.new(x)
        is_written = x.is_memory and self.aliases[x].written and not self._is_shadow(x)
        return b.new(b.read(found), x.ref.order) if is_written else found

    def tape_lengths(self) -> list[Value]:
        return [self.b.emit(ops.LENGTH, tape) for tape in self.new.all(self.pair.tapes)]

    def truncate_tapes(self, lengths: Sequence[Value]) -> None:
        for tape, n in zip(self.new.all(self.pair.tapes), lengths, strict=True):
            truncate(self.b, tape, n)


def truncate(b: Builder, items: Value, length: Value) -> None:
    b.repeat(b.subtract(b.emit(ops.LENGTH, items), length), lambda _: b.perform(ops.POP, items)[:0])


def larger(b: Builder, x: Value, y: Value) -> Value:
    return b.emit(ew.MAXIMUM, x, y)
