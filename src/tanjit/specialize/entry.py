"""Specialise a function for one call."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit import progress
from tanjit.core.boundary.interface import Argument, Built, Fixed, Interface, Question, Sized, Source
from tanjit.core.boundary.results import choose
from tanjit.core.nodes import Function, Program
from tanjit.core.symbolic.facts import Facts
from tanjit.core.target import PORTABLE, Target
from tanjit.errors import CompileError, Position, label, reporting_faults
from tanjit.lib import registry
from tanjit.specialize.arrays import object_arrays, records, windows
from tanjit.specialize.boundary import sharing, write_back
from tanjit.specialize.boundary.containers.outside import OutsideContainers
from tanjit.specialize.boundary.inputs import Inputs, OnDevice
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.fallback import delegation, installed, ownership, rehearsal
from tanjit.specialize.fallback.profile import Profile
from tanjit.specialize.fallback.session import Session
from tanjit.specialize.fallback.state import Fallback, Learnt
from tanjit.specialize.functions.lifting import lift
from tanjit.specialize.interpreter import calls
from tanjit.specialize.interpreter.interception import InterceptingBuilder
from tanjit.specialize.interpreter.machine import ChangedInList, Machine
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.python import global_variables
from tanjit.specialize.registry import OVERLOADS
from tanjit.specialize.values.origins import Origins, Restart
from tanjit.specialize.values.store import Store

registry.load_required()
for _part in ("arrays", "boundary", "derivatives", "interpreter", "iterables", "python", "typed_ir"):
    registry.load(f"{__package__}.{_part}")
_NATIVE_COST = 2_000
"""The least that making native code counts for, as work. For a large program it costs as much as specialising did."""
_MOST_WASTE = 40_000
"""Of work on attempts that are given up in installed packages. Those have much that is off the numerical path.

Once half of it is gone, it is the limit of each further attempt too.
"""
_TOO_LARGE = (
    "the installed code that this calls is too large to compile, with all that its types depend on",
    "Call it outside the compiled function, or give it a shorter form with `tj.overload` or `tj.custom_vjp`.",
)


@dataclass(frozen=True)
class Specialized:
    program: Program
    interface: Interface
    examples: list[Any]
    """The value of each of the program's parameters in this call."""
    consulted: Sequence[Any] = ()
    """The objects of Python's that the specialiser looked at."""
    questions: Sequence[Question] = ()
    is_general: bool = False
    """It assumes less than a function's first version would."""


def specialize(
    function: Any,
    name: str,
    args: Sequence[Any],
    keywords: dict[str, Any],
    *,
    static: Collection[Source] = (),
    volatile: Collection[Source] = (),
    speculate: bool = True,
    target: Target = PORTABLE,
    strict: bool = True,
    profile: Profile | None = None,
    session: Session | None = None,
) -> Specialized:
    kept_apart: set[type] = set()
    origins = (session and session.origins) or Origins(enabled=target.fast_loops or target.has_work_items)
    profile = profile or Profile()
    waste = session.waste if session else 0
    place: Position = ()
    while True:
        if waste > _MOST_WASTE:
            raise PastLimit(*_TOO_LARGE, place)
        b = InterceptingBuilder(Facts(speculate), target=target)
        interface = Interface(len(args) + len(keywords), tuple(keywords))
        inputs = Inputs(b, interface.assumptions, volatile, static, profile)
        fallback = Fallback(profile, session, target.reruns, strict or not target.reruns)
        inputs.may_rehearse = not fallback.is_strict
        m = Machine(b, inputs, Store(inputs.original), kept_apart=kept_apart, origins=origins, fallback=fallback)
        if waste > _MOST_WASTE // 2:
            m.effort.allowed = _MOST_WASTE
        try:
            program = _program(m, interface, function, name, args, keywords)
        except ChangedInList as changed:
            kept_apart.add(changed.args[0])
            continue
        except (Restart, CompileError) as error:
            if m.effort.work > m.effort.allowed:
                raise PastLimit(*_TOO_LARGE, b.position[:1]) from None
            origins.recover(error)
            waste -= m.effort.work * fallback.has_packages // 2  # a container that needs another form is progress
            continue
        except OnDevice:
            strict = True
            continue
        except Learnt:
            continue
        finally:
            waste += m.effort.work * fallback.has_packages
            place = b.position[:1] or place
            if session and fallback.rehearsal:
                session.rewind()
        if session and interface.rerun:
            _note_version(session, m)
        consulted = [x for x in inputs.consulted if id(x) not in m.known.private]
        is_general = bool(volatile) or not speculate
        return Specialized(program, interface, inputs.examples, consulted, inputs.questions, is_general)


def _note_version(session: Session, m: Machine) -> None:
    """This version may miss. The next one then starts from what it has learnt, and with its work counted as waste."""
    session.origins = m.origins
    if m.fallback.has_packages:
        session.waste += m.effort.work + _NATIVE_COST
    if any(m.fallback.home):
        session.installed_work += max(_NATIVE_COST, m.effort.work)


def _program(
    m: Machine, interface: Interface, function: Any, name: str, args: Sequence[Any], keywords: dict[str, Any]
) -> Program:
    b, inputs = m.b, m.inputs
    progress.now(lambda: f"reading {label(b.position) or 'its source'}")
    m.call = functools.partial(calls.call, m)
    inputs.containers = OutsideContainers(m)
    inputs.read_variable = functools.partial(global_variables.read, m)
    inputs.before_reading = functools.partial(installed.before_reading, m)
    b.journaled = functools.partial(delegation.journaled, m) if m.fallback.can_rerun else None
    b.giving_up = functools.partial(installed.giving_up, m) if m.fallback.can_rerun else None
    values = [inputs.load(Argument(k), x) for k, x in enumerate([*args, *keywords.values()])]
    outputs = Outputs(m)

    def run() -> dict[Any, Any]:
        result = m.call(
            inputs.load(Fixed(function), function), *values[: len(args)], **dict(zip(keywords, values[len(args) :]))
        )
        rehearsal.look_for_traps(m)
        interface.result = outputs.plan(result)
        if changes := write_back.changes(m, outputs):
            interface.result = Built((Fixed(0), interface.result, *changes), choose)
        return {}

    b.on_check = m.plain_check = functools.partial(write_back.check, m, interface)
    with reporting_faults(lambda: b.position), delegation.listing_refusals(m):
        m.attempt(run, conditional=False)
    inputs.containers.settle()
    sharing.keep_apart(m)
    object_arrays.keep_apart(m)
    inputs.watch_classes()
    inputs.assume(Sized(Fixed(OVERLOADS), len(OVERLOADS)))  # a new one may stand for something that was called
    b.root.yields = tuple(outputs.values)
    m.known.confirm()
    overlapping = inputs.overlapping()
    program = Program(Function(name, b.root), b.facts, overlapping, b.target, debug_nans=inputs.debug_nans)
    windows.confirm(program, m.windows)
    records.confirm(program, interface.result)
    program = lift(program)
    interface.rerun = ownership.settle(m, program) if m.fallback.can_rerun else None
    return program
