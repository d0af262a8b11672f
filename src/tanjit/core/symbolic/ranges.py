"""The symbolic form of each integer result, with whatever is known of its range."""

from __future__ import annotations

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Statement, Value
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, MAX_EXTENT, Affine, Atom


def unknown(value: Value, low: int = INT_MIN, high: int = INT_MAX) -> Affine:
    return Affine.of(Atom(value, None, max(low, INT_MIN), min(high, INT_MAX)))


def one_of(value: Value, cases: list[Affine]) -> Affine:
    form = unknown(value, min(case.low for case in cases), max(case.high for case in cases))
    form.newest.cases = cases
    return form


def exact(op: object, a: Affine, b: Affine) -> Affine | None:
    """The sum, difference or product, if it is affine and can't wrap around."""
    if op is ew.MULTIPLY:
        if a.terms and b.terms:
            return None
        form = a * b.constant if a.terms else b * a.constant
    else:
        form = a + b if op is ew.ADD else a - b
    return form if form.low >= INT_MIN and form.high <= INT_MAX else None


def product_range(a: Affine, b: Affine) -> tuple[int, int] | None:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return (min(corners), max(corners)) if min(corners) >= INT_MIN and max(corners) <= INT_MAX else None


def form_of(statement: Statement, result: Value) -> Affine:
    op, operands = statement.op, statement.operands
    if op is ops.DIM:
        extent: Affine = operands[0].extents[statement["axis"]]
        return extent
    if op is ops.LENGTH:
        return unknown(result, 0, MAX_EXTENT)
    if op is ew.CAST and (source := operands[0].dtype).kind in "biu" and source.itemsize < 8:
        return (
            unknown(result, 0, 1) if source.kind == "b" else unknown(result, np.iinfo(source).min, np.iinfo(source).max)
        )
    if op is ew.WHERE:
        return one_of(result, [operands[1].form, operands[2].form])
    if op is ew.NEGATIVE:
        return exact(ew.SUBTRACT, Affine(0), operands[0].form) or unknown(result)
    if op is ew.ABSOLUTE and operands[0].form.low > INT_MIN:
        form = one_of(result, [operands[0].form, -operands[0].form])
        form.newest.low = 0
        return form
    if isinstance(op, ew.Elementwise) and len(operands) == 2:
        return _binary(op, operands[0].form, operands[1].form, result)
    return unknown(result)


def _binary(op: ew.Elementwise, a: Affine, b: Affine, result: Value) -> Affine:
    if op in (ew.ADD, ew.SUBTRACT, ew.MULTIPLY) and (form := exact(op, a, b)):
        return form
    if op is ew.MULTIPLY and (bounds := product_range(a, b)):
        return unknown(result, *bounds)
    if op in (ew.MAXIMUM, ew.MINIMUM):
        pick, sign = (max, 1) if op is ew.MAXIMUM else (min, -1)
        form = unknown(result, pick(a.low, b.low), pick(a.high, b.high))
        form.newest.cases, form.newest.constraints = [a, b], [(form - a) * sign, (form - b) * sign]
    elif op is ew.FLOOR_DIVIDE and b.static and b.static > 0:
        form = unknown(result, a.low // b.static, a.high // b.static)
        form.newest.constraints = [a - form * b.static, form * b.static + (b.static - 1) - a]
    elif op is ew.FLOOR_DIVIDE and a.low > INT_MIN:
        size = max(-a.low, a.high)
        form = unknown(result, 0 if a.low >= 0 <= b.low else -size, size)
    elif op is ew.REMAINDER and b.low > 0:
        form = unknown(result, 0, b.high - 1)
        form.newest.constraints = [b - 1 - form]
    else:
        form = unknown(result)
    return form


def bounded(x: Value, sign: int, bound: Affine, depth: int = 4) -> list[Affine] | None:
    """Forms that, if non-negative, make `(x - bound) * sign` so in every element of `x`. None if we know of none."""
    if x.is_index:
        return [(x.form - bound) * sign]
    if not depth or not (s := x.made_by(ops.EXPAND, ops.IOTA, ew.REMAINDER, ew.MAXIMUM, ew.MINIMUM)):
        return None
    if s.op is ops.EXPAND:
        return bounded(s.operands[0], sign, bound, depth)
    if s.op in (ops.IOTA, ew.REMAINDER):
        if not (n := s.operands[-1]).is_index:
            return None
        return [-bound if sign > 0 else bound - n.form + 1, *([n.form - 1] if s.op is ew.REMAINDER else [])]
    first, second = (bounded(y, sign, bound, depth - 1) for y in sorted(s.operands, key=lambda y: y.rank))
    if (s.op is ew.MAXIMUM) == (sign > 0):
        return second if first is None else first
    return None if first is None or second is None else first + second


def implied(condition: Value, truth: bool) -> list[Affine]:
    """The forms that are non-negative if `condition` is `truth`."""
    statement = condition.statement
    if statement is None:
        return []
    op, operands = statement.op, statement.operands
    if op is ew.NOT:
        return implied(operands[0], not truth)
    if op is (ew.AND if truth else ew.OR):
        return implied(operands[0], truth) + implied(operands[1], truth)
    if isinstance(op, ew.Elementwise) and len(operands) == 2 and operands[0].is_index:
        return [form for form in meaning(op, operands[0].form, operands[1].form, truth) or () if form.terms]
    return []


def meaning(op: object, a: Affine, b: Affine, truth: bool) -> list[Affine] | None:
    """Forms that are all non-negative exactly when the comparison is `truth`, if there are such."""
    if op is ew.LESS:
        return [b - a - 1 if truth else a - b]
    if op is ew.LESS_EQUAL:
        return [b - a if truth else a - b - 1]
    if op is (ew.EQUAL if truth else ew.NOT_EQUAL):
        return [a - b, b - a]
    return [a, b - a - 1] if op is ew.WITHIN and truth else None
