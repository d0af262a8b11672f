"""Guess sizes and work from the call that is being compiled. A guess may choose between schedules, and no more."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.symbolic.affine import Affine, Atom

_UNKNOWN = 32
_SHORT, _LITTLE = 16, 10_000

Guess = Callable[[Atom], int]


def typical(form: Affine, guess: Guess = lambda atom: _UNKNOWN) -> int:
    """Of a count or an extent. A loop's counter is taken at its middle. `guess` is for what the data decides."""
    return max(_signed(form, guess), 0)


def elements(x: Value) -> int:
    return math.prod(map(typical, x.extents))


def largest_tensor(statements: Iterable[Statement]) -> int:
    """The elements of the largest that they give."""
    return max((elements(x) for s in statements for x in s.results if x.is_tensor), default=0)


def trip_count_of(loop: Statement) -> int:
    count = typical(Loop.of(loop).limit.form)
    return count if Loop.of(loop).again.region is None else min(count, _UNKNOWN)


def own_cost(s: Statement) -> int:
    """Roughly in additions, without what is nested in it. Arithmetic on indices is free."""
    if isinstance(s.op, ew.Elementwise):
        return 0 if s.result.is_index else s.op.cost
    return 1000 if s.op is ops.CALL or s.op in ops.EXTERNS else 1


def bytes_of(x: Value) -> int:
    return elements(x) * x.dtype.itemsize


def cost_of(s: Statement) -> int:
    return own_cost(s) + (trip_count_of(s) if s.op is ops.LOOP else 1) * max(map(work_of, s.regions), default=0)


def work_of(region: Region) -> int:
    return sum(map(cost_of, region.statements))


def total_work(loop: Statement) -> int:
    return trip_count_of(loop) * work_of(loop.body)


def tiny_loops(program: Program) -> set[Statement]:
    """Those for threads or SIMD that do next to nothing in this call. The version is only for calls much like it."""
    loops = [s for s in program.walk() if s.op is ops.LOOP and (s.marks.vector or s.marks.parallel)]
    short = [s for s in loops if trip_count_of(s) <= _SHORT and total_work(s) <= _LITTLE]
    return {s for s in short if program.facts.prove(_stay_short(s), speculate=True)}


def _stay_short(loop: Statement) -> list[Affine]:
    return [-Loop.of(s).limit.form + 4 * _SHORT for s in (loop, *loop.body.walk()) if s.op is ops.LOOP]


def _signed(form: Affine, guess: Guess) -> int:
    terms = (k * min(max(_atom(atom, guess), atom.low), atom.high) for atom, k in form.terms.items())
    return form.constant + sum(terms)


def _atom(atom: Atom, guess: Guess) -> int:
    x = atom.source
    if atom.example is not None or isinstance(x, int) or atom.axis is not None:
        return guess(atom) if atom.example is None else atom.example
    if x.region and x.region.repeats and x is x.region.counter and atom.constraints:
        return min(_signed(atom.constraints[0] + Affine.of(atom), guess), 2**32) // 2
    if s := x.made_by(ew.MULTIPLY, ew.FLOOR_DIVIDE, ew.MINIMUM, ew.MAXIMUM):
        a, b = (_signed(operand.form, guess) for operand in s.operands)
        return {ew.MULTIPLY: a * b, ew.FLOOR_DIVIDE: a // (b or 1), ew.MINIMUM: min(a, b)}.get(s.op, max(a, b))
    return max(_signed(case, guess) for case in atom.cases) if atom.cases else guess(atom)
