"""Run the Core so far in NumPy, up to the point that is being compiled, to learn what a call into Python does there.

It runs on the real arguments, and makes its calls for real. The session undoes the writes and keeps the calls' results
for the native run. It enters each loop that is still open for its first iteration only.
"""

from __future__ import annotations

import enum
import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.core import ops
from tanjit.core.faults import Caution
from tanjit.core.interpret import step
from tanjit.core.nodes import Const, Effect, Region, Statement, Value
from tanjit.core.routines import Python
from tanjit.core.routines.conversations import Exchange
from tanjit.errors import CompileError, Position
from tanjit.specialize.fallback import ownership
from tanjit.specialize.fallback.profile import Miss
from tanjit.specialize.fallback.session import CAUGHT, Session
from tanjit.specialize.fallback.site import CallSite
from tanjit.specialize.fallback.state import Learnt, Trap
from tanjit.specialize.interpreter.library_frames import is_library_line
from tanjit.specialize.interpreter.machine import Machine

if TYPE_CHECKING:
    from tanjit.specialize.fallback.guards import Guard

_FIRST_STEPS = 2_000
"""For a program that may make no call at all, and so has no time to lose."""
_STEPS = 60_000
_SECONDS = 1.0
_STEPS_PER_OPERATION = 30
"""A large program gets more of both, since each miss that the rehearsal spares it would compile it again."""
_LARGE = 2_000
"""The work of a program whose native code takes far longer to make than a rehearsal."""


class Verdict(enum.Enum):
    REACHED = enum.auto()
    NOT_REACHED = enum.auto()
    UNKNOWN = enum.auto()


