"""Compile a helper that is called from many places once for each signature, and call that.

    x = smooth(x, 0.1)          def smooth(%x, %rate): …
    x = smooth(x, 0.2)    =>    %1 = call smooth(%0, 0.1)
    …                           %2 = call smooth(%1, 0.2)

Its first calls are inlined, and so is any that would lose by being a call: see `costs.py`. The function takes numbers
and arrays, and gives numbers, new arrays and its arguments. It sees the program's inputs, so it knows the extents that
its callers know, and its bounds checks become guards like any other. Its errors name its own lines, without those of
the caller.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.core import ops
from tanjit.core.nodes import Function, Program, Region, Statement, Value, uses, walk_with_callees
from tanjit.core.symbolic.affine import Affine
from tanjit.errors import CompileError
from tanjit.ir.nodes import Definition
from tanjit.lib.conversions import scalar
from tanjit.lib.values import Array, Number, Throw, is_weak
from tanjit.specialize.functions import costs
from tanjit.specialize.functions.costs import Allowance, Copies
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values.objects import KnownFunction, Obj, Term, is_constant, leaves, map_leaves

if TYPE_CHECKING:
    from tanjit.specialize.interpreter.machine import Machine

_MOST_SIGNATURES = 6
_OPEN = object()
Run = Callable[[list[Term]], Term]


@dataclass(frozen=True)
class _Outlined:
    function: Function
    result: Term
    """In terms of the function's own values."""
    handed_back: dict[Value, int]
    """For an array that it is given, the number of that operand."""
    is_for_loops: bool
    """It does so much that a loop loses nothing by calling it."""


@dataclass
class Helper:
    """What is known of one definition."""

    name: str
    copies: Copies = field(default_factory=Copies)
    floats: dict[int, object] = field(default_factory=dict)
    """For each leaf of its arguments, the one float constant that it has been, or `_OPEN`."""
    outlined: dict[Hashable, _Outlined | None] = field(default_factory=dict)
    is_called_on_tape: bool = False


def call(m: Machine, definition: Definition, args: list[Term], inline: Run) -> Term:
    helper = m.helpers.setdefault(definition, Helper(definition.name))
    if (allowed := costs.allowance(m, helper.copies)) and (signature := _signature(m, helper, args)):
        key, opened = (allowed, signature[0]), signature[1]
        if key not in helper.outlined and len(helper.outlined) < _MOST_SIGNATURES:
            helper.outlined[key] = None
            helper.outlined[key] = _compile(m, helper, allowed, args, opened, inline)
        # A loop over numbers needs its body in view, to run on SIMD lanes.
        if (outlined := helper.outlined.get(key)) and (outlined.is_for_loops or not costs.innermost_loop(m)):
            helper.is_called_on_tape |= allowed.is_on_tape
            return _called(m, outlined, [x for x, is_open in zip(leaves(tuple(args)), opened) if is_open])
    before, start = m.b.made, len(m.b.region.statements)
    result = inline(args)
    helper.copies.add(m, m.b.region.statements[start:], m.b.made - before)
    return result


def _signature(m: Machine, helper: Helper, args: list[Term]) -> tuple[Hashable, list[bool]] | None:
    """What tells one function from another, and for each leaf whether it is a parameter."""
    parts, opened, given = list[Any](), [], list(leaves(tuple(args)))
    refs = [x.ref for x in given if isinstance(x, Array)]
    if len(set(refs)) < len(refs) or not all(map(_is_nest, args)):
        return None
    for k, x in enumerate(given):
        if type(x) is float and helper.floats.setdefault(k, repr(x)) != repr(x):
            helper.floats[k] = _OPEN
        opened.append(isinstance(x, Array | Number) or (type(x) is float and helper.floats[k] is _OPEN))
        if isinstance(x, Array):
            parts.append((x.ref.type, x.writable, tuple(n if n.example is not None else None for n in x.ref.extents)))
        elif opened[-1]:
            parts.append((scalar(m.b, cast(Number, x)).dtype, is_weak(x)))
        else:
            parts.append(x.source if isinstance(x, KnownFunction | Obj) else (type(x), repr(x)))
    nesting = repr(map_leaves(lambda _: None, tuple(args)))
    return (m.derivatives, m.stack[-1].is_strict, nesting, *parts), opened


def _is_nest(x: Term) -> bool:
    if type(x) is tuple:
        return all(map(_is_nest, x))
    if isinstance(x, KnownFunction | Obj):
        return bool(x.source) and not getattr(x, "cells", None) and not getattr(x, "box", None)
    return type(x) in (Array, Number, float, int, bool, str, type(None))


