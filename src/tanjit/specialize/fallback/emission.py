"""Emit one call into Python, with a result for each outcome that it is known to have."""

from __future__ import annotations

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import CellType, MethodType
from typing import cast

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary.classes import is_foreign_array
from tanjit.core.boundary.interface import Fixed
from tanjit.core.builder import Builder
from tanjit.core.nodes import TRUE, Value, const
from tanjit.core.routines import Gives, Python
from tanjit.core.types import FLOAT, Ref, is_inexact
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.nodes import Branch, Definition, Expr, Var
from tanjit.lib.conversions import scalar
from tanjit.lib.values import WEAK_DTYPES, Array, Number, type_of
from tanjit.naming import module_name, short_name
from tanjit.specialize.boundary import write_back
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.fallback import outcomes, rehearsal
from tanjit.specialize.fallback.dependences import refuse_hash_if_active
from tanjit.specialize.fallback.handover import Handover
from tanjit.specialize.fallback.outcomes import LARGE, Elements, Outcome
from tanjit.specialize.fallback.profile import Behaviour, Key
from tanjit.specialize.fallback.rehearsal import Verdict
from tanjit.specialize.fallback.session import CallPoint, Session
from tanjit.specialize.fallback.site import CallSite, within
from tanjit.specialize.fallback.state import FromPython, Learnt, Trap, package_of_class
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_pure
from tanjit.specialize.values.held import Escaped, Held, Method, UnknownType, is_among
from tanjit.specialize.values.objects import Obj, Partial, Term, Union

_COMPUTING = ("statistics", "json", "_struct", "zlib")
_IMPURE_MODULES = re.compile(r"random|\.io|\.datasets")
_IMPURE_NAMES = re.compile("load|save|dump|file|txt|rvs|memmap")
_AS_NUMBERS = "If only the numbers of the other operand matter, take `np.asarray` of it first."
_QUESTIONS = (getattr, hasattr, len, bool, isinstance, type, operator.getitem, operator.is_, intrinsics.is_in)
_LOOKUPS = ("__contains__", "__len__", "count", "get", "index")
_RESULTS: list[tuple[object, type]] = [
    *((test, bool) for test in (bool, hasattr, isinstance, operator.is_, operator.is_not, intrinsics.is_in)),
    *((text, str) for text in (str, repr, format, intrinsics.formatted, intrinsics.join_text)),
    (len, int), (int, int), (float, float), (complex, complex),
]  # fmt: skip


def call_in_python(
    m: Machine,
    key: Key,
    reason: CompileError,
    fn: Term,
    args: Sequence[Term],
    keywords: dict[str, Term],
    expected: Outcome | None = None,
) -> Term:
    """An outcome that is `expected` spares the rehearsal."""
    state = m.fallback
    state.before_call()
    is_new = _in_any_run(m, key) not in state.profile.reached
    if is_new and not expected and state.session and m.is_conditional():
        verdict = rehearsal.reach(m, is_needed=False)
        if verdict is Verdict.NOT_REACHED or (verdict is Verdict.UNKNOWN and not state.calls):
            m.fail(Trap.of(_in_any_run(m, key), reason, delegates=False))
    call = _Call(m, key, reason, Handover(m, fn, args, keywords), args, fn)
    if call.handover.runs_users and not call.behaviour.outcomes:
        rehearsal.spare_divergence(m, reason)
    if m.stack[-1].package and not (call.computes or call.behaviour.outcomes or m.derivatives or _only_reads(fn)):
        _lend_views(m, call.handover)
    state.calls, state.has_open_calls = state.calls + 1, state.has_open_calls or call.handover.is_open
    if state.session:
        state.profile.reached.add(_in_any_run(m, key))
    if expected and not call.behaviour.outcomes:
        call.behaviour.outcomes.append(expected)
    if m.b.replaying and call.behaviour in state.probed:
        m.fail(Trap.of(key, reason, delegates=False))  # the first run has missed
    if not call.behaviour.outcomes and state.session and not call.rehearsed():
        rehearsal.spare_misses(m, reason)
        if (expected := _expected(m, key, fn, args)) is None:
            call.emit([])
            state.probed.add(call.behaviour)
            m.fail(Trap.of(key, reason, delegates=False))  # the call misses before this
        call.behaviour.outcomes.append(expected)
    return call.result()


