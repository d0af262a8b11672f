"""Python and compiled code each have their own copy of an array. Find where that would show, and plan for reruns."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from types import FunctionType, ModuleType

import numpy as np

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import accesses, nested, writes
from tanjit.core import ops
from tanjit.core.boundary.interface import Computed, Fixed, Input, Lookup, Passes, Rerun, is_argument
from tanjit.core.boundary.variables import Variable
from tanjit.core.nodes import Effect, Function, Path, Program, Region, Statement, Value, uses, walk_with_callees
from tanjit.core.types import is_writable
from tanjit.specialize.fallback import outcomes
from tanjit.specialize.fallback.handover import is_stable, stable_part
from tanjit.specialize.fallback.profile import identity_of
from tanjit.specialize.fallback.site import Site, shared_array
from tanjit.specialize.fallback.state import Learnt, Trap
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_immutable
from tanjit.specialize.values.held import is_opaque_constant


def site_of(s: Statement) -> Site | None:
    site = getattr(s.attributes.get("routine"), "function", None)
    return site if isinstance(site, Site) else None


def borrowed(site: Site) -> list[int]:
    """Which of its results are copies of arrays that Python still has."""
    parts = (enumerate(outcomes.leaves(option), start) for start, option in zip(site.starts, site.options))
    return [k for leaves in parts for k, leaf in leaves if leaf.form == "borrowed"]


def so_far(m: Machine) -> Rerun:
    """For a rehearsal, which can't know what the rest of a loop will write."""
    share_constants(m)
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
    stale = {id(x.value) for x in read if isinstance(x, Fixed) and is_opaque_constant(x.value)}
    sources = {source for source, x in inputs.loaded.items() if id(x) in stale}
    if not sources <= m.fallback.profile.shared:
        m.fallback.profile.shared |= sources
        raise Learnt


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


def _note_constants(m: Machine) -> None:
    """An opaque argument is a constant, so the next call would compile again. That gains nothing once Python has it."""
    state, given = m.fallback, {source: x for source, x in m.inputs.loaded.items() if is_argument(source)}
    handed = {source for source, x in given.items() if id(x) in state.constants and not is_immutable(x)}
    if not handed <= state.profile.shared:
        state.profile.shared |= handed
        raise Learnt
    for source, x in given.items():
        if isinstance(x, str | bytes) or id(x) in state.constants:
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


def settle(m: Machine, program: Program) -> Rerun | None:
    """What a run of the finished program needs, if it can miss."""
    body = program.main.body
    found = (k for k, s in enumerate(body.statements) if m.fallback.misses_in_rules or any(map(_can_miss, nested(s))))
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
        self.uses = Counter(x for s in self.order if not site_of(s) for x in uses(s))
        self.uses.update(program.returned())

    def settle(self) -> None:
        for path in self.paths:
            if site := site_of(s := path[-1]):
                groups = [self.aliases[s.results[k]] for k in borrowed(site)]
                if any(group.written or group.returned for group in groups):
                    site.behaviour.lends = True
                    raise Learnt
                self._kept(site, path)
                parts = (enumerate(outcomes.leaves(x), start) for start, x in zip(site.starts, site.options))
                handles = [s.results[k] for leaves in parts for k, leaf in leaves if leaf.form == "opaque"]
                in_order = self.in_order and not any(outer.marks.batch for outer in path)
                site.is_transient = in_order and not any(self.uses[x] for x in handles)

    def _kept(self, site: Site, path: Path) -> None:
        s = path[-1]
        for k in site.kept_arrays:
            group = self.aliases[s.operands[site.arguments.arrays[k]]]
            later = [x for other in self._later(path, group) for x in self._touches(other, s, group)]
            if any(later):
                raise shared_array(site.origin)
            if later or group.returned:
                site.needs_kept.add(k)

    def _later(self, path: Path, group: AliasClass) -> Iterator[Statement]:
        """What may run after the last statement, while its array lives."""
        loops = (s for s in path if s.op is ops.LOOP and not all(s.body.encloses(x.region) for x in group.roots))
        first = 0 if group.passed else self.order[next(loops, path[-1])]
        return (later[-1] for later in self.paths[first:] if later[-1] is not path[-1])

    def _touches(self, s: Statement, call: Statement, group: AliasClass) -> Iterator[bool]:
        """For each access to the group, whether it writes. That of what the call itself wrote does not count."""
        read = s.operands[1].made_by(ops.READ) if s.op is ops.WRITE else None
        if s.op.effect is not Effect.CONTROL and not (read and root_of(read.operands[0]).statement is call):
            yield from (access.writes for access in accesses(s) if self.aliases[access.ref] is group)
