"""Bring the values that a forward loop uses to where its reverse runs it again."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from tanjit.analysis.alias import root_of
from tanjit.analysis.graphs import grouped, reachable
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Effect, Program, Region, Statement, Value
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import List, Ref, fits
from tanjit.transforms.checkpoints.pairs import Pair


class Handover:
    def __init__(self, pair: Pair, needed: Iterable[Value], replaced: Collection[Value] = ()) -> None:
        """The reverse loop gets other buffers in place of the roots that are `replaced`."""
        self.pair, self.replaced, self.home = pair, replaced, pair.reverse.body.parent or pair.forward.body
        self.unseen: list[Value] = []
        """The values that the reverse loop can't see, and can't work out."""
        self.rebuilt: list[Statement] = []
        self.items: Value | None = None
        """For loops in different regions, the new list on which each run of the forward one leaves a record."""
        self.ends: dict[Region, Value] = {}
        """For loops in different functions, what stands for that list in each, until it is connected."""
        self._record: Sequence[Value] = ()
        for x in needed:
            self._need(x)

    def _need(self, x: Value) -> None:
        is_at_hand = self.home.sees(x) and not (x.is_memory and root_of(x) in self.replaced)
        if is_at_hand or x in self.unseen or x.statement in self.rebuilt:
            return
        if x.statement and x.statement.op.effect is Effect.PURE and not any(y.is_tensor for y in x.statement.operands):
            for operand in x.statement.operands:
                self._need(operand)
            self.rebuilt.append(x.statement)
        else:
            self.unseen.append(x)

    def leave(self, new: Rewriter, unseen: Sequence[Value], more: Sequence[Value] = ()) -> None:
        """Beside the forward loop, with the new values that stand for `unseen`."""
        b, self._record = new.b, (*unseen, *more)
        if self._record and self.home is not self.pair.forward.body.parent:
            type = List(tuple(x.type for x in self._record))
            if self.home.outermost is self.pair.forward.body.outermost:
                with b.inside(new(self.pair.tapes[0]).region or b.root):
                    self.items = b.emit(ops.LIST, type=type)
            else:
                self.items = self.ends[b.root] = b.value(b.root, type)
            b.perform(ops.PUSH, self.items, *self._record)

    def take(self, new: Rewriter) -> Sequence[Value]:
        """Before the reverse loop: give `new` all that was needed, and give back the `more`."""
        items = self.items
        if items and self.ends:
            items = self.ends[new.b.root] = new.b.value(new.b.root, items.type)
        record = new.b.perform(ops.POP, items) if items else self._record
        new.bind(self.unseen, [self.shaped(new, x, old) for x, old in zip(record, self.unseen)])
        for s in self.rebuilt:
            new.copy(s)
        return record[len(self.unseen) :]

    def connect(self, program: Program) -> None:
        """In the new program, make the list in `main`, and pass it down to the two functions."""
        if not self.ends or not self.items:
            return
        main, b = program.main.body, Builder(program.facts, program.main.body, program.target)
        calls = [(f.body, s) for f in program.functions() for s in f.body.walk() if s.op is ops.CALL]
        callers = grouped((s["callee"].body, body) for body, s in calls)
        lists = {main: b.emit(ops.LIST, type=self.items.type)}
        main.statements.insert(0, main.statements.pop())
        for body in {*self.ends, *reachable(self.ends, callers)} - {main}:
            lists[body] = self.ends.get(body) or b.value(body, self.items.type)
            body.parameters.append(lists[body])
        for body, s in calls:
            s.operands += (lists[body],) if s["callee"].body in lists else ()

    def shaped(self, new: Rewriter, x: Value, old: Value) -> Value:
        """A ref from a list, with what was known of the extents of the value that it stands for."""
        if not isinstance(x.type, Ref):
            return x
        extents = [
            new.integer(n) if all(isinstance(a.source, int) or self.home.sees(a.source) for a in n.terms) else own
            for n, own in zip(old.extents, new.b.shape(x))
        ]
        shaped = new.b.with_extents(x, extents)
        return shaped if fits(shaped.type, x.type) else x
