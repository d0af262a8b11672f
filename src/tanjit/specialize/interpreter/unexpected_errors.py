"""A `with`, a `finally` or an `except Exception` in an installed package is first compiled as if nothing in it raised.

Each check in its body would be a way out to the handler, and again for each such statement around it. That can be most
of a library's code. So the checks are traps, and the first one to fail has the statement compiled in full.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from tanjit.core.faults import Fault
from tanjit.core.nodes import FALSE, Value
from tanjit.errors import CompileError, Position
from tanjit.specialize.fallback.profile import Key
from tanjit.specialize.fallback.state import FromPython, Learnt, Trap, place_of
from tanjit.specialize.interpreter.machine import DeadEnd, Machine
from tanjit.specialize.values.objects import Term, leaves

_NAME = "try"
_MOST_SURPRISES = 2
"""After so many, the program evidently does raise and catch."""


class CertainError(NamedTuple):
    """An error that every run of the body ends in."""

    fault: Fault
    details: Sequence[Value]
    position: Position


def is_unexpected(m: Machine, classes: Term) -> bool:
    state, owner = m.fallback, next((x.package for x in reversed(m.stack) if x.package != "tanjit"), "")
    if not (owner and state.can_rerun and state.session and {Exception, BaseException} & set(leaves(classes))):
        return False
    return (
        _key(m) not in state.profile.reached and sum(x.name == _NAME for x in state.profile.reached) < _MOST_SURPRISES
    )


def _key(m: Machine) -> Key:
    return Key(place_of(m.stack)[m.fallback.outside_journal :], _NAME, ())


def without_handler(m: Machine, body: Callable[[], Term], classes: tuple[type, ...]) -> Term | CertainError:
    b, key, region, outer = m.b, _key(m), m.b.region, m.b.on_check
    trap = Trap.of(key, CompileError("an exception is raised where none was before", ""), delegates=False)
    certain = []

    def on_check(condition: Value, details: Sequence[Value], fault: Fault) -> None:
        if fault.kind is not CompileError and issubclass(fault.kind, classes):
            if condition is FALSE and b.region is region:
                certain.append((CertainError(fault, details, b.position), dict(m.store.contents)))
                raise DeadEnd
            if isinstance(fault, FromPython):  # it has been seen to happen
                m.fallback.profile.reached.add(key)
                raise Learnt
            details, fault = (), trap
        b.pass_check(outer, condition, details, fault)

    try:
        with b.handling(classes, on_check):
            end = m.attempt(lambda: {0: body()}, conditional=False)
    except DeadEnd:
        end = None
    if end is not None:
        return cast(Term, end[0])
    if not certain:
        raise DeadEnd
    raised, m.store.contents = certain[-1]
    return raised
