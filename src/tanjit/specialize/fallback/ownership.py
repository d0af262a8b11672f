"""Python and compiled code each have their own copy of an array. Find where that would show, and plan for reruns."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import cast

import numpy as np

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import accesses, nested, writes
from tanjit.analysis.graphs import grouped
from tanjit.analysis.memory import differentiated
from tanjit.core import ops
from tanjit.core.boundary.classes import is_foreign_array
from tanjit.core.boundary.interface import Computed, Fixed, Input, Lookup, Passes, Rerun, is_argument
from tanjit.core.boundary.variables import Variable
from tanjit.core.nodes import Effect, Function, Path, Program, Rarity, Region, Statement, Value, uses, walk_with_callees
from tanjit.core.types import is_writable
from tanjit.errors import CompileError
from tanjit.lib.internals import replacement_of_native
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import NO_RULE, rule_of
from tanjit.specialize.fallback import outcomes
from tanjit.specialize.fallback.handover import is_stable, stable_part
from tanjit.specialize.fallback.profile import Key, identity_of
from tanjit.specialize.fallback.site import CallSite, shared_array
from tanjit.specialize.fallback.state import Learnt, Trap
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_immutable
from tanjit.specialize.values.held import is_opaque_constant
from tanjit.specialize.values.objects import Foreign

LARGE_DERIVATIVE = 500
"""Statements."""


def site_of(s: Statement) -> CallSite | None:
    site = getattr(s.attributes.get("routine"), "function", None)
    return site if isinstance(site, CallSite) else None


def results_of(site: CallSite, form: str) -> list[int]:
    parts = (enumerate(outcomes.leaves(option), start) for start, option in zip(site.starts, site.options))
    return [k for leaves in parts for k, leaf in leaves if leaf.form == form]


def so_far(m: Machine) -> Rerun:
    """For a rehearsal, which can't know what the rest of a loop will write."""
    share_constants(m)
    _share_handed(m)
    return _rerun(m, set(m.b.root.parameters), set(m.b.root.parameters), True)


def share_constants(m: Machine) -> None:
    """What was read from an opaque object as the call began does not hold once Python may have changed it."""
    inputs, state = m.inputs, m.fallback
    if not state.has_open_calls:
        return
    read = [x.source for x in inputs.assumptions if isinstance(x, Passes)]
    for source in inputs.assumed:
        if isinstance(source, Computed) and isinstance(source.of, Fixed):
            is_state = source.function is bool or isinstance(source.function, Lookup)
            read += [source.of] * (is_state or id(source.of.value) in state.constants)
    stale = {id(x.value) for x in read if isinstance(x, Fixed) and _may_change(x.value)}
    sources = {source for source, x in inputs.loaded.items() if id(x) in stale}
    sources |= {x for x in read if isinstance(x, Fixed) and id(x.value) in stale}
    converted = (x.of for x in inputs.assumed.keys() | inputs.loaded.keys() if isinstance(x, Computed))
    sources |= {
        x
        for x in converted
        if x in state.handed and isinstance(y := inputs.loaded.get(x), Foreign) and is_foreign_array(y.stands_for)
    }
    sources |= {
        x.source
        for x in inputs.originals
        if x.source and x.stands_for in ORIGINALS and hasattr(x.stands_for, "IS_COPY")
    }
    if not sources <= m.fallback.profile.shared:
        m.fallback.profile.shared |= sources
        raise Learnt


def _may_change(x: object) -> bool:
    """A library's object that has a rule, as a wrapper of LAPACK or a distribution does, is as fixed as a function."""
    return is_opaque_constant(x) and rule_of(x) is NO_RULE and not replacement_of_native(x)