def _compile(
    m: Machine, helper: Helper, allowed: Allowance, args: list[Term], opened: Sequence[bool], inline: Run
) -> _Outlined | None:
    b, root, is_open = m.b, m.b.root, iter(opened)
    extents = [n for x in leaves(tuple(args)) if isinstance(x, Array) for n in x.ref.extents if n.example is not None]
    with b.inside(root):
        for atom in (atom for n in extents for atom in n.terms):
            b.integer(Affine.of(atom))
    body, shared, contents, position = Region(root), root.shared, dict(m.store.contents), b.position

    given, contents_used = list[Term](), m.known.contents_used

    def parameter(x: Term) -> Term:
        if not next(is_open):
            return x
        if isinstance(x, Array):
            given.append(Array(_with_extents_of(m, b.parameter(body, x.ref.type), x.ref), x.writable))
        else:
            given.append(Number(b.parameter(body, scalar(b, cast(Number, x)).type), is_weak(x)))
        return given[-1]

    # With no arithmetic from around it, the function keeps the relations between its own ints.
    root.shared, b.position = {key: x for key, x in shared.items() if key[0] is ops.DIM}, ()
    journal, b.on_effect = b.on_effect, b.on_effect and _refuse_effect
    try:
        with m.without_python(), b.inside(body):
            end = m.attempt(lambda: {0: inline(list(cast(Any, map_leaves(parameter, tuple(args)))))}, conditional=False)
    except (CompileError, Throw) as error:
        if isinstance(error, PastLimit):
            raise
        end = None
    finally:
        root.shared, b.position, b.on_effect = shared | root.shared, position, journal
        is_pure, m.store.contents = not (m.mutated or m.store.differs(contents, m.store.contents, b)), contents
    if end is None or not is_pure or m.known.contents_used > contents_used or not _is_nest(end[0]):
        return None
    statements, least = walk_with_callees([body]), b.target.thresholds
    results = [x for x in leaves(end[0]) if not is_constant(x)]
    if not all(isinstance(x, Array | Number) for x in results):
        return None
    handed_back = {x.ref: k for k, x in enumerate(given) if isinstance(x, Array)}
    body.yields = tuple(x for x in dict.fromkeys(map(_value, results)) if x not in handed_back)
    function = Function(helper.name, body, tuple(x.type for x in body.yields))
    if any(_must_be_inlined(m, helper, allowed, s) for s in statements) or not _keeps_to_its_own(function, allowed):
        return None
    is_large = sizes.largest_tensor(statements) >= least.called_in_loops or costs.is_heavy(body.statements, least)
    return _Outlined(function, end[0], handed_back, is_large)


def _refuse_effect(*_: object) -> NoReturn:
    raise CompileError("an effect is journaled where it is inlined")


def _must_be_inlined(m: Machine, helper: Helper, allowed: Allowance, s: Statement) -> bool:
    if costs.is_refusal(s):  # the path may compile with a caller's constants
        return s["fault"].args not in helper.copies.refusals
    if s.op is ops.CHECK:
        return issubclass(s["fault"].kind, Warning)
    if s.op is ops.EXTERN:
        return s["routine"].ambiguity is not None
    if s.op is ops.LOOP:
        return not allowed.loops or (s.marks.reserved and m.derivatives > 0)
    return s.op in (ops.EFFECT, ops.GRAD)


def _keeps_to_its_own(function: Function, allowed: Allowance) -> bool:
    """Whether all the memory that it gives was made in the call, and all that it writes but for what is allowed."""
    body, aliases = function.body, Aliases(Program(function))
    used = [*body.yields, *(x for s in walk_with_callees([body]) for x in uses(s))]
    given, captured = aliases.within(body.parameters), aliases.within(x for x in used if x.region is body.parent)
    constant = captured if allowed.writes else captured + given
    return not any(group.written for group in constant) and not any(group.returned for group in captured + given)


def _value(x: Term) -> Value:
    return x.ref if isinstance(x, Array) else cast(Number, x).value


def _with_extents_of(m: Machine, ref: Value, like: Value) -> Value:
    """With those that follow from the program's inputs."""
    b = m.b
    if not any(n.terms and n.example is not None for n in like.extents):
        return ref
    return b.with_extents(
        ref, [own if n.example is None else b.integer(n) for n, own in zip(like.extents, b.shape(ref))]
    )


def _called(m: Machine, outlined: _Outlined, given: Sequence[Term]) -> Term:
    b, function = m.b, outlined.function
    operands = [x.ref if isinstance(x, Array) else scalar(b, cast(Number, x)) for x in given]
    results = dict(zip(function.body.yields, b.perform(ops.CALL, *operands, callee=function)))

    @functools.cache
    def returned(x: Value) -> Value:
        if x in outlined.handed_back:
            return operands[outlined.handed_back[x]]
        return _with_extents_of(m, results[x], x) if x.is_memory else results[x]

    def leaf(x: Term) -> Term:
        if isinstance(x, Array):
            return Array(returned(x.ref), x.writable)
        return Number(returned(x.value), x.weak) if isinstance(x, Number) else x

    return map_leaves(leaf, outlined.result)
