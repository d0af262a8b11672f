"""Compile typed IR again: map each `core.<name>` onto Core, behind checks that are derived anew.

    %5 = core.read(%2, %4)      =>      check within(%4, dim %2), IndexError
                                        %5 = read %2, %4

Nothing that the IR says is trusted, so no edit makes unsafe code. A check that can be proved costs nothing.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, TRUE, ZERO, Const, CoreError, Op, Value, const
from tanjit.core.ops import Window
from tanjit.core.routines import Python, Routine
from tanjit.core.symbolic.affine import MAX_EXTENT
from tanjit.core.typed_ir import primitives
from tanjit.core.typed_ir.primitives import MISFIT
from tanjit.core.types import FLOAT, INT, DType, List, Ref, Type, c_order
from tanjit.errors import CompileError
from tanjit.ir.nodes import IRError
from tanjit.lib import arrays
from tanjit.lib.conversions import scalar
from tanjit.lib.numpy import creation, indexing
from tanjit.lib.numpy.manipulation import repeating
from tanjit.lib.registry import declare
from tanjit.lib.values import Array, Num, Opaque, Throw, is_number, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.number_kinds import NumberKind
from tanjit.specialize.values.objects import Growing, Term, Union

Rule = Callable[..., Sequence[Value] | Value | None]
R = TypeVar("R", bound=Rule)
_RULES: dict[Op, Rule] = {}


class _Outside:
    """What `ops.Outside` is to `evalir`."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype


_outside = functools.cache(_Outside)


def _kind(type: Type) -> joins.Kind:
    if isinstance(type, List):
        return joins.GrowingKind(joins.Compound((tuple, len(type.fields)), tuple(map(_kind, type.fields))))
    if isinstance(type, Ref):
        return joins.ArrayKind(type, True, (None,) * len(type.shape))
    return NumberKind(type.dtype, weak=False)


def _held(b: Builder, x: Value) -> Term:
    return Array(b.new(x)) if x.is_tensor else joins.rebuild(_kind(x.type), iter([x]))


def _value(b: Builder, x: Term) -> Value:
    if isinstance(x, _Outside):
        raise Throw(IndexError(ops.OUTSIDE))
    if isinstance(x, Array | Growing):
        return x.ref if isinstance(x, Array) else x.items
    if not is_number(x):
        raise CoreError(f"an operation of Core can't take a `{type_name(x)}`")
    return scalar(b, x)


def _checked(
    b: Builder, op: Op, given: Sequence[Term], keywords: dict[str, Term]
) -> tuple[list[Value], dict[str, Any]]:
    values, attributes = [_value(b, x) for x in given], primitives.attributes_of(keywords)
    primitives.typecheck(op, tuple(x.type for x in values), attributes)
    for m, n in primitives.agreeing(op, values, [b.shape(x) for x in values], attributes, ONE):
        _require(b, _equal(b, m, n), ValueError, MISFIT)
    roles = primitives.roles(op, len(values))
    return [b.read(x) if role == "d" and x.is_memory else x for role, x in zip(roles, values)], attributes


def _compile(op: Op, m: Machine, /, *given: Term, **keywords: Term) -> Term:
    b = m.b
    if op is ops.READ_IF and len(given) > 1 and isinstance(given[0], _Outside):
        _require(b, b.emit(ew.NOT, truth(m, given[1])), IndexError, ops.OUTSIDE)
        return cast(Num, given[0].dtype.type(0))
    if op in (ops.PUSH, ops.SET):
        given = tuple(_listable(b, x) for x in given)
    operands, attributes = _checked(b, op, given, keywords)
    if op in (ops.WRITE, ops.ACCUMULATE, ops.GEMM):
        arrays.writable(cast(Array, given[0]))
    if op is ops.CHECK and operands[0] is FALSE:
        m.fail(attributes["fault"], *operands[1:])
    made = _RULES[op](b, *operands, **attributes) if op in _RULES else b.perform(op, *operands, **attributes)
    held = tuple(_held(b, x) for x in ([made] if isinstance(made, Value) else made or ()))
    return held[0] if len(held) == 1 else held if op in (ops.GET, ops.POP, *ops.EXTERNS) else None


