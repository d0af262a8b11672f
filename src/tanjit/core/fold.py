"""Simplifications that the builder applies to each statement as it is emitted. None changes a result's bits.

A rule returns the value that stands for the statement, `DROP` if it does nothing more, or None to keep it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import FALSE, TRUE, ZERO, Const, Op, Value, const, is_const
from tanjit.core.ops import Axes, Window
from tanjit.core.symbolic import ranges
from tanjit.core.types import BOOL, INT, Layout, Scalar, c_order

if TYPE_CHECKING:
    from tanjit.core.builder import Builder

DROP = Value(Scalar(BOOL), None)
Rule = Callable[..., Value | None]
_RULES: dict[Op, Rule] = {}


def fold(b: Builder, op: Op, operands: tuple[Value, ...], attributes: dict[str, Any]) -> Value | None:
    rule = _RULES.get(op)
    if type(op) is not ew.Elementwise:
        return rule(b, *operands, **attributes) if rule else None
    like, is_constant = None, True
    for x in operands:
        if type(x) is not Const:
            like, is_constant = like or (x if x.extents else None), False
    if is_constant:
        ((result, _),) = op.infer(*operands, **attributes)
        with np.errstate(all="ignore"):
            return const(op.evaluate(*(x.value for x in operands), **attributes), result.dtype)  # type: ignore[attr-defined, union-attr]
    if like and (scalars := tuple([_unexpanded(x) if x.is_tensor else x for x in operands])) != operands:
        return b.spread(b.emit(op, *scalars, **attributes), like)
    folded = rule(b, *operands, **attributes) if rule else None
    return b.spread(folded, like) if folded is not None and like else folded


def _rule(*targets: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(targets, rule))
        return rule

    return register


def _unexpanded(x: Value) -> Value:
    expand = x.made_by(ops.EXPAND)
    return expand.operands[0] if expand and not expand.operands[0].rank else x


def _plain(b: Builder, op: Op, x: Value, y: Value) -> Value | None:
    """An integer result that is a constant or a value we already have."""
    form = ranges.exact(op, x.form, y.form) if x.is_index and y.is_index else None
    if form is not None and (not form.terms or (not form.constant and list(form.terms.values()) == [1])):
        return b.integer(form)
    return None


@_rule(ew.ADD)
def _add(b: Builder, x: Value, y: Value) -> Value | None:
    if x.dtype.kind in "iu" and (is_const(x, 0) or is_const(y, 0)):
        return y if is_const(x, 0) else x
    if negated := y.made_by(ew.NEGATIVE):
        return b.subtract(x, negated.operands[0])
    return _plain(b, ew.ADD, x, y)


@_rule(ew.SUBTRACT)
def _subtract(b: Builder, x: Value, y: Value) -> Value | None:
    return x if x.dtype.kind in "iu" and is_const(y, 0) else _plain(b, ew.SUBTRACT, x, y)


@_rule(ew.MULTIPLY)
def _multiply(b: Builder, x: Value, y: Value) -> Value | None:
    for factor, other in ((x, y), (y, x)):
        if x.dtype.kind != "c" and is_const(factor, 1):
            return other
        if x.dtype.kind in "iu" and is_const(factor, 0):
            return factor
    return None


def _involution(op: Op, b: Builder, x: Value) -> Value | None:
    return inner.operands[0] if (inner := x.made_by(op)) else None


_RULES |= {op: partial(_involution, op) for op in (ew.NEGATIVE, ew.NOT, ew.CONJUGATE)}


@_rule(ew.DIVIDE)
def _divide(b: Builder, x: Value, y: Value) -> Value | None:
    if isinstance(y, Const) and y.dtype.kind == "f":
        fraction, exponent = math.frexp(y.value)
        if abs(fraction) == 0.5 and abs(exponent) < 14:  # a power of two, whose reciprocal is exact
            return b.multiply(x, const(1 / y.value, y.dtype))
    return None


@_rule(ew.FLOOR_DIVIDE)
def _floor_divide(b: Builder, x: Value, y: Value) -> Value | None:
    return x if x.dtype.kind in "iu" and is_const(y, 1) else None


@_rule(ew.CHAIN)
def _chain(b: Builder, x: Value, y: Value) -> Value | None:
    for factor, other in ((x, y), (y, x)):
        if isinstance(factor, Const) and np.isfinite(factor.value):
            if factor.value in (0, 1, -1):
                return factor if factor.value == 0 else other if factor.value == 1 else b.emit(ew.NEGATIVE, other)
            return b.multiply(other, factor)
        if (cast := factor.made_by(ew.CAST)) and cast.operands[0].dtype == BOOL:
            return b.where(cast.operands[0], other, const(0, other.dtype))
    return None


@_rule(ew.WHERE)
def _where(b: Builder, condition: Value, x: Value, y: Value) -> Value | None:
    if isinstance(condition, Const) or x is y:
        return y if condition is FALSE else x
    return condition if (x, y) == (TRUE, FALSE) else None


@_rule(ew.CAST)
def _cast(b: Builder, x: Value, dtype: Any) -> Value | None:
    return x if x.dtype == dtype else None


def _logical(absorbing: Value, b: Builder, x: Value, y: Value) -> Value | None:
    if x.dtype == BOOL and (isinstance(x, Const) or isinstance(y, Const)):
        return absorbing if absorbing in (x, y) else y if isinstance(x, Const) else x
    return None


def _comparison(op: Op, b: Builder, x: Value, y: Value) -> Value | None:
    if x.is_tensor and x.dtype == INT and y.is_index:
        return _index_test(op, b, x, y)
    if not (x.is_index and y.is_index):
        return None
    for truth in (True, False):
        if (goals := ranges.meaning(op, x.form, y.form, truth)) is not None:
            if b.proves(*goals):
                return const(truth, BOOL)
            if len(goals) > 1 and any(b.proves(-goal - 1) for goal in goals):
                return const(not truth, BOOL)
    return None


def _index_test(op: Op, b: Builder, x: Value, y: Value) -> Value | None:
    """The two tests of an array of indices, which one that was wrapped or clipped doesn't need."""
    if op is ew.WITHIN:
        lower, upper = ranges.bounded(x, 1, ZERO.form), ranges.bounded(x, -1, y.form - 1)
        return TRUE if lower is not None and upper is not None and b.proves(*lower, *upper, speculate=True) else None
    lower = ranges.bounded(x, 1, ZERO.form) if op is ew.LESS and is_const(y, 0) else None
    return FALSE if lower is not None and b.proves(*lower, speculate=True) else None