class _Stop(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def reach(m: Machine, *, is_needed: bool) -> Verdict:
    """Whether this call of the function comes to the end of the code so far. A last call that misses has been made."""
    state = m.fallback
    if state.session is None or m.b.replaying:
        return Verdict.UNKNOWN
    state.rehearsal = state.rehearsal or Rehearsal(m, state.session)
    steps = max(_STEPS, _STEPS_PER_OPERATION * m.effort.operations)
    return state.rehearsal.reach(steps if state.session.rehearses and (is_needed or state.calls) else _FIRST_STEPS)


def look_for_traps(m: Machine) -> None:
    """Before native code is made of much installed code. It would be wasted if this call came to a refusal in it."""
    state = m.fallback
    if state.has_traps and m.effort.work > _LARGE and (state.has_packages or any(state.home)):
        reach(m, is_needed=True)


def spare_misses(m: Machine, reason: CompileError) -> None:
    """Have Python make an installed call whole, if a library's loop in it has stopped the rehearsal.

    Each of its calls into Python would cost a version, and that loop is no faster here than in the library.
    """
    state, session, profile = m.fallback, m.fallback.session, m.fallback.profile
    stuck_at = state.rehearsal.stuck_at if state.rehearsal else None
    if not (session and stuck_at and is_library_line(stuck_at[-1])) or m.derivatives or profile.is_worth_more:
        return
    if not session.has_acted():
        around = (x for x in state.guards if x.may_call and stuck_at[: len(x.position)] == x.position)
        _make_whole(m, next((x for x in around if x.is_installed), None), reason)


def spare_divergence(m: Machine, reason: CompileError) -> None:
    """Before installed code has Python run more of itself: have Python make the widest call around that has no loop.

    What Python does to the package's objects may yet force that, once the calls inside can no longer be taken back.
    """
    if m.fallback.session and not m.derivatives and not m.fallback.profile.is_worth_more:
        around = (x for x in m.fallback.guards if x.may_call and x.is_installed and not x.has_loops)
        _make_whole(m, next(around, None), reason)


def _make_whole(m: Machine, guard: Guard | None, reason: CompileError) -> None:
    session, profile = m.fallback.session, m.fallback.profile
    if guard and session and session.forget_inside(guard.key, in_place=True):
        profile.delegated[guard.key] = reason
        profile.too_large.add(guard.key)
        raise Learnt


class Rehearsal:
    def __init__(self, m: Machine, session: Session) -> None:
        self.m, self.session = m, session
        self.steps, self.most, self.seconds, self.since = 0, 0, 0.0, 0.0
        """Of loops, over all tries."""
        self._begin()

    def _begin(self) -> None:
        self.session.rewind()
        self.values: dict[Value, Any] = {}
        self.done: dict[Region, list[Statement]] = {self.m.b.root: []}
        """For each region that it is in, the statements that have run."""
        self.ended: tuple[Statement, Verdict] | None = None
        self.stuck_at: Position | None = None
        """Where it ran out of steps or time."""
        self.copies: list[tuple[CallSite, np.ndarray[Any, Any], bytes]] = []
        """Of borrowed arrays, each with what it held."""

    def reach(self, most: int) -> Verdict:
        m, session, regions = self.m, self.session, self.m.known.open_regions()
        if not self._can_go_on(regions) or (self.stuck_at is not None and self.most < _STEPS <= most):
            self._begin()
        if self.ended:
            return self.ended[1]
        self.values.update(zip(regions[0].parameters, m.inputs.examples))
        session.prepare(ownership.so_far(m))
        self.most, self.since, session.is_rehearsal = most, time.perf_counter(), True
        try:
            with session.entered(), np.errstate(all="ignore"):
                for region in regions:
                    if region not in self.done:
                        self._enter(region, regions)
                    self._finish(region)
        except _Stop as stop:
            return stop.verdict
        finally:
            session.is_rehearsal = False
            self.seconds += time.perf_counter() - self.since
        return Verdict.REACHED

    def _can_go_on(self, regions: Sequence[Region]) -> bool:
        """Whether what has run is still the start of the program."""
        for (region, done), now in zip(self.done.items(), (*regions, None)):
            if region is not now or region.statements[len(done) - 1 : len(done)] != done[-1:]:
                return False
        return not self.ended or any(self.ended[0] in region.statements for region in self.done)

    def _enter(self, region: Region, regions: Sequence[Region]) -> None:
        b = self.m.b
        condition, start = b.entrances.get(region, (None, None))
        if condition is not None and bool(self._get(condition[0]) > 0) != condition[1]:
            raise _Stop(Verdict.NOT_REACHED)
        given: list[Any] = [np.int64(0)] * region.repeats
        if len(region.parameters) > len(given):
            if start is None or region.parent is None:
                raise _Stop(Verdict.UNKNOWN)
            with b.inside(scratch := Region(region.parent)):
                first = start()
            for outer in regions[: regions.index(region)]:
                self._finish(outer)
            for s in scratch.statements:
                self._statement(s, self.values)
            copied = not region.repeats  # as for a derivative
            given += [x.copy(order="K") if copied and isinstance(x, np.ndarray) else x for x in map(self._get, first)]
        self.values.update(zip(region.parameters, given))
        self.done[region] = []

    def _get(self, x: Value, values: dict[Value, Any] | None = None) -> Any:
        if isinstance(x, Const):
            return x.value
        try:
            return values[x] if values and x in values else self.values[x]
        except KeyError:
            raise _Stop(Verdict.UNKNOWN) from None

    def _finish(self, region: Region) -> None:
        done = self.done[region]
        for s in region.statements[len(done) :]:
            try:
                self._statement(s, self.values)
            except Miss:
                if region is self.m.b.region and s is region.statements[-1] and _is_probe(s):
                    return
                raise Learnt from None
            except _Stop as stop:
                self.ended = s, stop.verdict
                raise
            done.append(s)

    def _statement(self, s: Statement, values: dict[Value, Any]) -> None:
        operands = [self._get(x, values) for x in s.operands]
        routine = s.attributes.get("routine")
        if s.op is ops.GRAD or (s.op is ops.CALL and s["callee"].body in self.m.known.open_regions()):
            raise _Stop(Verdict.UNKNOWN)
        if s.op.effect is Effect.RAISE and s.op is not ops.EFFECT:
            if s.op is ops.CHECK and (operands[0] or isinstance(s["fault"], Caution)):
                return
            if s.op is ops.CHECK and isinstance(trap := s["fault"], Trap):
                miss = trap.exception(())
                miss.position = s.position
                self.session.recover(miss)
                raise Learnt
            raise _Stop(Verdict.NOT_REACHED)
        try:
            if isinstance(routine, Python) and not routine.keeps:
                results = self._in_python(s, routine, operands)
            else:
                scope = dict(values) if s.op is ops.CALL else values
                results = step(s, operands, functools.partial(self._region, scope))
        except (_Stop, Learnt, CompileError):
            raise
        except CAUGHT as error:
            if ownership.site_of(s) and not any(record.result is error for record in self.session.journal):
                raise  # a fault of ours, after which the call may have been made
            raise _Stop(Verdict.NOT_REACHED if routine else Verdict.UNKNOWN) from None
        values.update(zip(s.results, results))

    def _region(self, values: dict[Value, Any], region: Region, given: Sequence[Any]) -> list[Any]:
        if region.parameters:
            self.steps += len(region.statements) + 1
            seconds = self.seconds + time.perf_counter() - self.since
            if self.steps > self.most or seconds > _SECONDS * max(self.most / _STEPS, 1):
                self.session.rehearses &= self.most < _STEPS  # the next would get no further
                self.stuck_at = region.statements[-1].position if region.statements else ()
                raise _Stop(Verdict.UNKNOWN)
        values.update(zip(region.parameters, given))
        for s in region.statements:
            self._statement(s, values)
        return [self._get(x, values) for x in region.yields]

    def _in_python(self, s: Statement, routine: Python, operands: list[Any]) -> Sequence[Any]:
        site, start = routine.function, time.perf_counter()
        for lender, array, contents in self.copies if isinstance(site, CallSite) else ():
            if array.tobytes() != contents:
                lender.behaviour.lends = True
                raise Learnt
        given = [x.copy(order="K") if isinstance(x, np.ndarray) else x for x in operands]
        try:
            results = [x.copy() for x in routine.conformed(site(*given), *given)]
        finally:  # the time of a conversation grows with the square of its length, so that counts
            self.since += 0.0 if isinstance(routine, Exchange) else time.perf_counter() - start
        if isinstance(site, CallSite):
            del self.copies[:-64]
            self.copies += [(site, results[k], results[k].tobytes()) for k in ownership.results_of(site, "borrowed")]
        return results


def _is_probe(s: Statement) -> bool:
    site = ownership.site_of(s)
    return site is not None and not site.options
