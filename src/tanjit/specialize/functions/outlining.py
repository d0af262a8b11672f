"""Compile a helper that is called from many places once for each signature, and call that.

    x = smooth(x, 0.1)          def smooth(%x, %rate): …
    x = smooth(x, 0.2)    =>    %1 = call smooth(%0, 0.1)
    …                           %2 = call smooth(%1, 0.2)

Its first calls are inlined, and so is any that would lose by being a call. The function reads numbers and arrays, and
gives numbers and new arrays. It sees the program's inputs, so it knows the extents that its callers know, and its
bounds checks become guards like any other. Its errors name its own lines, without those of the caller.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import nested
from tanjit.core import ops
from tanjit.core.faults import Fault
from tanjit.core.nodes import Function, Program, Rarity, Region, Statement, Value, uses, walk_with_callees
from tanjit.core.symbolic.affine import Affine
from tanjit.core.target import Thresholds
from tanjit.errors import CompileError
from tanjit.ir.nodes import Definition
from tanjit.lib.conversions import scalar
from tanjit.lib.values import Array, Number, Throw, is_weak
from tanjit.specialize.fallback import ownership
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
    is_for_loops: bool
    """It does so much that a loop loses nothing by calling it."""


@dataclass
class Helper:
    """What is known of one definition."""

    places: set[Hashable] = field(default_factory=set)
    """Where it has been inlined, counting each iteration of an unrolled loop."""
    statements: int = 0
    is_heavy: bool = False
    refusals: set[Hashable] = field(default_factory=set)
    """The messages of those that a heavy one has where it is inlined too."""
    is_called_on_tape: bool = False
    floats: dict[int, object] = field(default_factory=dict)
    """For each leaf of its arguments, the one float constant that it has been, or `_OPEN`."""
    outlined: dict[Hashable, _Outlined | None] = field(default_factory=dict)

    def is_worth_outlining(self, least: Thresholds, is_in_loop: bool) -> bool:
        if self.is_heavy and self.statements >= least.inlined_total:
            return True
        count, total = len(self.places), least.inlined_total * (10 if is_in_loop else 1)  # there, fusion counts more
        return count >= least.inlined_places and self.statements >= max(total, least.outlined_size * count)


def call(m: Machine, definition: Definition, args: list[Term], inline: Run) -> Term:
    helper = m.helpers.setdefault(definition, Helper())
    loops = [x for x in m.known.open_regions() if x.repeats]
    if helper.is_worth_outlining(m.b.target.thresholds, bool(loops)) and _is_plain_context(m):
        is_on_tape = _is_taped(m) and _may_put_off_checkpoints(m, helper)
        is_in_taped_loop = bool(loops and m.derivatives and m.taped and m.taped.encloses(loops[-1]))
        if (is_on_tape or not is_in_taped_loop) and (signature := _signature(m, helper, args)):
            (key, opened), has_no_loops = signature, _is_taped(m) and not is_on_tape
            if (key := (key, has_no_loops)) not in helper.outlined and len(helper.outlined) < _MOST_SIGNATURES:
                helper.outlined[key] = None
                helper.outlined[key] = _compile(m, helper, definition.name, args, opened, inline, has_no_loops)
            # A loop over numbers needs its body in view, to run on SIMD lanes.
            if (outlined := helper.outlined.get(key)) and (outlined.is_for_loops or not loops):
                helper.is_called_on_tape |= is_on_tape
                return _called(m, outlined, [x for x, is_open in zip(leaves(tuple(args)), opened) if is_open])
    before, start, place = m.b.made, len(m.b.region.statements), (m.place(), *(x.number for x in m.unrolled))
    result = inline(args)
    if place not in helper.places:
        helper.places.add(place)
        helper.statements += m.b.made - before
        if m.b.made - before >= m.b.target.thresholds.heavy_size:
            statements = m.b.region.statements[start:]
            helper.is_heavy = _is_heavy(statements, m.b.target.thresholds)
            checks = (x for s in statements if helper.is_heavy for x in nested(s) if x.op is ops.CHECK)
            helper.refusals.update(s["fault"].args for s in checks if type(s["fault"]) is Fault and _refuses(s))
    return result


def _is_heavy(statements: Sequence[Statement], least: Thresholds) -> bool:
    return sum(map(sizes.cost_of, statements)) >= least.heavy_work


def _is_taped(m: Machine) -> bool:
    return bool(m.derivatives and m.taped)


def _may_put_off_checkpoints(m: Machine, helper: Helper) -> bool:
    """Checkpoints need a loop and all that it tapes in `main`. A version with calls there only watches its memory."""
    is_large = helper.is_heavy and helper.statements >= m.b.target.thresholds.taped_total
    return is_large and m.fallback.can_rerun and Rarity.CHECKPOINTS in ownership.rarities(m)


def _is_plain_context(m: Machine) -> bool:
    """Whether a check only has to raise: nothing would catch it, and there is no change to hand back."""
    b = m.b
    is_unwatched = b.on_check is m.plain_check and not (b.on_operation or m.mutated or m.inputs.debug_nans)
    return b.target.outlines and is_unwatched and not (m.recursions or m.ruled or m.fallback.calls)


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
    m: Machine, helper: Helper, name: str, args: list[Term], opened: Sequence[bool], inline: Run, has_no_loops: bool
) -> _Outlined | None:
    b, root, is_open = m.b, m.b.root, iter(opened)
    extents = [n for x in leaves(tuple(args)) if isinstance(x, Array) for n in x.ref.extents if n.example is not None]
    with b.inside(root):
        for atom in (atom for n in extents for atom in n.terms):
            b.integer(Affine.of(atom))
    body, shared, contents, position = Region(root), root.shared, dict(m.store.contents), b.position

    def parameter(x: Term) -> Term:
        if not next(is_open):
            return x
        if not isinstance(x, Array):
            return Number(b.parameter(body, scalar(b, cast(Number, x)).type), is_weak(x))
        return Array(_with_extents_of(m, b.parameter(body, x.ref.type), x.ref), x.writable)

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
    if end is None or not is_pure or not _is_nest(end[0]):
        return None
    statements = list(walk_with_callees([body]))
    results = [x for x in leaves(end[0]) if not is_constant(x)]
    if any(_must_be_inlined(m, helper, s, has_no_loops) for s in statements) or not all(
        isinstance(x, Array | Number) for x in results
    ):
        return None
    body.yields = tuple(dict.fromkeys(map(_value, results)))
    function = Function(name, body, tuple(x.type for x in body.yields))
    if not _keeps_to_its_own(function):
        return None
    least = b.target.thresholds
    is_for_loops = sizes.largest_tensor(statements) >= least.called_in_loops or _is_heavy(body.statements, least)
    return _Outlined(function, end[0], is_for_loops)


def _refuse_effect(*_: object) -> NoReturn:
    raise CompileError("an effect is journaled where it is inlined")


def _refuses(check: Statement) -> bool:
    return issubclass(check["fault"].kind, CompileError)


def _must_be_inlined(m: Machine, helper: Helper, s: Statement, has_no_loops: bool) -> bool:
    """A path that is refused may compile with a caller's constants. Only loops of `main` get checkpoints."""
    if s.op is ops.CHECK:
        return s["fault"].args not in helper.refusals if _refuses(s) else issubclass(s["fault"].kind, Warning)
    if s.op is ops.EXTERN:
        return s["routine"].ambiguity is not None
    return s.op in (ops.EFFECT, ops.GRAD) or (
        s.op is ops.LOOP and (has_no_loops or (s.marks.reserved and m.derivatives > 0))
    )


def _keeps_to_its_own(function: Function) -> bool:
    """Whether all the memory that it writes or gives was made in the call."""
    body, aliases = function.body, Aliases(Program(function))
    outside = (x for s in walk_with_callees([body]) for x in uses(s) if x.is_memory and x.region is body.parent)
    given = aliases.within([*body.parameters, *outside, *(x for x in body.yields if x.region is body.parent)])
    return not any(group.written or group.returned for group in given)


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
        return _with_extents_of(m, results[x], x) if x.is_memory else results[x]

    def leaf(x: Term) -> Term:
        if isinstance(x, Array):
            return Array(returned(x.ref), x.writable)
        return Number(returned(x.value), x.weak) if isinstance(x, Number) else x

    return map_leaves(leaf, outlined.result)