def _lend_views(m: Machine, handover: Handover) -> None:
    """Before installed code makes a call that may write. A view of an array of Python's must be of that very one."""
    givers = (m.fallback.givers.get(root_of(handover.values[k])) for k in handover.arrays.values())
    lenders = [x for x in givers if x and not x.lends and any(y.opaque_in(["borrowed"]) != y for y in x.outcomes)]
    for behaviour in lenders:
        behaviour.lends = True
    if lenders:
        raise Learnt


def _in_any_run(m: Machine, key: Key) -> Key:
    """A function that a transform runs again is called from another place, and must find its results as they were."""
    return key._replace(place=key.place[m.fallback.outside_journal :])


def _elsewhere(m: Machine, key: Key) -> list[Behaviour]:
    """What its statement has been seen to do, in any call of its function."""
    return [
        behaviour
        for (other, _), behaviour in m.fallback.profile.behaviours.items()
        if (other.place[-1:], *other[1:]) == (key.place[-1:], *key[1:]) and behaviour.outcomes
    ]


def _expected(m: Machine, key: Key, fn: Term, args: Sequence[Term]) -> Outcome | None:
    if (kind := next((kind for function, kind in _RESULTS if function is fn), None)) is not None:
        return outcomes.NUMBERS.get(kind, Outcome("opaque", kind))
    if others := _elsewhere(m, key):
        return others[0].outcomes[0]
    if fn is getattr and m.fallback.session:  # an object like this one has been seen
        for x in (x.result for x in reversed(m.fallback.session.journal) if type(x.result) is type_of(args[0])):
            if args[1] in (attributes := getattr(x, "__dict__", {})):
                return outcomes.observed([attributes[args[1]]], 0, ())
    caller = m.stack[-1]
    if m.fallback.patience(m.effort) <= 0 and caller.package and not m.derivatives:
        return outcomes.ANYTHING
    return outcomes.ANYTHING if caller.site and caller.site not in _used(caller.definition) else None


@functools.lru_cache(maxsize=64)
def _used(definition: Definition) -> set[Var]:
    branches = (branch for block in definition.ir.blocks for branch in block.branches)
    users: list[Expr | Branch] = [*(statement.expr for _, statement in definition.ir), *branches]
    return {x for user in users for x in user.operands if isinstance(x, Var)}