def _rerun(m: Machine, written_before: set[Value], written: set[Value], needs_session: bool) -> Rerun:
    inputs, rerun = m.inputs, Rerun(needs_session, handed=list(m.fallback.handed))
    given = [x for x in inputs.assumptions if isinstance(x, Input)]
    for parameter, example, x in zip(m.b.root.parameters, inputs.examples, given):
        if x.python_type in (np.random.Generator, np.random.RandomState):
            rerun.streams.append(x.source)
        elif isinstance(example, np.ndarray) and is_writable(example):
            rerun.written += [x.source] * (parameter in written_before)
            if m.fallback.calls and is_stable(x.source):
                (rerun.changing if parameter in written else rerun.steady).append(x.source)
    if not m.fallback.calls:
        return rerun
    changed = {stable_part(obj.source) for obj in m.mutated if obj.source}
    for obj, actual in inputs.actual.items():
        if obj.source and not isinstance(actual, Variable) and is_stable(obj.source):
            (rerun.changing if obj.source in changed else rerun.steady).append(obj.source)
    rerun.assigned = set(inputs.assigned)
    rerun.variables = [source for source, x in inputs.variables.items() if not _is_code(x) or source in rerun.assigned]
    return rerun


def _is_code(x: object) -> bool:
    return isinstance(x, FunctionType | ModuleType | type)


def _share_handed(m: Machine) -> None:
    """An opaque argument is a constant, so the next call would compile again. That gains nothing once Python has it."""
    state = m.fallback
    loaded = (pair for pair in m.inputs.loaded.items() if id(pair[1]) in state.constants) if state.constants else ()
    handed = {source for source, x in loaded if is_argument(source) and not is_immutable(x)}
    if not handed <= state.profile.shared:
        state.profile.shared |= handed
        raise Learnt


def _note_constants(m: Machine) -> None:
    _share_handed(m)
    state = m.fallback
    for source, x in m.inputs.loaded.items():
        if is_argument(source) and (isinstance(x, str | bytes) or id(x) in state.constants):
            state.profile.constants[source].add(identity_of(x))


def _can_miss(s: Statement) -> bool:
    return bool(site_of(s)) or isinstance(s.attributes.get("fault"), Trap)


@contextlib.contextmanager
def custom_rule(m: Machine, body: Region) -> Iterator[None]:
    """Compile a rule inside this. It is no part of the program until a derivative takes it in."""
    state = m.fallback
    world, state.world = state.world, None
    try:
        yield
    finally:
        state.world = world
    if any(map(_can_miss, walk_with_callees([body]))):
        state.misses_in_rules, program = True, Program(Function("rule", body))
        _Sharing(program, Aliases(program), in_order=False).settle()


def _put_off(m: Machine, program: Program) -> dict[Rarity, Trap]:
    statements = differentiated(program)
    is_large = len(statements) >= LARGE_DERIVATIVE or any(x.is_called_on_tape for x in m.helpers.values())
    is_large = is_large or any(s.op is ops.LOOP and s.body.outermost is not program.main.body for s in statements)
    return rarities(m) if is_large else {}


def rarities(m: Machine) -> dict[Rarity, Trap]:
    """The code that a version could leave out, since no call has needed it."""
    if not m.fallback.session:
        return {}
    reason = CompileError("this call's derivative needs more code than the earlier ones", "")
    traps = {x: Trap.of(Key((), x.name, ()), reason, delegates=False) for x in Rarity}
    return {x: trap for x, trap in traps.items() if trap.key not in m.fallback.profile.reached}


def settle(m: Machine, program: Program) -> Rerun | None:
    """What a run of the finished program needs, if it can miss."""
    body, program.put_off = program.main.body, _put_off(m, program)

    def can_miss(s: Statement) -> bool:
        return m.fallback.misses_in_rules or _can_miss(s) or bool(program.put_off and s.op is ops.GRAD)

    found = (k for k, s in enumerate(body.statements) if any(map(can_miss, nested(s))))
    last = max(found, default=None)
    if last is None:
        return None
    aliases, early = Aliases(program), body.statements[: last + 1]
    if m.fallback.calls:
        share_constants(m)
        _Sharing(program, aliases, in_order=not m.fallback.misses_in_rules and len(program.functions()) == 1).settle()
        _note_constants(m)
    groups = {aliases[x] for s in early for x in writes(s)}
    arrays = [x for x in body.parameters if x.is_memory]
    before = {x for x in arrays if aliases[x] in groups}
    needs_session = bool(m.fallback.calls or before) or any(x.op is ops.EFFECT for s in early for x in nested(s))
    return _rerun(m, before, {x for x in arrays if aliases[x].written}, needs_session)


