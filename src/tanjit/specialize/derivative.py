"""Call a gradient inside compiled code. The function is compiled into a `grad` region, on copies of its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit.core.nodes import Region, Value
from tanjit.core.types import FLOAT, Layout, Ref, Scalar, is_inexact
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number, Throw, dtype_of, is_number, is_weak, rank_of, scalar, type_name
from tanjit.specialize import kinds
from tanjit.specialize.columns import as_columns, as_list
from tanjit.specialize.machine import DeadEnd, Machine
from tanjit.specialize.objects import Fields, Gradient, Growing, Listed, Obj, Union, compose, decompose, now


def rebuilt(m: Machine, x: Any, leaf: Callable[[Any], Any], copies: dict[Obj, Obj]) -> Any:
    """A deep copy of the data in `x`, with `leaf` applied to the rest."""
    if isinstance(x, Obj):
        if x not in copies:
            copies[x] = m.store.new(x.stands_for, None)
            m.store.contents[copies[x]] = rebuilt(m, m.store[x], leaf, copies)
        return copies[x]
    split = decompose(x) if isinstance(x, tuple | Listed | Fields) else None
    if isinstance(x, Union):
        raise CompileError("a value whose type varies is passed to a derivative", "Give it one type.")
    if isinstance(x, Growing) and not all(isinstance(field, Scalar) for field in x.items.fields):
        raise CompileError("a list of arrays whose length varies is passed to a derivative", "Stack it into one array.")
    return compose(split[0], tuple(rebuilt(m, part, leaf, copies) for part in split[1])) if split else leaf(x)


def _is_differentiable(x: Any) -> bool:
    if isinstance(x, Growing):
        if len({is_inexact(field) for field in x.items.fields}) > 1:
            raise CompileError("a long list that mixes floats and ints is differentiated", "Pass the floats apart.")
        return is_inexact(x.items.type)
    return (is_number(x) or isinstance(x, Array)) and dtype_of(x).kind in "fc"


def _positions(gradient: Gradient, args: tuple[Any, ...]) -> list[int]:
    wanted = gradient.argnums if isinstance(gradient.argnums, tuple) else (gradient.argnums,)
    for k in wanted:
        if not -len(args) <= k < len(args):
            raise Throw(TypeError(f"argnums has {k}, but the function is called with {len(args)} positional arguments"))
        x = args[k]
        if not isinstance(x, tuple | Obj | Union) and not _is_differentiable(x):
            what = f"an array of {dtype_of(x)}" if isinstance(x, Array) else f"of type {type_name(x)}"
            raise Throw(TypeError(f"grad needs a float or an array of floats, and argument {k} is {what}"))
    return [k % len(args) for k in wanted]


def _objective(m: Machine, x: Any) -> Number:
    if (is_number(x) or isinstance(x, Array)) and not rank_of(x) and dtype_of(x).kind != "c":
        value = m.b.read(x.ref) if isinstance(x, Array) else scalar(m.b, x)
        return Number(value if value.dtype.kind == "f" else m.b.cast(value, FLOAT), is_weak(x))
    what = (
        f"an array of rank {rank_of(x)}" if rank_of(x) else "complex" if _is_differentiable(x) else f"a {type_name(x)}"
    )
    raise Throw(TypeError(f"grad needs a function whose result is one real number, and it is {what}"))


def call_gradient(m: Machine, gradient: Gradient, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    b, outer, position = m.b, m.b.region, m.b.position
    positions, body = _positions(gradient, args), Region(outer)
    before, since = dict(m.store.contents), now()
    operands: list[Value] = []

    columns: dict[Value, list[Value]] = {}

    def private(x: Any) -> Any:
        if isinstance(x, Growing):
            own = [private(Array(column)).ref for column in as_columns(b, x)]
            with b.inside(body):
                copy = as_list(b, own, x.element)
            columns[copy.items] = own
            return copy
        if isinstance(x, Array):
            operands.append(x.ref)
            packed = Ref(x.ref.dtype, x.ref.ref.shape, Layout.packed(x.ref.ref.order))
            return Array(b.parameter(body, packed, x.ref.extents), x.writable)
        operands.append(scalar(b, x))
        return Number(b.parameter(body, operands[-1].type), is_weak(x))

    def constant(x: Any) -> Any:
        """Arrays that are not differentiated are private too, so that the caller sees no write."""
        held = x.ref if isinstance(x, Array) else x.items if isinstance(x, Growing) else None
        return private(x) if held and held.region is not body else x

    inner = list(args)
    for k in dict.fromkeys(positions):
        inner[k] = rebuilt(m, args[k], lambda x: private(x) if _is_differentiable(x) else x, {})
    count, templates = len(operands), list(inner)
    m.known.differentiated.update(x for x in body.parameters if not x.is_memory)
    inner, named = rebuilt(m, (tuple(inner), Fields.of(keywords)), constant, {})

    def run() -> dict[int, Any]:
        m.derivatives += 1
        try:
            result = m.call(gradient.function, *inner, **named.as_dict())
        finally:
            m.derivatives -= 1
        if gradient.has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise Throw(TypeError("with has_aux=True the function must return a pair: the result, and anything else"))
        value, aux = result if gradient.has_aux else (result, None)
        return {0: m.split(value, lambda option: _objective(m, option)), 1: aux}

    untouched = dict(m.store.contents)
    with b.inside(body):
        end = m.attempt(run, conditional=False)
        slots = m.store.leaving(end or {0: 0.0, 1: None}, since)
        value, aux = slots.pop(0), slots.pop(1)
        if m.store.differs(slots, before, b):
            cause = "a differentiated function changes a list, a dict or an object that it captures"
            raise CompileError(cause, "Return the new values with has_aux=True.", position)
        aux_kind = kinds.kind_of(aux, b, outer)
        body.yields = (scalar(b, value), *kinds.flatten(b, aux_kind, aux))
    b.position, m.store.contents = position, untouched
    results = iter(b.close_grad(operands, body, count))
    if end is None:
        raise DeadEnd
    value, aux = Number(next(results), is_weak(value)), m.store.attach(kinds.rebuild(aux_kind, results))
    slopes = dict(zip(body.parameters, results))

    def slope(x: Any) -> Any:
        if isinstance(x, Growing) and x.items in columns:
            return as_list(b, [slopes[column] for column in columns[x.items]], x.element)
        if isinstance(x, Growing):
            raise CompileError(
                "a long list of ints is part of what is differentiated", "Pass it as an argument of its own."
            )
        if not _is_differentiable(x):
            return None
        return Array(slopes[x.ref]) if isinstance(x, Array) else Number(slopes[x.value], x.weak)

    gradients = tuple(rebuilt(m, templates[k], slope, {}) for k in positions)
    answer = gradients if isinstance(gradient.argnums, tuple) else gradients[0]
    if gradient.with_value:
        return ((value, aux) if gradient.has_aux else value), answer
    return (answer, aux) if gradient.has_aux else answer
