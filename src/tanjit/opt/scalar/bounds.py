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
from tanjit.core.nodes import TRUE, ZERO, Program, Region, Statement, Value
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, Affine

_MAX_STATEMENTS = 200


def hoist_bounds(program: Program) -> Program:
    return _Hoist(program).run() if any(s.op is ops.LOOP and _speculations(s) for s in program.walk()) else program


def _speculations(loop: Statement) -> list[Affine]:
    """Forms, known before an innermost loop, that would settle its tests of indices if they were non-negative."""
    (body,) = loop.regions
    statements = list(body.walk())
    if len(statements) > _MAX_STATEMENTS or any(s.op is ops.LOOP for s in statements):
        return []
    counter, last = body.parameters[0].form.newest, loop.operands[0].form - 1
    found = []
    for s in statements:
        test = s.operands[0].made_by(ew.WITHIN) if s.op is ops.CHECK else None
        if test:
            index, extent = test.operands
            wrapped = index.made_by(ew.WHERE)  # a negative index counts from the end
            form = (wrapped.operands[2] if wrapped else index).form
            for goal in (form, extent.form - 1 - form) if counter in form.terms else ():
                found.append(
                    goal.substitute(counter, ZERO.form if goal.terms.get(counter, 0) > 0 else last)
                    if counter in goal.terms
                    else goal
                )
    usable = [form for form in found if _is_invariant(form, body) and form.low >= INT_MIN and form.high <= INT_MAX]
    return [form for form in dict.fromkeys(usable) if form.low < 0 <= form.high]


def _is_invariant(form: Affine, body: Region) -> bool:
    return all(isinstance(atom.source, int) or not body.encloses(atom.source.region) for atom in form.terms)


class _Hoist(Rewriter):
    def _loop(self, s: Statement) -> tuple[Value, ...]:
        b, copy = self.b, functools.partial(super()._loop, s)
        tests = [b.emit(ew.LESS_EQUAL, ZERO, self.integer(form)) for form in _speculations(s)]
        return b.branch(functools.reduce(functools.partial(b.emit, ew.AND), tests, TRUE), copy, copy)