def _extremum(sign: int, b: Builder, x: Value, y: Value) -> Value | None:
    if x.is_index and y.is_index:
        return next((p for p, q in ((x, y), (y, x)) if b.proves((p.form - q.form) * sign)), None)
    return None


def _overflow(op: Op, b: Builder, x: Value, y: Value) -> Value | None:
    safe = ranges.product_range(x.form, y.form) if op is ew.MULTIPLY else ranges.exact(op, x.form, y.form)
    return FALSE if safe else None


_RULES |= {ew.AND: partial(_logical, FALSE), ew.OR: partial(_logical, TRUE)}
_RULES |= {ew.MAXIMUM: partial(_extremum, 1), ew.MINIMUM: partial(_extremum, -1)}
_RULES |= {op: partial(_comparison, op) for op in (ew.LESS, ew.LESS_EQUAL, ew.EQUAL, ew.NOT_EQUAL, ew.WITHIN)}
_RULES |= {test: partial(_overflow, op) for test, op in ew.OVERFLOW_TESTS.items()}


@_rule(ops.DIM)
def _dim(b: Builder, x: Value, axis: int) -> Value | None:
    form = x.extents[axis]
    own = not form.constant and [(b.source(atom), k) for atom, k in form.terms.items()] == [((x, axis), 1)]
    return None if own else b.integer(form)


@_rule(ops.EXPAND)
def _expand(b: Builder, x: Value, *extents: Value, axes: Axes) -> Value | None:
    if axes == tuple(range(len(extents))):
        return x
    if inner := x.made_by(ops.EXPAND):
        composed = tuple(None if axis is None else axes[axis] for axis in inner["axes"])
        return b.emit(ops.EXPAND, inner.operands[0], *extents, axes=composed)
    if not extents:
        return b.reduce(x, "add" if x.dtype != BOOL else "maximum", tuple(range(x.rank)))
    return None


