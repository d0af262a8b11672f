"""Find each forward loop with its reverse, and what it would take to run the forward one again."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import nested, reads, target_of, writes
from tanjit.analysis.flow import flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.memory import captured_memory
from tanjit.core import ops
from tanjit.core.nodes import Op, Program, Statement, Value, uses
from tanjit.core.operands import Access, Loop
from tanjit.core.types import List, Ref


class Unrepeatable(Exception):
    """Why a loop can't be run again from a snapshot."""


@dataclass(frozen=True, eq=False)
class Pair:
    token: int
    forward: Statement
    reverse: Statement
    tapes: list[Value]
    held: set[AliasClass]
    """The buffers that the tapes keep alive."""
    state: list[Value]
    """The free and the carried refs that the loop reads, and whose contents change."""
    watched: set[AliasClass]
    """Those classes of the state that are read again once the reverse loop has begun."""
    shadows: set[AliasClass]
    """What only the reverse loop looks into. A replay makes these anew, so each must get what the old one holds."""
    skipped: set[Statement]
    """What a replay leaves out: checks, effects, and writes and pushes that nothing in the two loops looks at."""


class LoopPairs:
    def __init__(self, program: Program, *, in_functions: bool = False) -> None:
        """Those of `main`, or else those `in_functions` that no such loop calls, since it would not replay them."""
        self.aliases, self.facts, self.main = Aliases(program), program.facts, program.main.body
        in_main, *in_callees = (function.body.flattened() for function in program.functions())
        self.statements = list(itertools.chain(in_main, *in_callees))
        self.in_functions, self.end = in_functions, len(self.statements if in_functions else in_main)
        self.places = {s: k for k, s in enumerate(self.statements)}
        self.owners = {region: s for s in self.statements for region in s.regions}
        found = grouped((s.marks.pair, s) for s in self.statements if s.marks.pair is not None)
        pairs = {token: loops for token, loops in found.items() if len(loops) == 2}
        self.loops = {token: loops for token, loops in pairs.items() if loops[0].body.outermost is self.main}
        if in_functions:
            calls = (s for loops in found.values() for loop in loops for s in loop.body.walk() if s.op is ops.CALL)
            inner = {s for call in calls for s in nested(call)}
            self.loops = {token: x for token, x in pairs.items() if token not in self.loops and inner.isdisjoint(x)}
        uses_of_lists = (s for s in self.statements if s.op in ops.LIST_ACCESSES or s.op is ops.LENGTH)
        self._list_uses = grouped((self.aliases[s.operands[0]], s) for s in uses_of_lists)

    def is_inside(self, inner: int, outer: int) -> bool:
        return inner != outer and self.loops[outer][0].body.encloses(self.loops[inner][0].body)

    def is_nested(self, token: int) -> bool:
        """Whether it is inside another forward loop, or in an iteration that has a tape of its own."""
        body = self.loops[token][0].body
        is_private = any(s.marks.replays and s.body.encloses(body) for s in self.owners.values())
        return is_private or any(self.is_inside(token, other) for other in self.loops)

    def tapes(self, token: int) -> list[Value]:
        """The lists that only the forward loop pushes on, and only its reverse pops."""
        forward, reverse = self.loops[token]
        allowed: dict[Op, set[Statement]] = {ops.PUSH: set(nested(forward)), ops.POP: set(nested(reverse))}
        lists = [x for x in captured_memory(forward.body) if x.made_by(ops.LIST) or _is_given_list(x)]
        users = {x: self._list_uses.get(self.aliases[x], []) for x in lists if not self.aliases[x].returned}
        both = (x for x, found in users.items() if {s.op for s in found} == allowed.keys())
        return [x for x in both if all(s in allowed[s.op] for s in users[x])]

    def held(self, tapes: Iterable[Value]) -> set[AliasClass]:
        return {group for tape in tapes for group in self.aliases.contents(tape)}

    def pair(self, token: int, tapes: list[Value]) -> Pair:
        (forward, reverse), aliases = self.loops[token], self.aliases
        body, own = forward.body, set(forward.body.walk())
        called = [s for s in nested(forward)[1:] if s not in own]
        if any(s.op is ops.EFFECT for s in called):
            raise Unrepeatable("it calls a recursive function that prints, calls back or draws random numbers")
        read = self._touched([forward], reads) | self._touched(called, writes)
        changed = self._touched(self._from(forward), writes)
        used = read | self._touched([reverse], writes) | self._touched([reverse], reads)
        state, shadows = read & changed, used - read

        free = captured_memory(body)
        skipped = {s for s in own if s.op in (ops.CHECK, ops.EFFECT)}
        skipped |= {s for s in own if s.op in ops.STORES and aliases[Access.of(s).ref] not in used}
        for items in (x for x in (*free, *body.parameters) if isinstance(x.type, List) and x not in tapes):
            users = [s for s in own if items in uses(s) and s.op is not ops.CHECK]
            if items in free and all(s.op is ops.PUSH and target_of(s) is items for s in users):
                skipped.update(users)
            elif aliases[items] in changed or not state.isdisjoint(aliases.contents(items)):
                raise Unrepeatable("it reads a list that changes: keep the current state in a variable of its own")

        roots = [x for x in dict.fromkeys(map(root_of, free)) if isinstance(x.type, Ref) and aliases[x] in state]
        carried = [x for x in body.parameters if isinstance(x.type, Ref) and aliases[x] in state | shadows]
        ends = [body.yields[body.parameters.index(x)] for x in carried]
        inputs = {x for s in own for x in uses(s)} | set(body.yields)
        carried = [x for x in carried if x in inputs]  # the rest only hand a result to the code after the loop
        if any(map(self._may_be_unset, (*roots, *ends, *(carried if forward.marks.checkpoint else ())))):
            raise Unrepeatable("one of its arrays is set on some paths only: give it a value before the loop")
        watched = self._touched(self._from(reverse), reads) | {g for g in state if g.given or g.returned}
        refs = [*roots, *(x for x in carried if aliases[x] in state)]
        return Pair(token, forward, reverse, tapes, self.held(tapes), refs, watched, shadows, skipped)

    def _touched(self, statements: Iterable[Statement], how: Callable[[Statement], list[Value]]) -> set[AliasClass]:
        return {self.aliases[x] for s in statements for x in how(s)}

    def _from(self, loop: Statement) -> Iterator[Statement]:
        """The statements without regions that may run once `loop` has begun."""
        first, region = loop, loop.body.parent
        if loop.body.outermost is not self.main:  # and all in the functions, which come after those of `main`
            first, region = next(s for s in self.main.statements if loop in nested(s)), None
        while region is not None and region.parent is not None:
            first, region = self.owners[region] if region.repeats else first, region.parent
        return (s for s in self.statements[self.places[first] : self.end] if not s.regions)

    def _may_be_unset(self, ref: Value) -> bool:
        origins = reachable([root_of(ref)], self._sources)
        return any(x.made_by(ops.UNDEFINED, ops.GET, ops.POP) for x in origins)

    @functools.cached_property
    def _sources(self) -> dict[Value, list[Value]]:
        """For what a branch, a loop or a call gives or carries, the roots that it may be."""
        sources = grouped((target, root_of(x)) for s in self.statements for x, target in flows(s))
        running = (s for s in self.statements if s.op is ops.LOOP and Loop.of(s).limit.form.low > 0)
        return sources | {x.result: [root_of(x.next)] for s in running for x in Loop.of(s).carried}


def _is_given_list(x: Value) -> bool:
    return isinstance(x.type, List) and x.region is not None and x.region.parent is None and x.statement is None