class _Call:
    def __init__(
        self, m: Machine, key: Key, reason: CompileError, handover: Handover, args: Sequence[Term], fn: Term
    ) -> None:
        self.m, self.key, self.reason, self.handover, self.args, self.fn = m, key, reason, handover, args, fn
        self.behaviour = m.fallback.profile.behaviours[_in_any_run(m, key), len(handover.numbers)]
        self.operands = handover.operands()
        if not self.behaviour.outcomes:
            self.behaviour.changed |= self._likely_written()
        self.computes = _only_computes(args[0] if fn is intrinsics.apply else fn)
        self.is_numerical = self.computes and not handover.is_open

    def _likely_written(self) -> set[int]:
        """Arrays that it is taken to write to before it has run, since to learn that may cost a compilation."""
        handover, target = self.handover, self.args[0] if self.args else None
        if self.fn is not operator.setitem or not isinstance(target, Array) or target.writable is not True:
            return set()
        return {k for k, operand in handover.arrays.items() if handover.values[operand] is target.ref}

    def emit(self, options: list[Outcome]) -> tuple[CallSite, Sequence[Value]]:
        m, handover, behaviour, world = self.m, self.handover, self.behaviour, self.m.fallback.world
        changed, kept = self._taken_over()
        if lost := handover.lost(behaviour.changed, changed | kept):
            raise CompileError(f"`{self.key.name}` {lost}, which can't be compiled", "Hand it a copy.", m.b.position)
        written = [k for k in handover.arrays if k in behaviour.changed and options]
        escaping = [k for k in handover.objects if k in changed | kept and options]
        arguments, has_results = handover.arguments(), any(x != outcomes.NOTHING for x in options)
        is_pure = self.is_numerical and (has_results or not options)
        is_question = _only_reads(self.fn)
        place, name, operands = self.key
        is_spread = self.fn is intrinsics.apply
        computes = self.computes and not is_spread and (has_results or not options)
        origin = CallPoint(place, name, m.b.position, is_pure, is_question, operands, is_spread, computes)
        has_changes = bool(m.mutated) and bool(write_back.changes(m, Outputs(m)))
        is_tracked = bool((world or m.b.on_effect) and options)
        extra = int(is_tracked and origin.acts and self._may_remember(has_results))
        kept_arrays = [k for k in handover.arrays if k in (changed - {k}) | kept and k not in arguments.originals]
        site = CallSite(
            origin,
            arguments,
            behaviour,
            options,
            written,
            escaping,
            kept_arrays,
            passes_errors=not (m.b.handled or has_changes),
            extra=extra,
        )
        m.inputs.consulted.append(site)  # no other process has it, so the version is not kept
        refs = [handover.values[handover.arrays[k]] for k in written]
        gives = [
            *site.gives,
            *(Gives(x.dtype, (None,) * x.rank) for x in refs),
            *[Gives(FLOAT)] * (len(escaping) + extra),
        ]
        is_guess, reason = isinstance(self.reason, UnknownType), self.reason.cause
        routine = Python(
            name=self.key.name,
            gives=tuple(gives),
            function=site,
            reason=reason,
            remedy=_AS_NUMBERS * any(is_foreign_array(type_of(x)) for x in self.args),
            is_auxiliary=is_guess,
        )
        remembered = [scalar(m.b, m.store[world])] if world and not is_pure else []
        return site, m.b.perform(ops.EFFECT, *self.operands, *remembered, routine=routine)

    def _may_remember(self, has_results: bool) -> bool:
        """Whether what it is given can reach a later call by another way than through its result."""
        fn, handover = self.fn, self.handover
        if isinstance(fn, Method) and any(module_name(base) == "tqdm.std" for base in fn.kind.__mro__):
            return False
        kind = fn.kind if isinstance(fn, Method) else fn
        if not has_results or not isinstance(kind, type) or not package_of_class(kind):
            return True
        has_data = any(is_inexact(x.type) for x in handover.values[isinstance(self.args[:1] and self.args[0], Held) :])
        return handover.opaque_count > 1 or (handover.opaque_count == 1 and has_data)

    def rehearsed(self) -> bool:
        """Make the call now, and learn from it, if the code so far leads to it."""
        m, session = self.m, cast(Session, self.m.fallback.session)
        if m.b.replaying:
            cause = f"`{self.key.name}` runs in Python, where a pullback that has left compiled code can't follow it"
            raise CompileError(cause, "Call `vjp` and its pullback in one compiled function.", m.b.position)
        self.emit([])
        is_reached = rehearsal.reach(m, is_needed=True) is Verdict.REACHED
        if is_reached and session.journal[session.cursor].redo:
            raise Learnt
        m.b.region.statements.pop()
        return is_reached

    def _taken_over(self) -> tuple[set[int], set[int]]:
        """What is in the objects that Python has changed, and what it keeps. A cell need not go over for being kept."""
        handover, behaviour = self.handover, self.behaviour
        kept = within(handover.below, behaviour.kept)
        if not any(map(_assigns, handover.definitions)):
            for k, obj in handover.objects.items():
                if obj.stands_for is CellType and k in kept and k not in behaviour.changed:
                    self.m.fallback.lent_cells[obj] = behaviour, k
                    kept.remove(k)
        return within(handover.below, behaviour.changed & handover.objects.keys()), kept

    def result(self) -> Term:
        m, b, handover, behaviour = self.m, self.m.b, self.handover, self.behaviour
        varying = [x for other in _elsewhere(m, self.key) if len(other.outcomes) > 1 for x in other.outcomes]
        options = list(dict.fromkeys(outcomes.widened(x, varying) for x in behaviour.options))
        if m.derivatives and any(is_inexact(x.type) for x in self.operands):  # digits may be read back
            options = [Outcome("opaque", str) if x.kind is str else x for x in options]
        if self.fn is next and len(self.args) == 2 and _is_marker(self.args[1]):
            # Each loop ends so, sooner or later. It goes first, or a wider outcome would take it for an item.
            options = list(dict.fromkeys([Outcome("operand", object, 1), *(options or [outcomes.ANYTHING])]))
        if self.fn is hash:
            refuse_hash_if_active(m, handover.values)
        site, results = self.emit(options := options or [outcomes.ANYTHING])
        rest = iter(results[len(site.gives) :])
        for k in site.written:
            self._write_back(handover.values[handover.arrays[k]], next(rest))
        for k in site.escaping:
            self._escape(handover.objects[k], next(rest))
        if site.extra and m.fallback.world:
            m.store.contents[m.fallback.world] = Number(next(rest), weak=True)
        tag, terms = results[0] if site.has_tag else const(0), {}
        for k, (option, start) in enumerate(zip(options, site.starts)):
            if option.form != "error":
                terms[k] = self._term(option, iter(results[start:]))
            elif len(options) == 1 or (k == len(options) - 1 and not terms):
                m.fail(FromPython(option.kind), results[start])
            else:
                b.perform(ops.CHECK, b.emit(ew.NOT_EQUAL, tag, const(k)), results[start], fault=FromPython(option.kind))
        if len(terms) == 1:
            return next(iter(terms.values()))
        place = tag
        for k in set(range(len(options))) - terms.keys():
            place = b.subtract(place, b.cast(b.emit(ew.LESS, const(k), tag), tag.dtype))
        return Union(place, tuple(terms.values()))

    def _write_back(self, ref: Value, contents: Value) -> None:
        b = self.m.b
        for other in self.handover.values:
            if other is not ref and isinstance(other.type, Ref) and other.dtype == ref.dtype:
                cause = f"`{self.key.name}` writes to an array that overlaps another of its arguments"
                b.check(b.emit(ew.NOT, b.emit(ops.OVERLAPS, ref, other)), CompileError, cause)
        b.write(ref, b.read(b.rearranged(contents, range(ref.rank), b.shape(ref))))

    def _escape(self, obj: Obj, handle: Value) -> None:
        m = self.m
        m.fallback.has_escapes = True
        m.fallback.lent_cells.pop(obj, None)
        held = Held(cast(type, m.call(type, obj)), Number(handle, weak=True))
        is_taken = m.b.emit(ew.NOT_EQUAL, handle, const(0, FLOAT)) if self.behaviour.wavers else TRUE
        m.choose(is_taken, lambda: m.mutate(obj, Escaped(held)), lambda: None)

    def _term(self, option: Outcome, results: Iterator[Value]) -> Term:
        match option.form:
            case "number":
                return Number(next(results), option.kind in WEAK_DTYPES)
            case "array" | "borrowed":
                ref = _with_known_extents(self.m.b, next(results), option.detail)
                self.m.fallback.givers[root_of(ref)] = self.behaviour
                if option.form == "borrowed":
                    self.m.fallback.lenders[ref] = Held(np.ndarray, Number(next(results), weak=True))
                return Array(ref, option.detail.writable)
            case "constant":
                return self.m.inputs.literal(option.detail.value if isinstance(option.detail, Fixed) else option.detail)
            case "operand":
                return self.args[int(option.detail)]
            case "method":
                return Partial(MethodType, self.m.inputs.literal(option.detail.value), (self.args[0],))
            case "tuple":
                return cast(Term, tuple.__new__(option.kind, [self._term(part, results) for part in option.detail]))
        return Held(option.kind, Number(next(results), weak=True))