def _rule(*targets: Op) -> Callable[[R], R]:
    def register(rule: R) -> R:
        _RULES.update(dict.fromkeys(targets, rule))
        return rule

    return register


def _require(b: Builder, condition: Value, error: type[Exception], message: str) -> None:
    if condition is FALSE:
        raise Throw(error(message))
    b.check(condition, error, message)


def _equal(b: Builder, m: Value, n: Value) -> Value:
    return TRUE if b.equal(m.form, n.form, speculate=True) else b.emit(ew.EQUAL, m, n)


def _at_most(b: Builder, m: Value, n: Value) -> Value:
    return TRUE if b.proves(n.form - m.form, speculate=True) else b.emit(ew.LESS_EQUAL, m, n)


def _within(b: Builder, i: Value, n: Value) -> Value:
    if i.rank:
        return b.reduce(b.emit(ew.WITHIN, i, n), "minimum", range(i.rank))
    return TRUE if b.proves(i.form, n.form - 1 - i.form, speculate=True) else b.emit(ew.WITHIN, i, n)


def _all(b: Builder, conditions: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(b.emit, ew.AND), conditions, TRUE)


def _any(b: Builder, conditions: Sequence[Value]) -> Value:
    return functools.reduce(functools.partial(b.emit, ew.OR), conditions, FALSE)


def _product(b: Builder, extents: Sequence[Value]) -> Value:
    """As a float, which can't wrap around, and is exact for any size that fits in memory."""
    return functools.reduce(b.multiply, [b.cast(n, FLOAT) for n in (ONE, *extents)])


def _possible(b: Builder, extents: Sequence[Value]) -> Value:
    """Whether an array of this shape could exist."""
    each = [x for n in extents for x in (_at_most(b, ZERO, n), _at_most(b, n, const(MAX_EXTENT)))]
    if len(extents) > 1 and math.prod(n.form.high for n in extents) > MAX_EXTENT:
        each.append(b.emit(ew.LESS_EQUAL, _product(b, extents), const(MAX_EXTENT, FLOAT)))
    return _all(b, each)


def _require_possible(b: Builder, extents: Sequence[Value]) -> None:
    _require(b, _possible(b, extents), ValueError, "an array can't have this shape")


# Views. One that is out of range is `Outside`, which is an error only when it is used.


def _view(b: Builder, *operands: Value, axes: ops.Axes) -> tuple[Value, Callable[[], Value]]:
    asked = Window.decode(*operands, axes=axes)
    extents = tuple(indexing.at_least_zero(b, n) for n in asked.extents)
    window = Window(asked.base, axes, asked.starts, asked.steps, extents)
    inside = []
    for n, axis, start, step in zip(b.shape(window.base), axes, window.starts, window.steps):
        inside.append(_within(b, start, n))
        if axis is not None:
            last = b.subtract(extents[axis], ONE)
            span = b.multiply(step, last)
            wraps = _any(b, [b.emit(ew.MULTIPLY_OVERFLOWS, step, last), b.emit(ew.ADD_OVERFLOWS, start, span)])
            inside += [b.emit(ew.NOT, wraps), _within(b, b.add(start, span), n)]
    empty = [b.emit(ew.EQUAL, n, ZERO) for n in extents]
    return _all(b, [_possible(b, extents), _any(b, [_all(b, inside), *empty])]), lambda: b.view(window)


def _reshapable(b: Builder, ref: Value, *extents: Value) -> Value:
    same_size = b.emit(ew.EQUAL, _product(b, extents), _product(b, b.shape(ref)))
    plausible = _all(b, [_possible(b, extents), same_size])
    return b.branch(plausible, lambda: [b.emit(ops.RESHAPABLE, ref, *extents)], lambda: [FALSE])[0]


def _compile_view(op: Op, m: Machine, /, *given: Term, **keywords: Term) -> Term:
    b = m.b
    if given and isinstance(given[0], _Outside):
        return Opaque(given[0])
    operands, attributes = _checked(b, op, given, keywords)
    if op is ops.VIEW:
        valid, make = _view(b, *operands, **attributes)
    else:
        valid = _reshapable(b, *operands) if op is ops.RESHAPE else TRUE
        make = functools.partial(b.emit, op, *operands, **attributes)
    outside = Opaque(_outside(operands[0].dtype))
    if valid is FALSE:
        return outside
    view = Array(make(), cast(Array, given[0]).writable)
    return view if valid is TRUE else Union(b.cast(valid, INT), (outside, view))