@_rule(ops.REDUCE)
def _reduce(b: Builder, x: Value, by: str, axes: tuple[int, ...]) -> Value | None:
    if (
        len(axes) == x.rank
        and x.dtype.kind in "biu"
        and is_const(_unexpanded(x), ew.identity_of(ew.TABLE[by], x.dtype))
    ):
        return _unexpanded(x)
    return None if axes else x


@_rule(ops.VIEW)
def _view(b: Builder, *operands: Value, axes: Axes) -> Value | None:
    outer = Window.decode(*operands, axes=axes)
    if axes == tuple(range(len(outer.extents))) and all(map(outer.is_whole, range(len(axes)))):
        return outer.base
    if not outer.extents and outer.base.rank == 0:
        return outer.base
    view = outer.base.made_by(ops.VIEW)
    if view is None:
        return None
    inner = Window.of(view)
    composed = tuple(None if axis is None else axes[axis] for axis in inner.axes)
    steps = tuple(
        ZERO if axis is None or axes[axis] is None else b.multiply(step, outer.steps[axis])
        for axis, step in zip(inner.axes, inner.steps)
    )
    return b.view(Window(inner.base, composed, _through(b, inner, outer.starts), steps, outer.extents))


@_rule(ops.RESHAPE)
def _reshape(b: Builder, x: Value, *extents: Value) -> Value | None:
    same = x.extents == tuple(n.form for n in extents)
    return x if same and x.ref.layout == Layout.packed(c_order(x.rank)) else None


def _through(b: Builder, window: Window, indices: tuple[Value, ...]) -> tuple[Value, ...]:
    return tuple(
        start if axis is None else b.add(start, b.multiply(step, indices[axis]))
        for axis, start, step in zip(window.axes, window.starts, window.steps)
    )


def _in_base(b: Builder, ref: Value, indices: tuple[Value, ...]) -> tuple[Value, ...] | None:
    """An element of a view, as the view's base followed by the indices into that."""
    view = ref.statement
    if view is None or view.op is not ops.VIEW or len(indices) != ref.rank or any(index.rank for index in indices):
        return None
    window = Window.of(view)
    return (window.base, *_through(b, window, indices))


@_rule(ops.READ)
def _read(b: Builder, ref: Value, *indices: Value) -> Value | None:
    if ref.made_by(ops.UNDEFINED) and len(indices) == ref.rank and not any(index.rank for index in indices):
        return const(0, ref.dtype)
    if not indices and (part := ref.made_by(ops.PART)):  # so that it fuses with what takes the whole numbers
        return b.emit(ew.IMAG_PART if part["imaginary"] else ew.REAL_PART, b.read(part.operands[0]))
    place = _in_base(b, ref, indices)
    return b.emit(ops.READ, *place) if place else None


@_rule(ops.READ_IF)
def _read_if(b: Builder, ref: Value, condition: Value, *indices: Value) -> Value | None:
    if condition is TRUE:
        return b.read(ref, *indices)
    place = _in_base(b, ref, indices)
    return b.emit(ops.READ_IF, place[0], condition, *place[1:]) if place else None


def _store(op: Op, b: Builder, ref: Value, x: Value, *indices: Value, **attributes: Any) -> Value | None:
    place = _in_base(b, ref, indices)
    if place or (x.is_tensor and _unexpanded(x) is not x):
        base, *inner = place or (ref, *indices)
        b.perform(op, base, _unexpanded(x), *inner, **attributes)
        return DROP
    loaded = b.region.loaded.get((ops.READ, (ref, *indices))) if op is ops.WRITE else None
    old = loaded[0] if loaded else None
    if old is x:
        return DROP
    if old and (update := x.made_by(ew.ADD, ew.SUBTRACT)) and update.operands[0] is old:
        change = update.operands[1]
        b.accumulate(ref, change if update.op is ew.ADD else b.emit(ew.NEGATIVE, change), *indices)
        return DROP
    return None


_RULES |= {op: partial(_store, op) for op in ops.STORES}


@_rule(ops.CHECK)
def _check(b: Builder, condition: Value, *details: Value, fault: Any) -> Value | None:
    return DROP if condition is TRUE else None
