"""Free a loop of its running maximum or minimum of floats, with the same bits in the result.

    loop i, %m = %first:                       loop i, %best = -inf, %zero = never:
      yield where %m < %y, %y, %m      =>        %c = where -inf < %y, %y, -inf
                                                 yield maximum %best, %c;  minimum %zero, (if %c == 0: 2 i + its sign)
                                               %m = where %first < %best, %best with the sign of %zero, %first

`max(m, y)` passes over a NaN and keeps the first of two equal terms. No candidate is NaN, and the only equal ones that
differ are zeros. So the two new reductions may be done in any order.
"""

from __future__ import annotations

import functools

from tanjit.analysis.dependence import Dependences, only_adds
from tanjit.analysis.reductions import EXTREMES, Reduction
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, Program, Statement, Value, const
from tanjit.core.operands import Carried, Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.core.types import INT

_NEVER = const(INT_MAX - 1)
Extremes = dict[Carried, ew.Elementwise]


def reorder_extremes(program: Program) -> Program:
    if program.fastmath:  # which frees them as they are
        return program
    loops = {s: found for s in program.walk() if s.op is ops.LOOP and (found := _extremes(s))}
    if not loops:
        return program
    dependences = Dependences(program)
    chosen = {s: found for s, found in loops.items() if _is_all_that_orders(s, found, dependences)}
    return rewrite(program, chosen, lambda new, s: _reordered(new, s, chosen[s]))


def _extremes(s: Statement) -> Extremes:
    floats = (x for x in Loop.of(s).carried if not x.first.is_memory and x.first.dtype.char in "fd")
    return {x: op for x in floats for op in EXTREMES if Reduction(x, op).keeps_first()}


def _is_all_that_orders(s: Statement, extremes: Extremes, dependences: Dependences) -> bool:
    loop = Loop.of(s)
    return (
        loop.is_counted
        and all(Reduction(x, op).is_unobserved(dependences.use_counts) for x, op in extremes.items())
        and all(x in extremes or dependences.combiner(x) for x in loop.carried)
        and all(map(only_adds, dependences.contended(s)))
    )


def _reordered(new: Rewriter, s: Statement, extremes: Extremes) -> list[Value]:
    b, old, (limit, *given) = new.b, Loop.of(s), new.all(s.operands)
    worst = {x: const(ew.identity_of(op, x.first.dtype), x.first.dtype) for x, op in extremes.items()}
    first = [*(worst.get(x, start) for x, start in zip(old.carried, given)), *[_NEVER] * len(extremes)]
    with b.inside(b.loop_body(limit)) as body:
        carried = [b.parameter(body, x.type) for x in first]
        new.bind(old.body.parameters, [body.counter, *(worst.get(x, own) for x, own in zip(old.carried, carried))])
        again, *terms = new.block(old.body)
        following = [
            b.emit(extremes[x], own, y) if x in extremes else y for x, own, y in zip(old.carried, carried, terms)
        ]
        places = (_place_of_zero(b, new(x.next), body.counter) for x in extremes)
        body.yields = (again, *following, *map(functools.partial(b.emit, ew.MINIMUM), carried[len(given) :], places))
    iterations, *last = new.close_loop(s, limit, first, body)
    zeros = dict(zip(extremes, last[len(given) :]))
    ends = zip(old.carried, given, last)
    return [iterations, *(_better(b, extremes[x], start, y, zeros[x]) if x in extremes else y for x, start, y in ends)]


def _place_of_zero(b: Builder, x: Value, counter: Value) -> Value:
    """Twice the counter, and one more for a negative zero."""
    place = b.add(b.add(counter, counter), b.cast(b.emit(ew.SIGNBIT, x), INT))
    return b.where(b.emit(ew.EQUAL, x, const(0, x.dtype)), place, _NEVER)


def _better(b: Builder, op: ew.Elementwise, first: Value, best: Value, zero: Value) -> Value:
    signed = b.where(b.emit(ew.EQUAL, b.emit(ew.AND, zero, ONE), ONE), const(-0.0, best.dtype), const(0, best.dtype))
    best = b.where(b.emit(ew.EQUAL, best, const(0, best.dtype)), signed, best)
    return b.where(b.emit(ew.LESS, *((first, best) if op is ew.MAXIMUM else (best, first))), best, first)