_RULES[ops.RESHAPABLE] = _reshapable


# Tensors and memory


@_rule(ops.IOTA)
def _iota(b: Builder, n: Value) -> Value:
    n = indexing.at_least_zero(b, n)
    _require_possible(b, [n])
    return b.emit(ops.IOTA, n)


@_rule(ops.EXPAND)
def _expand(b: Builder, x: Value, *extents: Value, axes: ops.Axes) -> Value:
    _require_possible(b, extents)
    return b.emit(ops.EXPAND, x, *extents, axes=axes)


@_rule(ops.ALLOC)
def _alloc(b: Builder, *extents: Value, dtype: DType, order: tuple[int, ...], zeroed: bool = True) -> Value:
    _require_possible(b, extents)
    ref = creation.allocate(b, extents, dtype, order).ref
    b.write(ref, const(0, dtype))
    return ref


@_rule(ops.SHIFT)
def _shift(b: Builder, x: Value, *rest: Value) -> Value:
    offsets, extents, order = rest[: x.rank], rest[x.rank :], c_order(x.rank)
    ref = _alloc(b, *extents, dtype=x.dtype, order=order)
    for offset, n, extent in zip(offsets, b.shape(x), extents):
        fits = _all(b, [_at_most(b, ZERO, offset), _at_most(b, offset, b.subtract(extent, n))])
        _require(b, fits, IndexError, ops.OUTSIDE)
    b.write(b.view(Window(ref, order, offsets, (ONE,) * x.rank, b.shape(x))), x)
    return ref


@_rule(ops.ROTATE)
def _rotate(b: Builder, x: Value, *, axis: int, places: int) -> Value:
    return repeating.roll(b, Array(b.new(x)), places, axis).ref


@_rule(ops.UNDEFINED)
def _undefined(b: Builder, *, type: Type) -> Value:
    if isinstance(type, List):
        return b.emit(ops.LIST, type=type)
    return _alloc(b, *(const(n or 0) for n in type.shape), dtype=type.dtype, order=c_order(len(type.shape)))


def _require_inside(b: Builder, ref: Value, indices: Sequence[Value]) -> None:
    for i, n in zip(indices, b.shape(ref)):
        _require(b, _within(b, i, n), IndexError, "an index is outside its array")


def _spread(b: Builder, indices: Sequence[Value]) -> list[Value]:
    like = next((i for i in indices if i.rank), None)
    return [b.spread(i, like) if like else i for i in indices]


@_rule(ops.READ)
def _read(b: Builder, ref: Value, *indices: Value) -> Value:
    _require_inside(b, ref, indices)
    return b.read(ref, *_spread(b, indices))


@_rule(ops.READ_IF)
def _read_if(b: Builder, ref: Value, condition: Value, *indices: Value) -> Sequence[Value]:
    return b.branch(condition, lambda: [_read(b, ref, *indices)], lambda: [const(0, ref.dtype)])


def _one_by_one(b: Builder, ref: Value, x: Value, indices: Sequence[Value], combine: Op | None) -> None:
    """Store in C order, which gives elements that repeat a meaning, and a derivative."""
    x, *places = (b.new(part) if part.rank else part for part in (x, *indices))
    extents = next((b.shape(i) for i in places if i.rank), ()) if indices else b.shape(ref)

    def store(at: tuple[Value, ...]) -> None:
        item, *place = (b.read(part, *at) if part.is_memory else part for part in (x, *places))
        place = place or list(at)
        b.write(ref, b.emit(combine, b.read(ref, *place), item) if combine else item, *place)

    indexing.for_each(b, extents, store)


def _may_repeat(ref: Value) -> bool:
    view = ref.made_by(ops.VIEW)
    if ref.ref.layout.dense or view is None:
        return not ref.ref.layout.dense and ref.rank > 0
    window = Window.of(view)
    moving = {axis for axis, step in zip(window.axes, window.steps) if step.form.static}
    return _may_repeat(window.base) or any(k not in moving and n is not ONE for k, n in enumerate(window.extents))