class _Sharing:
    def __init__(self, program: Program, aliases: Aliases, *, in_order: bool) -> None:
        self.aliases, self.in_order = aliases, in_order
        self.paths = [path for function in program.functions() for path in function.body.paths()]
        self.order = {path[-1]: k for k, path in enumerate(self.paths)}
        self.users = grouped((x, s) for s in self.order for x in uses(s))
        self.returned = program.returned()

    def settle(self) -> None:
        for path in self.paths:
            if site := site_of(s := path[-1]):
                groups = [self.aliases[s.results[k]] for k in results_of(site, "borrowed")]
                if any(group.written or group.returned for group in groups):
                    site.behaviour.lends = True
                    raise Learnt
                self._kept(site, path)
                self._flush(site, s)
                in_order = self.in_order and not any(outer.marks.batch for outer in path)
                site.is_transient = in_order and all(
                    self._is_only_handed(s.results[k]) for k in results_of(site, "opaque")
                )

    def _flush(self, site: CallSite, s: Statement) -> None:
        """Python closes a file with its last reference, as in `json.dump(x, open(name, "w"))`. Ours lives on."""
        if [issubclass(option.kind, io.IOBase) for option in site.options if option.form != "error"] == [True]:
            handle = s.results[results_of(site, "opaque")[0]]
            for user in self.users.get(handle, ())[-1:]:
                is_alongside = self.paths[self.order[user]][:-1] == self.paths[self.order[s]][:-1]
                if is_alongside and (last := site_of(user)):
                    last.flushes.append(user.operands.index(handle))

    def _is_only_handed(self, handle: Value) -> bool:
        return handle not in self.returned and all(map(site_of, self.users.get(handle, ())))

    def _kept(self, site: CallSite, path: Path) -> None:
        s = path[-1]
        for k in site.kept_arrays:
            group = self.aliases[s.operands[site.arguments.arrays[k]]]
            loops = (x for x in path if x.op is ops.LOOP and not all(x.body.encloses(y.region) for y in group.roots))
            later = range(0 if group.passed else self.order[next(loops, s)], len(self.paths))
            if any(self._accesses(self._lifetime(path) or later, s, group)):
                raise shared_array(site.origin)
            if group.returned or list(self._accesses(later, s, group)):
                site.needs_kept.add(k)

    def _lifetime(self, path: Path) -> range | None:
        """The statements during which Python may look at what a call keeps, if it can only through the result."""
        call, last = path[-1], self.order[path[-1]]
        calls = [call]
        for s in calls:
            site = cast(CallSite, site_of(s))
            kinds = {leaf.kind for option in site.options for leaf in outcomes.leaves(option) if leaf.form == "opaque"}
            is_answer = s is not call and kinds <= {set, frozenset, list, dict, str, bytes}  # as of a tree to a query
            handles = [] if is_answer else [s.results[k] for k in results_of(site, "opaque")]
            if not self.in_order or site.arguments.runs_users or not all(map(self._is_only_handed, handles)):
                return None
            if site.escaping or (site.arguments.is_open and s is call) or site.arguments.opaque_count > 1:
                return None
            calls += [x for handle in handles for x in self.users.get(handle, ()) if x not in calls]
            groups = [self.aliases[s.results[k]] for k in results_of(site, "borrowed")]
            if not all(group.is_local for group in groups):
                return None
            reads = [x for x in self.order if not x.regions and any(self.aliases[a.ref] in groups for a in accesses(x))]
            for use in (s, *reads):
                loops = [x for x in self.paths[self.order[use]] if x.op is ops.LOOP and x not in path]
                last = max(last, *(self.order[x] for x in nested(loops[0] if loops else use) if x in self.order))
        return range(self.order[call], last + 1)

    def _accesses(self, places: range, call: Statement, group: AliasClass) -> Iterator[bool]:
        """For each access to the group, whether it writes. What the call itself does is left out."""
        for *_, s in map(self.paths.__getitem__, places):
            read = s.operands[1].made_by(ops.READ) if s.op is ops.WRITE else None
            is_own = s is call or (read and root_of(read.operands[0]).statement is call)
            if s.op.effect is not Effect.CONTROL and not is_own:
                yield from (access.writes for access in accesses(s) if self.aliases[access.ref] is group)
