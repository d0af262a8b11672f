"""Take out of a loop's dependences what it only ever sets to one constant, such as `found = True`.

    loop i < %n, %found = %first:                loop i < %n, %count = 0:
      yield where %c, True, %found       =>        yield %count + %c
                                                 %found = where 0 < %count, True, %first

A count is a sum, so the iterations may then run in any order. The flags of mixed numbers are of this kind: `total = 0`
stays a Python int only until something is added to it.
"""

from __future__ import annotations

from collections import defaultdict

from tanjit.analysis.graphs import reachable
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import FALSE, TRUE, ZERO, Const, Program, Statement, Value, const, uses
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.types import BOOL, INT

_ELSEWHERE = "a use that is no part of a flag"


def count_flags(program: Program) -> Program:
    loops = {s for s in program.walk() if s.op is ops.LOOP and any(map(_is_candidate, _carried(s)))}
    return _Count(program, loops).run() if loops else program


def _carried(loop: Statement) -> list[tuple[Value, Value, Value, Value]]:
    """The first value, the parameter, the next value and the result of each thing that it carries."""
    return list(zip(loop.operands, loop.regions[0].parameters, loop.regions[0].yields, loop.results))[1:]


def _is_candidate(carried: tuple[Value, ...]) -> bool:
    _, parameter, following, _ = carried
    return not parameter.is_memory and _sink(parameter, following) is not None


def _sink(parameter: Value, following: Value) -> Value | None:
    """A constant that it keeps once it has it."""
    guesses = [TRUE, FALSE] if parameter.dtype == BOOL else [const(0, parameter.dtype)]
    if isinstance(following, Const):
        return following
    return next((x for x in guesses if _constant(following, {parameter: x}) is x), None)


def _constant(x: Value, known: dict[Value, Value | None]) -> Value | None:
    """The constant that `x` is, given those that are `known`."""
    s = x.statement
    if isinstance(x, Const) or x in known or s is None:
        return x if isinstance(x, Const) else known.get(x)
    found: Value | None = None
    if s.op is ew.WHERE or s.op is ops.IF:
        sides = s.operands[1:] if s.op is ew.WHERE else [arm.yields[s.results.index(x)] for arm in s.regions]
        condition = _constant(s.operands[0], known)
        taken = {_constant(side, known) for side, other in zip(sides, (FALSE, TRUE)) if condition is not other}
        found = taken.pop() if len(taken) == 1 else None
    elif s.op in (ew.OR, ew.AND) and x.dtype == BOOL:
        absorbing = TRUE if s.op is ew.OR else FALSE
        found = absorbing if any(_constant(y, known) is absorbing for y in s.operands) else None
    elif s.op is ops.LOOP and x is not s.results[0]:
        first, parameter, following, _ = _carried(s)[s.results.index(x) - 1]
        found = _constant(first, known)
        found = found if found and _constant(following, known | {parameter: found}) is found else None
    known[x] = found
    return found


def _flows(program: Program) -> defaultdict[object, list[object]]:
    """For each value, those that are worked out from it by scalar arithmetic, or that control flow makes of it."""
    flows = defaultdict[object, list[object]](list)
    for s in program.walk():
        edges: list[tuple[Value, object]]
        if s.op is ops.IF:
            edges = [(s.operands[0], _ELSEWHERE), *(pair for arm in s.regions for pair in zip(arm.yields, s.results))]
        elif s.op is ops.LOOP:
            edges = [(s.operands[0], _ELSEWHERE), (s.regions[0].yields[0], _ELSEWHERE)]
            for first, parameter, following, result in _carried(s):
                edges += [(first, parameter), (following, parameter), (parameter, result)]
        else:
            is_arithmetic = isinstance(s.op, ew.Elementwise) and not s.result.rank
            edges = [(x, s.result if is_arithmetic else _ELSEWHERE) for x in uses(s)]
        for source, target in edges:
            flows[source].append(target)
    return flows


class _Count(Rewriter):
    def __init__(self, program: Program, loops: set[Statement]) -> None:
        super().__init__(program)
        self.loops, self.flows = loops, _flows(program)

    def _only_sets_itself(self, loop: Statement, parameter: Value, result: Value) -> bool:
        """Whether nothing in the loop depends on it but its own next value."""
        after, self.flows[result] = self.flows[result], []
        reached = reachable([parameter], self.flows)
        self.flows[result] = after
        return reached.isdisjoint({_ELSEWHERE, *loop.regions[0].parameters} - {parameter})

    def statement(self, s: Statement) -> None:
        if s not in self.loops:
            self.copy(s)
            return
        b, (old,), (limit, *first) = self.b, s.regions, self.all(s.operands)
        body = b.loop_body(limit)
        self.values[old.parameters[0]] = body.parameters[0]
        sinks: dict[Value, Value] = {}
        counted: list[tuple[Value, Value]] = []
        for (old_first, parameter, following, result), start in zip(_carried(s), first):
            new = b.parameter(body, parameter.type, steady_extents(parameter, old_first, start))
            sink = None if parameter.is_memory else _sink(parameter, following)
            if following is parameter or sink is start:
                new = sinks[result] = start
            elif sink is following:
                sinks[result] = following
            elif sink and parameter.dtype == BOOL and self._only_sets_itself(s, parameter, result):
                new, sinks[result] = FALSE if sink is TRUE else TRUE, sink
                counted.append((result, following))
            self.values[parameter] = new
        counts = [b.parameter(body, ZERO.type) for _ in counted]
        with b.inside(body):
            yields = self.block(old)
            b.position = s.position
            hits = [self(x) if sinks[result] is TRUE else b.emit(ew.NOT, self(x)) for result, x in counted]
            body.yields = (*yields, *(b.add(count, b.cast(hit, INT)) for count, hit in zip(counts, hits)))
        iterations, *last = b.close_loop(limit, [*first, *[ZERO] * len(counts)], body, s.marks)
        self.values[s.results[0]] = b.emit(ew.MAXIMUM, limit, ZERO) if yields[0] is TRUE else iterations
        times = {result: count for (result, _), count in zip(counted, last[len(first) :])}
        for result, start, x in zip(s.results[1:], first, last):
            sink = sinks.get(result)
            if sink and sink is not start:
                sink = b.where(b.emit(ew.LESS, ZERO, times.get(result, limit)), sink, start)
            self.values[result] = sink or x
