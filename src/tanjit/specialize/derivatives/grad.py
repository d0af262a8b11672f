"""Take a derivative inside compiled code. The function is compiled into a `grad` region, on copies of its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

from tanjit.core.nodes import Region, Value
from tanjit.core.types import FLOAT, is_inexact
from tanjit.errors import CompileError
from tanjit.lib import values
from tanjit.lib.conversions import constant, scalar, value_of
from tanjit.lib.values import Array, Data, Mixed, Number, Throw, dtype_of, is_data, is_weak, mixed, rank_of, type_name
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.derivatives.overlaps import lists_among, require_apart
from tanjit.specialize.fallback import dependences, rehearsal
from tanjit.specialize.interpreter.machine import DeadEnd, Machine
from tanjit.specialize.values import joins, pytrees
from tanjit.specialize.values.columns import as_columns, as_list
from tanjit.specialize.values.held import is_opaque, is_opaque_constant
from tanjit.specialize.values.objects import Fields, Gradient, Growing, Obj, Term, Union, now
from tanjit.specialize.values.pytrees import rebuilt
from tanjit.specialize.values.rebinding import rebound

T = TypeVar("T", bound=Term)
_Arguments = tuple[tuple[Term, ...], Fields]


def _is_differentiable(x: Term) -> bool:
    if isinstance(x, Growing):
        if len({is_inexact(field) for field in x.items.fields}) > 1:
            raise CompileError(
                "a long list that mixes floats and ints is differentiated", "Pass the floats separately."
            )
        return is_inexact(x.items.type)
    return is_data(x) and dtype_of(x).kind in "fc"


def known_argnums(m: Machine, argnums: Term) -> int | tuple[int, ...]:
    return cast(int | tuple[int, ...], constant(m.b, argnums, "`argnums`"))


def argument_at(args: tuple[Term, ...], k: int) -> Term:
    if not -len(args) <= k < len(args):
        raise Throw(TypeError(f"argnums has {k}, but the function is called with {len(args)} positional arguments"))
    return args[k]


def _positions(argnums: int | tuple[int, ...], args: tuple[Term, ...]) -> list[int]:
    wanted = argnums if isinstance(argnums, tuple) else (argnums,)
    for k in wanted:
        x = argument_at(args, k)
        if not isinstance(x, tuple | Obj | Union | Form) and not _is_differentiable(x):
            what = f"an array of {dtype_of(x)}" if isinstance(x, Array) else f"of type {type_name(x)}"
            raise Throw(TypeError(f"a derivative needs a float or an array of floats, and argument {k} is {what}"))
    return [k % len(args) for k in wanted]


def _objective(m: Machine, x: Term) -> Number:
    x = x.plain(m) if isinstance(x, Form) else x
    if is_data(x) and not rank_of(x) and dtype_of(x).kind != "c":
        value = m.b.read(x.ref) if isinstance(x, Array) else scalar(m.b, x)
        return Number(value if value.dtype.kind == "f" else m.b.cast(value, FLOAT), is_weak(x))
    what = (
        f"an array of rank {rank_of(x)}" if rank_of(x) else "complex" if _is_differentiable(x) else f"a {type_name(x)}"
    )
    raise Throw(TypeError(f"grad needs a function whose result is one real number, and it is {what}"))


class _Derivative:
    """A `grad` region under construction, with private copies of the arguments as its parameters."""

    def __init__(self, m: Machine, positions: list[int], args: tuple[Term, ...], keywords: dict[str, Term]) -> None:
        self.m, self.b, self.body = m, m.b, Region(m.b.region)
        self.before, self.since = dict(m.store.contents), now()
        self.operands: list[Value] = []
        self.columns: dict[Value, list[Value]] = {}
        self.opaque: list[Term] = []
        self.templates = list(args)
        variables: list[dict[Obj, Obj]] = []  # each argument has its own, even where two are one object
        for k in dict.fromkeys(positions):
            variables.append({})
            self.templates[k] = rebuilt(m, args[k], self._variable, variables[-1])
        self.count = len(self.operands)
        m.known.differentiated.update(x for x in self.body.parameters if not x.is_memory)
        copies: dict[Obj, Obj] = {}
        both = rebuilt(m, (tuple(self.templates), Fields.of(keywords)), self._constant, copies, whole=self._own)
        given, self.keywords = cast(_Arguments, both)
        own = {k: {x: copies[y] for x, y in made.items()} for k, made in zip(dict.fromkeys(positions), variables)}
        self.args = tuple(rebound(m, x, own[k]) if k in own else x for k, x in enumerate(given))
        originals = {template: x for made in variables for x, template in made.items()}
        if copies.keys() - originals.keys():  # the objects that are not differentiated are copies too
            self.args, self.keywords = cast(_Arguments, rebound(m, (self.args, self.keywords), copies))
        self.copies = [(originals.get(x, x), copy) for x, copy in copies.items()]
        m.store.private.entwine(self.copies)
        varying = m.store.private.variables
        varying.update([copy for x, copy in copies.items() if x in originals or x in varying])

    def _variable(self, x: Term) -> Term:
        """A derivative has one dtype, so a number that may have several is taken in their promotion."""
        self.opaque += [x] * (is_opaque(x) or is_opaque_constant(x))
        if isinstance(x, Growing):
            x = joins.as_growing(self.b, x, joins.promoted(x.element))
        own = self.private(x) if _is_differentiable(x) else x
        if own is not x and isinstance(own, Number) and isinstance(x, Mixed) and not values.has_dtypes(x):
            return mixed(own.value, [Number(own.value, is_weak(option)) for option in x.options], x.flags)
        return own

    def private(self, x: Term) -> Term:
        b, body = self.b, self.body
        if isinstance(x, Growing):
            own = [cast(Array, self.private(Array(column))).ref for column in as_columns(b, x.items)]
            with b.inside(body):
                copy = as_list(b, own, x.element)
            self.columns[copy.items] = own
            return copy
        self.operands.append(value_of(b, cast(Data, x)))
        parameter = b.parameter(body, self.operands[-1].type, self.operands[-1].extents)
        return Array(parameter, x.writable) if isinstance(x, Array) else Number(parameter, is_weak(x))

    def _own(self, x: Obj) -> Term:
        with self.b.inside(self.body), self.m.store.boxes.building():
            return self.m.call(pytrees.private_copy, x)

    def _constant(self, x: Term) -> Term:
        """Arrays that are not differentiated are private too, so that the caller sees no write."""
        held = x.ref if isinstance(x, Array) else x.items if isinstance(x, Growing) else None
        return self.private(x) if held and held.region is not self.body else x

    def run(self, function: Term, split: Callable[[Term], tuple[Term, T]], forward: bool) -> tuple[T, list[Value]]:
        """`split` gives the floats to differentiate of a result, and what else is wanted of it.

        Give the latter, and the statement's results for the former and then for their derivatives.
        """
        m, b, outer, position = self.m, self.b, self.b.region, self.b.position
        untouched, repeats, taped = dict(m.store.contents), m.repeats, m.taped
        m.derivatives, m.taped = m.derivatives + 1, taped or (None if forward else self.body)
        originals = dict(zip(self.body.parameters, self.operands)) | lists_among(m, self.copies)
        b.starts_with(self.body, self.operands.copy)
        with b.inside(self.body), dependences.tracked(m, self.opaque, self.body.parameters[: self.count]):
            try:
                with m.store.private.calling(self.copies, originals):
                    end = m.attempt(
                        lambda: dict(enumerate(split(m.call(function, *self.args, **self.keywords.as_dict())))),
                        conditional=False,
                    )
                rehearsal.look_for_traps(m)
            finally:
                m.derivatives, m.taped = m.derivatives - 1, taped
            slots = m.store.leaving(end or {0: (0.0,), 1: None}, self.since)
            shared = [key for key in slots if isinstance(key, Obj) and key.age > self.since and not key.source]
            older = [key for key in slots if isinstance(key, Obj) and key not in shared]
            changed = [key for key in older if m.store.differs({key: slots[key]}, self.before, b)]
            if changed and (b.on_effect or m.repeats > repeats):
                cause = "this transform runs its function again, which changes a list, dict or object that it captures"
                raise CompileError(cause, "Return the new values with has_aux=True.", position)
            shared += changed
            floats, rest = slots.pop(0), (slots.pop(1), *map(slots.pop, shared))
            kind = joins.kind_of(rest, b, outer)
            outputs = [value_of(b, y) for y in floats]
            self.body.yields = (*outputs, *joins.flatten(b, kind, rest))
        b.position, m.store.contents = position, untouched
        require_apart(m, self.body, originals)
        results = b.close_grad(self.operands, self.body, self.count, len(outputs) if forward else None)
        if end is None:
            raise DeadEnd
        wanted, *contents = cast(tuple[Term, ...], m.store.attach(joins.rebuild(kind, iter(results[len(outputs) :]))))
        m.store.contents |= zip(shared, contents)
        return cast(T, wanted), [*results[: len(outputs)], *results[len(self.body.yields) :]]


def call_gradient(m: Machine, gradient: Gradient, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    positions = _positions(gradient.argnums, args)
    region = _Derivative(m, positions, args, keywords)

    def split(result: Term) -> tuple[Term, tuple[Term, Term]]:
        if gradient.has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise Throw(TypeError("with has_aux=True the function must return a pair: the result, and anything else"))
        value, aux = cast(tuple[Term, Term], result) if gradient.has_aux else (result, None)
        value = m.split(value, lambda option: _objective(m, option))
        return (value,), (value if gradient.with_value else None, aux)

    (value, aux), (_, *results) = region.run(gradient.function, split, forward=False)
    derivatives = dict(zip(region.body.parameters, results))

    def derivative(x: Term) -> Term:
        if isinstance(x, Growing) and x.items in region.columns:
            return as_list(m.b, [derivatives[column] for column in region.columns[x.items]], x.element)
        if isinstance(x, Growing):
            cause = "a long list of ints is part of what is differentiated"
            raise CompileError(cause, "Pass it as an argument of its own.")
        if not isinstance(x, Array | Number) or not _is_differentiable(x):
            return None
        return Array(derivatives[x.ref]) if isinstance(x, Array) else Number(derivatives[x.value], x.weak)

    gradients = tuple(rebuilt(m, region.templates[k], derivative, {}, patterns=True) for k in positions)
    answer = gradients if isinstance(gradient.argnums, tuple) else gradients[0]
    if gradient.with_value:
        return ((value, aux) if gradient.has_aux else value), answer
    return (answer, aux) if gradient.has_aux else answer


def push_forward(
    m: Machine, function: Term, args: tuple[Term, ...], tangents: tuple[Term, ...], argnums: Term, keywords: Obj
) -> tuple[Term, Term]:
    positions = _positions(known_argnums(m, argnums), args)
    if len(tangents) != len(positions) or len(set(positions)) < len(positions):
        raise Throw(
            TypeError(f"jvp needs one tangent for each of {len(set(positions))} arguments, and got {len(tangents)}")
        )
    apart = {k for k, tangent in zip(positions, tangents) if not pytrees.shares_alike(m, tangent, args[k])}
    args = tuple(pytrees.unshared(m, x) if k in apart else x for k, x in enumerate(args))
    given = [x for k, t in zip(positions, tangents) for x in pytrees.matched(m, "a tangent", t, args[k], project=False)]
    region = _Derivative(m, positions, args, m.store[keywords].as_dict())
    for tangent in given:
        region.private(tangent)
    out, results = region.run(function, lambda result: (tuple(pytrees.selected(m, result)), result), forward=True)
    pairs = zip(pytrees.selected(m, out), results[len(results) // 2 :], strict=True)
    derivatives = [Array(t) if isinstance(y, Array) else Number(t, is_weak(y)) for y, t in pairs]
    return out, pytrees.replaced(m, out, derivatives, keep=False)
