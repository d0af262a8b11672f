"""Take out of a loop's dependences what it only ever sets to one constant, such as `found = True`.

    loop i < %n, %found = %first:                loop i < %n, %count = 0:
      yield where %c, True, %found       =>        yield %count + %c
                                                 %found = where 0 < %count, True, %first

A count is a sum, so the iterations may then run in any order. The flags of mixed numbers are of this kind: `total = 0`
stays a Python int only until something is added to it.
"""

from __future__ import annotations

import functools
from collections import ChainMap

from tanjit.analysis.flow import deciders, flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.reductions import Reduction, carried_to, choice
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import FALSE, TRUE, ZERO, Const, Program, Statement, Value, const, uses
from tanjit.core.operands import Carried, Loop
from tanjit.core.rewrite import Rewriter, rewrite, steady_extents
from tanjit.core.types import BOOL, INT

_ELSEWHERE = "a use that is no part of a flag"


def count_flags(program: Program) -> Program:
    loops = {s for s in program.walk() if s.op is ops.LOOP and any(map(_sink, Loop.of(s).carried))}
    return rewrite(program, loops, functools.partial(_count, _onward(program))) if loops else program


def _sink(x: Carried) -> Value | None:
    """A constant that it keeps once it has it."""
    if x.parameter.is_memory:
        return None
    if isinstance(x.next, Const):
        return x.next
    guesses = [TRUE, FALSE] if x.parameter.dtype == BOOL else [const(0, x.parameter.dtype)]
    return next((guess for guess in guesses if _constant(x.next, {x.parameter: guess}) is guess), None)


def _constant(x: Value, known: dict[Value, Value | None]) -> Value | None:
    """The constant that `x` is, given those that are `known`."""
    s = x.statement
    if isinstance(x, Const) or x in known or s is None:
        return x if isinstance(x, Const) else known.get(x)
    found: Value | None = None
    if sides := choice(x):
        condition, sides = _constant(sides[0], known), sides[1:]
        taken = {_constant(side, known) for side, other in zip(sides, (FALSE, TRUE)) if condition is not other}
        found = taken.pop() if len(taken) == 1 else None
    elif s.op in (ew.OR, ew.AND) and x.dtype == BOOL:
        absorbing = TRUE if s.op is ew.OR else FALSE
        found = absorbing if any(_constant(y, known) is absorbing for y in s.operands) else None
    elif carried := carried_to(x):
        first, parameter, following, _ = carried
        found = _constant(first, known)
        found = found if found and _constant(following, known | {parameter: found}) is found else None
    known[x] = found
    return found


def _onward(program: Program) -> dict[object, list[object]]:
    """For each value, those that are worked out from it by scalar arithmetic, or that control flow makes of it."""
    edges: list[tuple[object, object]] = []
    for s in program.walk():
        if s.op in (ops.IF, ops.LOOP):
            edges += [*flows(s), *((x, _ELSEWHERE) for x in deciders(s))]
        else:
            is_arithmetic = isinstance(s.op, ew.Elementwise) and not s.result.rank
            edges += [(x, s.result if is_arithmetic else _ELSEWHERE) for x in uses(s)]
    return grouped(edges)


def _only_sets_itself(onward: dict[object, list[object]], loop: Loop, x: Carried) -> bool:
    """Whether nothing in the loop depends on it but its own next value."""
    reached = reachable([x.parameter], ChainMap[object, list[object]]({x.result: []}, onward))
    return reached.isdisjoint({_ELSEWHERE, *loop.parameters} - {x.parameter})


def _from_extreme(new: Rewriter, flag: Carried, last: dict[Carried, Value]) -> Value | None:
    """A flag that a new maximum or minimum sets follows from that alone, which frees it to reorder."""
    if sink := _sink(flag):
        for x in (x for x in last if not x.first.is_memory and x.first.dtype.kind in "fi"):
            for op, ends in ((ew.MAXIMUM, (new(x.first), last[x])), (ew.MINIMUM, (last[x], new(x.first)))):
                if Reduction(x, op).sets(flag, sink):
                    return new.b.where(new.b.emit(ew.LESS, *ends), sink, new(flag.first))
    return None


def _count(onward: dict[object, list[object]], new: Rewriter, s: Statement) -> list[Value]:
    b, old, (limit, *first) = new.b, Loop.of(s), new.all(s.operands)
    body = b.loop_body(limit)
    new.values[old.counter] = body.counter
    sinks: dict[Carried, Value] = {}
    counted: list[Carried] = []
    for x, start in zip(old.carried, first):
        inside, sink = b.parameter(body, x.parameter.type, steady_extents(x.parameter, x.first, start)), _sink(x)
        if x.next is x.parameter or sink is start:
            inside = sinks[x] = start
        elif sink is x.next:
            sinks[x] = x.next
        elif sink and x.parameter.dtype == BOOL and _only_sets_itself(onward, old, x):
            inside, sinks[x] = FALSE if sink is TRUE else TRUE, sink
            counted.append(x)
        new.values[x.parameter] = inside
    counts = [b.parameter(body, ZERO.type) for _ in counted]
    with b.inside(body):
        yields = new.block(old.body)
        hits = [new(x.next) if sinks[x] is TRUE else b.emit(ew.NOT, new(x.next)) for x in counted]
        body.yields = (*yields, *(b.add(count, b.cast(hit, INT)) for count, hit in zip(counts, hits)))
    iterations, *last = new.close_loop(s, limit, [*first, *[ZERO] * len(counts)], body)
    times, results = dict(zip(counted, last[len(first) :])), [iterations]
    for x, start, end in zip(old.carried, first, last):
        sink = sinks.get(x)
        if sink and sink is not start:
            sink = b.where(b.emit(ew.LESS, ZERO, times.get(x, limit)), sink, start)
        results.append(_from_extreme(new, x, dict(zip(old.carried, last))) or sink or end)
    return results
