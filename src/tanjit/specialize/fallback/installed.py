"""How much of an installed package is compiled. Its user can't rewrite it, and much of it is off the numerical path."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from tanjit.core.faults import Fault
from tanjit.core.nodes import FALSE, Value
from tanjit.errors import CompileError
from tanjit.lib.python.collections import original_of
from tanjit.lib.registry import is_registered
from tanjit.lib.values import Number, dtype_of, is_data, is_number
from tanjit.naming import module_name
from tanjit.specialize.fallback.guards import Guard, package_of_callee
from tanjit.specialize.fallback.handover import stable_part
from tanjit.specialize.fallback.state import LIBRARIES, MOST_WORK, Learnt, Trap, file_of, package_of, place_of
from tanjit.specialize.interpreter.machine import Activation, Machine
from tanjit.specialize.values import objects
from tanjit.specialize.values.objects import Growing, Obj, Term

UNTAKEN_BUDGET = 2_000
"""Work on another package, on a path that may never be taken."""
_FOREIGN_BUDGET = 8_000
_LEAST_BUDGET = 100
_ENOUGH_CALLS = 12
_COARSE_BUDGET = 2_000
SPARSE = "scipy.sparse._"


def giving_up(m: Machine, operands: tuple[Value, ...], fault: Fault) -> tuple[tuple[Value, ...], Fault]:
    """A check for a limit of compiled code's, such as ints of 64 bits. A user can't make a package keep to it."""
    caller = caller_of(m)
    if caller is None or caller.package in ("", "numpy", "scipy"):
        return operands, fault
    if type(fault) is not Fault or not m.may_call_python():
        return operands, fault
    if fault.kind is OverflowError and caller.is_whole:
        trap = m.fallback.deferred(CompileError("an int does not fit in 64 bits"))
    elif fault.kind is CompileError and operands[0] is not FALSE and not m.derivatives:
        trap = m.fallback.deferred(CompileError(*fault.args[:2]))
    else:
        return operands, fault
    return (operands[:1], trap) if isinstance(trap, Trap) else (operands, fault)


def keeps_originals(m: Machine) -> bool:
    """Whether SciPy is to make and work on the sparse matrices here. Ours may store the same matrix in another way.

    An installed function that was given to `jit` may rely on that, and gains little from ours but a derivative.
    """
    caller = caller_of(m)
    is_installed = caller is not None and caller.package in m.fallback.home and caller.package not in ("", *LIBRARIES)
    return is_installed and not m.derivatives and m.may_call_python()


def before_reading(m: Machine, obj: Obj) -> None:
    """Of an object from outside, for the first time."""
    if obj.source and module_name(original_of(obj.stands_for)).startswith(SPARSE) and keeps_originals(m):
        m.fallback.profile.shared.add(stable_part(obj.source))
        raise Learnt


def budget_of(guard: Guard) -> int | None:
    package = package_of_callee(guard.fn)
    if package in ("", "tanjit"):
        return None
    m, state = guard.m, guard.m.fallback
    taken = next((x.region for x in (guard, *state.guards[::-1]) if x.key in state.profile.reached), None)
    if package not in state.home and m.is_conditional(taken) and state.session:
        return UNTAKEN_BUDGET
    if guard.is_strict and package not in (*state.home, *LIBRARIES):
        return MOST_WORK
    if not guard.may_call or m.derivatives or is_registered(guard.fn):
        return None
    if state.session and state.session.must_compile(guard.key):
        return None
    left = max(state.patience(m.effort), _LEAST_BUDGET)
    if package in state.home and _has_enough_calls(m):
        return min(left, _COARSE_BUDGET)
    is_foreign = package not in (*state.home, *LIBRARIES) and not state.profile.is_worth_more
    return min(left, _FOREIGN_BUDGET) if is_foreign else left


def classified(m: Machine, activation: Activation, values: Sequence[Term]) -> Activation:
    """Say whose code a call is, and whether it goes to Python whole if any of it must."""
    package, state = package_of(file_of(activation.definition)), m.fallback
    activation.package = package
    activation.is_strict |= bool(m.stack) and m.stack[-1].is_strict
    if package not in ("", "tanjit", *LIBRARIES) and (m.derivatives or not m.may_call_python()):
        state.has_packages = True
    kinds = {parameter.kind for parameter in activation.definition.parameters}
    is_generic = {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD} <= kinds
    activation.is_wrapper = package == "tanjit" or is_generic
    is_top = all(x.is_wrapper for x in m.stack)
    if package != "tanjit" and is_top:
        state.home.add(package)
    if package and package != "tanjit" and not is_top and (package not in state.home or _has_enough_calls(m)):
        keeps_derivative = m.derivatives and package not in LIBRARIES and _holds_floats(m, tuple(values), set())
        is_resumed = type(activation) is not Activation  # no call is left that could go whole
        activation.is_whole = not (keeps_derivative or is_resumed or place_of(m.stack)[-1:] in state.profile.piecemeal)
    activation.is_whole |= bool(package) and (caller := caller_of(m)) is not None and caller.is_whole
    return activation


def caller_of(m: Machine) -> Activation | None:
    return next((x for x in reversed(m.stack) if x.package != "tanjit"), None)


def _has_enough_calls(m: Machine) -> bool:
    """Past some number of calls into Python, or some work, more of them gain nothing.

    The answer for a place never changes once Python has been called from inside it.
    """
    profile, place = m.fallback.profile, place_of(m.stack)
    is_spent = not m.derivatives and m.fallback.patience(m.effort) <= 0
    if is_spent and not any(key.place[: len(place)] == place for key, _ in profile.behaviours):
        profile.coarse[place] = True
    return profile.coarse.setdefault(place, len(profile.behaviours) > _ENOUGH_CALLS)


def _holds_floats(m: Machine, x: Term, seen: set[Obj]) -> bool:
    for leaf in objects.leaves(x):
        if isinstance(leaf, Growing) or (is_data(leaf) and not _is_literal(leaf) and dtype_of(leaf).kind in "fc"):
            return True
        if isinstance(leaf, Obj) and leaf not in seen:
            seen.add(leaf)
            if _holds_floats(m, m.store.contents.get(leaf), seen):
                return True
    return False


def _is_literal(x: Term) -> bool:
    return is_number(x) and not isinstance(x, Number)