@_rule(ops.WRITE)
def _write(b: Builder, ref: Value, x: Value, *indices: Value) -> None:
    _require_inside(b, ref, indices)
    if not indices and not isinstance(x, Const) and _may_repeat(ref):
        _one_by_one(b, ref, x, indices, None)
    else:
        b.write(ref, x, *indices)


@_rule(ops.ACCUMULATE)
def _accumulate(b: Builder, ref: Value, x: Value, *indices: Value, by: str, adjoint: bool = False) -> None:
    _require_inside(b, ref, indices)
    if by != "add":  # reverse mode takes an `accumulate` to be linear
        _one_by_one(b, ref, x, indices, ew.TABLE[by])
    else:
        b.accumulate(ref, x, *_spread(b, indices))


@_rule(ops.GEMM)
def _gemm(b: Builder, out: Value, left: Value, right: Value) -> None:
    _write(b, out, b.emit(ops.MATMUL, left, right, chained=False))


# Lists


def _listable(b: Builder, x: Term) -> Term:
    """What comes out of a list may be written to, so a read-only array goes in as a copy."""
    if isinstance(x, Array) and x.writable is None:
        raise CompileError("an array that is read-only on some paths is put in a list", "Copy it first.")
    return Array(b.new(b.read(x.ref))) if isinstance(x, Array) and not x.writable else x


def _record(b: Builder, items: Value, record: Sequence[Value]) -> list[Value]:
    fitted = list(record)
    for k, (x, field) in enumerate(zip(record, items.fields)):
        if isinstance(field, Ref):
            extents = [n if fixed is None else const(fixed) for n, fixed in zip(b.shape(x), field.shape)]
            _require(b, _all(b, [_equal(b, m, n) for m, n in zip(b.shape(x), extents)]), ValueError, MISFIT)
            fitted[k] = b.rearranged(x, c_order(x.rank), extents)
    return fitted


def _require_item(b: Builder, items: Value, i: Value) -> None:
    _require(b, _within(b, i, b.emit(ops.LENGTH, items)), IndexError, "list index out of range")


@_rule(ops.PUSH)
def _push(b: Builder, items: Value, *record: Value) -> None:
    b.perform(ops.PUSH, items, *_record(b, items, record))


@_rule(ops.POP)
def _pop(b: Builder, items: Value) -> Sequence[Value]:
    _require_item(b, items, ZERO)
    return b.perform(ops.POP, items)


@_rule(ops.GET)
def _get(b: Builder, items: Value, i: Value) -> Sequence[Value]:
    _require_item(b, items, i)
    return b.perform(ops.GET, items, i)


@_rule(ops.SET)
def _set(b: Builder, items: Value, i: Value, *record: Value) -> None:
    _require_item(b, items, i)
    b.perform(ops.SET, items, i, *_record(b, items, record))


def _extern(op: Op, b: Builder, *operands: Value, routine: Routine) -> Sequence[Value]:
    """Native code and derivative rules trust the operands' shapes. So Python runs the routine, and it has no rule."""
    for gives in routine.gives:
        _require_possible(b, [operands[k] for k in gives.extents or () if k is not None])
    if not all(k < len(operands) for k in routine.varies_with or ()):
        raise CoreError(f"{routine} has too few operands")
    checked = Python(name=routine.name, gives=routine.gives, varies_with=routine.varies_with, function=routine.run)
    return b.perform(op, *operands, routine=checked)


_RULES |= {op: functools.partial(_extern, op) for op in ops.EXTERNS}

for _op, _primitive in primitives.PRIMITIVES.items():
    declare(_primitive, handler=functools.partial(_compile_view if _op in ops.VIEWS else _compile, _op))


@handles(primitives.ASSUME)
def _assume(m: Machine, condition: Term, /) -> None:
    _require(m.b, truth(m, condition), IRError, primitives.NOT_ASSUMED)


@handles(primitives.SCHEDULE)
def _schedule(m: Machine, /, **marks: Term) -> None:
    return None
