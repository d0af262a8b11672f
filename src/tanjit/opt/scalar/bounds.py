"""Hoist the bounds checks that no guard could remove, as when a loop's range is read from an array.

    loop i < %n:                        if 0 <= %lo and %lo + %n <= %size:
      check within(%lo + i, %size)  =>      loop i < %n: read %x[%lo + i]
      read %x[%lo + i]                  else: the loop as it was

The checked loop stays, because raising early would be wrong: the writes before the fault must have happened.
"""

from __future__ import annotations

import functools

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import TRUE, ZERO, Program, Statement, Value
from tanjit.core.operands import Check, Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, Affine

_MAX_STATEMENTS = 200


def hoist_bounds(program: Program) -> Program:
    return rewrite(program, {s for s in program.walk() if s.op is ops.LOOP and _speculations(s)}, _hoist)


def _speculations(loop: Statement) -> list[Affine]:
    """Forms, known before an innermost loop, that would settle its tests of indices if they were non-negative."""
    statements = list(loop.body.walk())
    if len(statements) > _MAX_STATEMENTS or any(s.op is ops.LOOP for s in statements):
        return []
    counter, last = Loop.of(loop).counter.form.newest, Loop.of(loop).limit.form - 1
    found = []
    for s in statements:
        if s.op is ops.CHECK and (test := Check.of(s).condition.made_by(ew.WITHIN)):
            index, extent = test.operands
            wrapped = index.made_by(ew.WHERE)  # a negative index counts from the end
            form = (wrapped.operands[2] if wrapped else index).form
            for goal in (form, extent.form - 1 - form) if counter in form.terms else ():
                worst = ZERO.form if goal.terms.get(counter, 0) > 0 else last
                found.append(goal.substitute(counter, worst) if counter in goal.terms else goal)
    usable = [form for form in found if not loop.body.varies(form) and form.low >= INT_MIN and form.high <= INT_MAX]
    return [form for form in dict.fromkeys(usable) if form.low < 0 <= form.high]


def _hoist(new: Rewriter, loop: Statement) -> tuple[Value, ...]:
    b, copy = new.b, functools.partial(new.copy, loop)
    tests = [b.emit(ew.LESS_EQUAL, ZERO, new.integer(form)) for form in _speculations(loop)]
    return b.branch(functools.reduce(functools.partial(b.emit, ew.AND), tests, TRUE), copy, copy)