def _with_known_extents(b: Builder, ref: Value, elements: Elements) -> Value:
    def extent(n: Value, known: int | None) -> Value:
        return n if known is None else b.emit(ew.MAXIMUM, n, const(LARGE)) if known == LARGE else const(known)

    return b.with_extents(ref, list(map(extent, b.shape(ref), elements.extents)))


def _is_marker(x: Term) -> bool:
    return type(x) is object


def _owner_and_name(fn: Term) -> tuple[type | None, str]:
    """Only a method has an owner, which is its class."""
    return (fn.kind, fn.name) if isinstance(fn, Method) else (getattr(fn, "__objclass__", None), short_name(fn))


def _only_reads(fn: Term) -> bool:
    owner, name = _owner_and_name(fn)
    return name in _LOOKUPS if owner in (dict, defaultdict, list, set) else is_among(fn, _QUESTIONS)


def _only_computes(fn: Term) -> bool:
    """Whether, given only data, it depends on nothing else: no file and no random numbers."""
    owner, name = _owner_and_name(fn)
    module = module_name(owner or fn)
    if module.startswith(("numpy", "scipy")):
        return not (_IMPURE_MODULES.search(module) or _IMPURE_NAMES.search(name))
    return module in _COMPUTING or owner in (str, bytes, int, float) or fn in (hash, int, float) or is_pure(fn)


def _assigns(definition: Definition) -> bool:
    """Whether its code, or that of a function that it makes, may assign to a variable that it has captured."""
    expressions = [statement.expr for _, statement in definition.ir]
    inner = (x for expr in expressions for x in expr.args if isinstance(x, Definition))
    return any(expr.fn is intrinsics.store for expr in expressions) or any(map(_assigns, inner))
