"""Differentiate a formula that is smooth across a seam, although `abs`, `maximum` or `minimum` in it have a kink there.

    %a = absolute %z               %a = absolute %z
    %y = cos %a             =>     %p = cos (where %z == 0, %z, %a);  %m = cos (where %z == 0, -%z, %a)
                                   %y = surrogate (cos %a), (%p + %m) / 2

The partials at a kink are the mean of those on its two sides. That is right for the first derivative of what follows,
but not for higher ones, nor where the formula tests which side it is on. So the elementwise code after a kink is
written out for each side, and the mean is taken last; or if a test counts the seam to one side, so do its kinks.
Values don't change.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass

from tanjit.analysis.memory import differentiated
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value, const, uses
from tanjit.core.rewrite import Rewriter
from tanjit.opt.scalar.dead_code import remove_dead_code

Seam = frozenset[Value]
"""Two values, where they are equal. On side 0 the older is the larger, and on side 1 the newer."""

_LONGEST = 16
"""Operations after a kink."""
_LINEAR = (ew.ADD, ew.SUBTRACT, ew.NEGATIVE, ew.CAST, ew.WHERE, ew.SURROGATE)
_STEEP = (ew.SQRT, ew.CBRT, ew.POWER, ew.ARCSIN, ew.ARCCOS, ew.ARCCOSH, ew.HYPOT)
"""These may have no derivative on one side or on either."""


class _Kind(enum.Flag):
    KINKED = enum.auto()
    CURVED = enum.auto()  # it is not linear in the kink
    STEPPED = enum.auto()  # it takes the sign


@dataclass(frozen=True)
class _Formula:
    seam: Seam
    kind: _Kind
    length: int


def smooth_seams(program: Program) -> Program:
    rewriter = _Seams(program)
    return remove_dead_code(rewriter.run()) if rewriter.taken or rewriter.averaged else program


def _compared(s: Statement) -> tuple[Value, ...]:
    """The two values whose order decides a kink, a sign or a comparison of floats."""
    if not isinstance(s.op, ew.Elementwise) or s.operands[-1].dtype.kind != "f":
        return ()
    if s.op in (ew.ABSOLUTE, ew.SIGN, ew.COPYSIGN):
        return s.operands[-1], const(0, s.result.dtype)
    return s.operands if s.op in (ew.MAXIMUM, ew.MINIMUM, ew.LESS, ew.LESS_EQUAL) else ()


def _side_where_larger(x: Value, other: Value) -> int:
    return int(x.id > other.id)


def _tested(s: Statement) -> tuple[Seam, int] | None:
    """For a choice by a comparison: the seam, and the side that makes the same choice as the seam itself."""
    test = s.operands[0].made_by(ew.LESS, ew.LESS_EQUAL) if s.op in (ew.WHERE, ops.IF) else None
    if test is None:
        return None
    x, y = test.operands if test.op is ew.LESS else test.operands[::-1]
    return frozenset((x, y)), _side_where_larger(x, y)


class _Seams(Rewriter):
    edits = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        inside = differentiated(program)
        self.is_higher = any(s.op is ops.GRAD for s in inside)
        self.folds = {frozenset(_compared(s)) for s in inside if s.op is ew.ABSOLUTE}
        """An `abs` begins a formula even inside another, and so do the other kinks and signs on its seam."""
        self.formulas: dict[Value, _Formula] = {}
        for s in program.walk():
            if s in inside and isinstance(s.op, ew.Elementwise) and s.result.dtype.kind == "f":
                self._note(s)
        tested: defaultdict[Seam, set[int]] = defaultdict(set)
        for s in inside if self.formulas else ():
            if (test := _tested(s)) and any(formula.seam == test[0] for formula in self._curves_in(s)):
                tested[test[0]].add(test[1])
        self.taken = {seam: side for seam, (side, *others) in tested.items() if not others}
        """The seams that the program counts to one side."""
        self.averaged = {x.seam for x in self.formulas.values() if self._needs_mean(x) and x.seam not in self.taken}
        self.sides: dict[Value, list[Value]] = {}

    def _note(self, s: Statement) -> None:
        operands = s.operands[s.op is ew.SURROGATE :]
        seam = frozenset(_compared(s))
        before = [self.formulas[x] for x in operands if x in self.formulas and not (x in seam and seam in self.folds)]
        seams = {formula.seam for formula in before}
        if len(seam) == 2 and not before:
            kind = _Kind.STEPPED if s.op in (ew.SIGN, ew.COPYSIGN) else _Kind.KINKED
            self.formulas[s.result] = _Formula(seam, kind, 0)
        elif len(seams) == 1 and s.op not in _STEEP and (length := max(x.length for x in before)) < _LONGEST:
            scales = s.op is ew.MULTIPLY or (s.op is ew.DIVIDE and s.operands[1] not in self.formulas)
            kind = before[0].kind | before[-1].kind
            kind |= _Kind(0) if s.op in _LINEAR or (scales and len(before) == 1) else _Kind.CURVED
            kind |= _Kind.STEPPED if s.op is ew.COPYSIGN and seam in seams else _Kind(0)
            self.formulas[s.result] = _Formula(before[0].seam, kind, length + 1)

    def _needs_mean(self, formula: _Formula) -> bool:
        return _Kind.KINKED | _Kind.CURVED in formula.kind and (self.is_higher or _Kind.STEPPED in formula.kind)

    def _curves_in(self, choice: Statement) -> list[_Formula]:
        used = [*uses(choice), *(x for arm in choice.regions for s in arm.walk() for x in uses(s))]
        return [self.formulas[x] for x in used if x in self.formulas and _Kind.CURVED in self.formulas[x].kind]

    def statement(self, s: Statement) -> None:
        self.copy(s)
        formula = self.formulas.get(s.result) if isinstance(s.op, ew.Elementwise) else None
        if formula and formula.seam in self.averaged:
            self.sides[s.result] = [self._on_side(s, formula, side) for side in (0, 1)]
            if self._needs_mean(formula):
                self.values[s.result] = self._mean(self(s.result), self.sides[s.result], formula)
        elif formula and formula.seam in self.taken and s.op in (ew.ABSOLUTE, ew.MAXIMUM, ew.MINIMUM):
            one_sided = self._on_side(s, formula, self.taken[formula.seam])
            self.values[s.result] = self.b.emit(ew.SURROGATE, self(s.result), one_sided)

    def _on_side(self, s: Statement, formula: _Formula, side: int) -> Value:
        b = self.b
        operands = [
            self.sides[x][side] if x in self.sides and self.formulas[x].seam == formula.seam else self(x)
            for x in s.operands
        ]
        plain = b.emit(s.op, *operands, **s.attributes)
        if frozenset(compared := _compared(s)) != formula.seam:
            return plain
        is_larger = side == _side_where_larger(*compared)
        if s.op in (ew.MAXIMUM, ew.MINIMUM):
            limit = operands[is_larger != (s.op is ew.MAXIMUM)]
        else:
            size = const(1, plain.dtype) if s.op is ew.SIGN else operands[0]
            limit = size if is_larger else b.emit(ew.NEGATIVE, size)
        return b.where(b.emit(ew.EQUAL, *self.all(compared)), limit, plain)

    def _mean(self, y: Value, sides: list[Value], formula: _Formula) -> Value:
        b = self.b
        mean = b.add(*(b.multiply(side, const(0.5, y.dtype)) for side in sides))
        if _Kind.STEPPED in formula.kind:  # across a jump the sides say nothing of the seam
            mean = b.where(b.emit(ew.AND, *(b.emit(ew.EQUAL, side, y) for side in sides)), mean, y)
        return b.emit(ew.SURROGATE, y, mean)
