"""Remove, in place, whatever neither the results, the caller's arrays nor an error can depend on.

    %t = alloc %n
    write %t, 1.0          =>     %y = add %x, 1.0
    %y = add %x, 1.0

That includes writes to memory that is never read, values that a loop carries for nothing, unused fields of lists, and
a check of what has passed one already.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from typing import TypeVar

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import accesses, raises_itself
from tanjit.analysis.flow import deciders, flows
from tanjit.analysis.graphs import reachable
from tanjit.core import ops
from tanjit.core.elementwise import Elementwise
from tanjit.core.faults import Caution
from tanjit.core.nodes import Effect, Program, Region, Statement, Value, uses
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.types import List

T = TypeVar("T")
_EXIT = "exit"


def remove_dead_code(program: Program) -> Program:
    aliases = Aliases(program)
    stacks = _stacks(program)
    graph, functions = _Needs(aliases, stacks), program.functions()
    for function in functions:
        graph.region(function.body, function)
        graph.needs[function] += function.body.yields
    graph.needs[_EXIT] += [program.main, *aliases.within((*program.main.body.parameters, *program.main.body.yields))]
    live = reachable([_EXIT], graph.needs)
    for function in functions:
        _sweep(function.body, live, stacks)
    return program


class _Needs:
    """A graph over values, statements, functions and the contents of alias classes: what each needs if it is live."""

    def __init__(self, aliases: Aliases, stacks: Container[Value]) -> None:
        self.aliases, self.stacks = aliases, stacks
        self.needs: defaultdict[Hashable, list[Hashable]] = defaultdict(list)

    def region(self, region: Region, owner: Hashable) -> None:
        needs, pure, checked = self.needs, Effect.PURE, set[Value]()
        for s in region.statements:
            for result in s.results:
                needs[result].append(s)
            if s.op.effect is pure:
                needs[s] = [owner, *s.operands]
                continue
            if s.op is ops.CHECK and not isinstance(s["fault"], Caution):
                if s.operands[0] in checked:
                    continue
                checked.add(s.operands[0])
            elif s.op is ops.READ or s.op in ops.STORES:
                needs[s] = [owner, *s.operands]
                memory = self.aliases[s.operands[0]]
                if s.op is ops.READ:
                    needs[s].append(memory)
                else:
                    needs[memory].append(s)
                continue
            needs[s].append(owner)
            for inner in s.regions:
                self.region(inner, s)
            self._statement(s)

    def _statement(self, s: Statement) -> None:
        needs, aliases = self.needs, self.aliases
        if s.op in (ops.IF, ops.LOOP):
            needs[s] += deciders(s)
            for source, target in flows(s):
                needs[target].append(source)
        elif s.op in (ops.PUSH, ops.POP) and (items := ListAccess.of(s).items) in self.stacks:
            needs[s].append(items)
            needs[items].append(s)
            for k, item in enumerate(ListAccess.of(s).record):
                if s.op is ops.PUSH:
                    needs[items, k].append(item)
                else:
                    needs[item].append((items, k))
        else:
            needs[s] += s.operands
            if s.op is ops.CALL:
                needs[s].append(s["callee"])
                needs[s["callee"]].append(s)
            elif s.op is ops.GRAD:
                ends = (*s.operands, *s.body.yields)
                needs[s] += [*ends, *(aliases[x] for x in ends if x.is_memory)]
            elif raises_itself(s):
                needs[_EXIT].append(s)
                needs[s] += aliases.within(s.operands)
            else:
                for access in accesses(s):
                    if access.writes:
                        needs[aliases[access.ref]].append(s)
                    if not access.writes or s.op is ops.POP:
                        needs[s].append(aliases[access.ref])


def _stacks(program: Program) -> dict[Value, list[bool]]:
    """The lists that are only ever pushed and popped, as tapes are."""
    made = [s.result for s in program.walk() if s.op is ops.LIST]
    if not made:
        return {}
    users = (s for s in program.walk() if not isinstance(s.op, Elementwise))
    others = {x for s in users for x in uses(s)[s.op in (ops.PUSH, ops.POP) :]} | program.returned()
    return {items: [] for items in made if items not in others}


def _kept(values: Sequence[T], keep: Sequence[bool]) -> tuple[T, ...]:
    return tuple(value for value, wanted in zip(values, keep, strict=True) if wanted)


def _sweep(region: Region, live: set[Hashable], stacks: dict[Value, list[bool]]) -> None:
    region.statements = [s for s in region.statements if s in live]
    for s in region.statements:
        for inner in s.regions:
            _sweep(inner, live, stacks)
        if s.op is ops.IF:
            keep = [result in live for result in s.results]
            s.results = _kept(s.results, keep)
            for arm in s.regions:
                arm.yields = _kept(arm.yields, keep)
        elif s.op is ops.LOOP:
            body, keep = s.body, [True, *(x in live for x in Loop.of(s).parameters)]
            s.operands, s.results, body.yields = (_kept(xs, keep) for xs in (s.operands, s.results, body.yields))
            body.parameters = list(_kept(body.parameters, keep))
        elif s.op is ops.LIST and s.result in stacks:
            fields = s.result.fields
            stacks[s.result] = [(s.result, k) in live for k in range(len(fields))]
            s.result.type = List(_kept(fields, stacks[s.result]))
            s.attributes = {"type": s.result.type}
        elif s.op is ops.PUSH and (items := ListAccess.of(s).items) in stacks:
            s.operands = _kept(s.operands, [True, *stacks[items]])
        elif s.op is ops.POP and (items := ListAccess.of(s).items) in stacks:
            s.results = _kept(s.results, stacks[items])
