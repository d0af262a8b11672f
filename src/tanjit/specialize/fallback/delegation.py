"""Decide which call Python is to make, when something in it can't be compiled.

In the user's code it is the one operation. In another package it is the whole call, as the user wrote it, except where
that would lose a derivative. A function whose own statements are at fault goes whole, unless it was given to `jit`.
"""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import inspect
import operator
import os
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.core.boundary.classes import is_ours
from tanjit.core.nodes import const
from tanjit.core.routines import Python, Routine
from tanjit.core.types import FLOAT
from tanjit.errors import FAULTS, PACKAGE, CompileError, as_refusal
from tanjit.ir import intrinsics
from tanjit.ir.nodes import Definition
from tanjit.lib.values import Array, NeedsConstant, Number, Throw
from tanjit.naming import module_name
from tanjit.specialize.fallback import opaque, rehearsal
from tanjit.specialize.fallback.guards import Guard, is_code, package_of_callee
from tanjit.specialize.fallback.handover import is_stable
from tanjit.specialize.fallback.installed import SPARSE, UNTAKEN_BUDGET, budget_of, caller_of, keeps_originals
from tanjit.specialize.fallback.outcomes import Unknown
from tanjit.specialize.fallback.profile import StrictError
from tanjit.specialize.fallback.rehearsal import Verdict
from tanjit.specialize.fallback.session import CallPoint, Journaled
from tanjit.specialize.fallback.site import CallSite
from tanjit.specialize.fallback.state import Learnt, Trap, file_of, place_of
from tanjit.specialize.interpreter.machine import Activation, Machine
from tanjit.specialize.interpreter.numerical_folding import fold_numerical, is_numerical
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values import objects
from tanjit.specialize.values.held import (
    Held,
    Method,
    UnknownType,
    is_among,
    is_iterated_by_python,
    is_opaque,
    refusal_of,
)
from tanjit.specialize.values.objects import Obj, Term

_SEARCH_BUDGET = 5_000
"""For finding further refusals."""
_WORTH_REMEMBERING = 200
_NUMPYS_RULES = os.path.join(PACKAGE, "lib", "numpy")
_OF_THE_FRAME = (eval, exec, globals, locals, super, sys._getframe, inspect.currentframe, inspect.stack, np.errstate)
_OF_IDENTITY = (id, operator.is_, operator.is_not, np.shares_memory, np.may_share_memory, builtins.memoryview)
_OF_MEMORY = (np.ndarray.setflags, np.ndarray.resize, setattr, delattr)
_MEMORY_ATTRIBUTES = ("base", "ctypes", "data", "flags", "strides", "__array_interface__")
_SYNTAX = (
    intrinsics.apply, intrinsics.formatted, intrinsics.is_in, intrinsics.join_text, intrinsics.load,
    intrinsics.make_dict, intrinsics.store, intrinsics.throw, intrinsics.unpack,
)  # fmt: skip
Native = Callable[..., Term]


def guarded(m: Machine, native: Native, fn: Term, /, *args: Term, **keywords: Term) -> Term:
    """What `native` makes of the call, or else a call into Python."""
    state = m.fallback
    if state.makers and id(fn) in state.makers and isinstance(fn, objects.Partial):
        with state.using(fn):
            return native(m, fn, *args, **keywords)
    if state.refusals and m.effort.work > state.search_ends:
        raise PastLimit("there may be more")  # those that were found take its place
    if not _is_delegable(m, fn, args, keywords):
        with _asking_identity(m) if is_among(fn, _OF_IDENTITY) else contextlib.nullcontext():
            return native(m, fn, *args, **keywords)
    guard, profile = Guard(m, fn, args, keywords), state.profile
    if guard.may_call and (reason := _earlier_reason(guard)):
        return _delegated(guard, reason)
    guard.may_call = guard.may_call and not (profile.undelegable and guard.key in profile.undelegable)
    if guard.may_call and objects.is_constant(fn) and module_name(fn).startswith(SPARSE) and keeps_originals(m):
        cause = "an installed function gets SciPy's own sparse matrices"
        return _delegated(guard, CompileError(cause, "", m.b.position))
    budget, calls = budget_of(guard) if state.can_rerun else None, state.calls
    state.guards.append(guard)
    try:
        with state.in_installed_code(m.effort, budget) if budget is not None else contextlib.nullcontext():
            result = native(m, fn, *args, **keywords)
        if guard.may_call and state.session:
            state.compiled.setdefault(guard.place, []).append((guard.region, fn, args, keywords))
        if guard.may_call and isinstance(result, Obj | objects.Composite) and _makes_stand_ins(fn):
            state.makers.setdefault(id(result), (result, guard.settled()))
        elif guard.may_call and isinstance(result, Array) and guard.is_installed:
            state.makers[id(result)] = result, guard.settled()
        return result
    except PastLimit:
        if budget is None or m.effort.is_spent:
            raise
        reason = CompileError(f"`{guard.key.name}` is too large to compile", "", guard.position)
    except (CompileError, Throw, *FAULTS) as error:
        reason, budget = _reason(guard, error), None
    finally:
        state.guards.pop()
    if budget == UNTAKEN_BUDGET:
        return _if_taken(guard, reason, native)
    may_fold = is_numerical(fn) and state.calls == calls and guard.roll_back()
    if may_fold and (table := fold_numerical(m, fn, args, keywords, learning=True)) is not objects.DECLINED:
        return table
    if not guard.may_call:
        _go_piecemeal(guard)
        return _refused(guard, reason)
    return _given_up(guard, reason, is_too_large=budget is not None, has_calls=state.calls > calls)


def _earlier_reason(guard: Guard) -> CompileError | None:
    """Why Python is to make the call, if an earlier attempt has found that out. Most calls never need their key."""
    session, profile = guard.m.fallback.session, guard.m.fallback.profile
    if profile.delegated and guard.key in profile.delegated:
        return profile.delegated[guard.key]
    if session and session.delegated and guard.key in session.delegated:
        return session.delegated[guard.key]
    if session and is_code(guard.fn) and any(map(is_opaque, (*guard.args, *guard.keywords.values()))):
        if reason := session.made_whole(guard.key):
            return reason
        session.entered_opaque.add(guard.key)
    return None


def _given_up(guard: Guard, reason: CompileError, *, is_too_large: bool, has_calls: bool) -> Term:
    """Have Python make a call that has been compiled in part. With `has_calls`, that part has calls into Python."""
    m, state, profile = guard.m, guard.m.fallback, guard.m.fallback.profile
    if state.session and not state.session.forget_inside(guard.key, in_place=has_calls):
        if not is_too_large:
            _go_piecemeal(guard, *state.guards)  # what has run inside it has run inside those too
            raise reason
        profile.undelegable.add(guard.key)
        raise Learnt
    is_undone = guard.roll_back() and not guard.has_compiled_twin()
    if is_too_large:
        profile.too_large.add(guard.key)
    if not is_undone or m.effort.operations - guard.operations > _WORTH_REMEMBERING:
        profile.delegated[guard.key] = reason
    if not is_undone:
        raise Learnt
    if state.session:
        state.session.delegated[guard.key] = reason
    return _delegated(guard, reason)


@contextlib.contextmanager
def _asking_identity(m: Machine) -> Iterator[None]:
    """If the user's question can't be compiled, no call round it may give Python copies of arrays that share memory."""
    try:
        yield
    except CompileError:
        for guard in m.fallback.guards if m.stack and not m.stack[-1].package else ():
            operands = (x for term in (*guard.args, *guard.keywords.values()) for x in objects.leaves(term))
            roots = [root_of(x.ref) for x in operands if isinstance(x, Array)]
            guard.may_call &= len(set(roots)) == len(roots)
        raise


def _go_piecemeal(guard: Guard, *around: Guard) -> None:
    """If installed code can't go to Python whole, start again and let single operations of it go."""
    piecemeal = guard.m.fallback.profile.piecemeal
    if not guard.is_strict and guard.is_installed and guard.place[-1:] not in piecemeal:
        piecemeal.update(x.place[-1:] for x in (guard, *around) if x.is_installed)
        raise Learnt


def _makes_stand_ins(fn: Term) -> bool:
    if not objects.is_constant(fn) or is_ours(module_name(fn)):
        return False
    return isinstance(fn, type) or module_name(fn) not in ("builtins", "_operator", "")


def _reason(guard: Guard, error: Exception) -> CompileError:
    """Why the call can't be compiled. An error that is no such reason is raised again."""
    m, operands = guard.m, (*guard.args, *guard.keywords.values())
    is_overflow = isinstance(error, Throw) and isinstance(error.error, OverflowError)
    if isinstance(error, CompileError):
        if isinstance(error, StrictError) or (isinstance(error, NeedsConstant) and _is_worth_unrolling(guard)):
            raise error
        reason = error
    elif guard.may_call and not is_code(guard.fn) and (x := opaque.first_within(m, operands)) is not None:
        reason = refusal_of(x)  # what a rule makes of an object that it does not know can't be trusted
    elif guard.may_call and is_overflow and package_of_callee(guard.fn):
        reason = CompileError("an int does not fit in 64 bits")
    elif not isinstance(error, Throw) and guard.may_call and (fault := as_refusal(error)):
        reason = fault
    else:
        raise error
    reason.position = reason.position or m.b.position
    return reason


def _is_worth_unrolling(guard: Guard) -> bool:
    """Whether a loop around the call is to give it the constant that it needs, at a copy of it for each iteration."""
    m = guard.m
    is_spent = package_of_callee(guard.fn) not in ("", "tanjit") and m.fallback.patience(m.effort) <= 0
    return bool(m.unrollable) and not (is_spent and guard.may_call and not m.derivatives)


def _delegated(guard: Guard, reason: CompileError) -> Term:
    profile = guard.m.fallback.profile
    try:
        return guard.delegate(reason)
    except CompileError as error:
        if error.position:  # the rehearsal has come upon it
            raise
        profile.undelegable.add(guard.key)
        if session := guard.m.fallback.session:
            session.delegated.pop(guard.key, None)
        if profile.delegated.pop(guard.key, None):
            raise Learnt from None
        raise reason from None


def _refused(guard: Guard, reason: CompileError) -> Term:
    """Go on, with a result of unknown type, to find the other refusals."""
    m = guard.m
    if guard.is_strict and not m.fallback.is_strict:
        raise StrictError(reason.cause, reason.remedy, reason.position)
    if not guard.is_strict or m.deferring:
        raise reason
    if not isinstance(reason, UnknownType):
        m.fallback.refusals.append(reason)
        m.fallback.search_ends = min(m.fallback.search_ends, m.effort.work + _SEARCH_BUDGET)
    if not guard.roll_back():
        raise reason
    return Held(Unknown, Number(const(0, FLOAT), weak=True))


@contextlib.contextmanager
def listing_refusals(m: Machine) -> Iterator[None]:
    try:
        yield
    except Exception:
        if not m.fallback.refusals:  # otherwise it may only follow from those
            raise
    if m.fallback.refusals:
        first, *others = {str(error): error for error in m.fallback.refusals}.values()
        remedy = "\n\n".join([first.remedy, *map(str, others)])
        raise CompileError(first.cause, remedy, first.position) if others else first


def journaled(m: Machine, routine: Routine) -> Routine:
    if type(routine) is not Python or routine.is_auxiliary or isinstance(routine.function, CallSite | Journaled):
        return routine
    is_library, is_random = routine.name.startswith(("np.", "scipy.")), "random" in routine.name
    is_pure, is_draw = is_library and not is_random, is_library and is_random and "seed" not in routine.name
    origin = CallPoint(place_of(m.stack), routine.name, m.b.position, is_pure, is_routine=True, is_draw=is_draw)
    return dataclasses.replace(routine, function=Journaled(routine.function, origin))


def require_original(m: Machine, array: Term, reason: CompileError) -> NoReturn:
    """What is asked of this array needs Python's own object. Start again with an opaque one if it can be, or refuse."""
    state = m.fallback
    for x in objects.leaves(array) if m.may_call_python() and not m.derivatives else ():
        root = root_of(x.ref) if isinstance(x, Array) else None
        source = dict(zip(m.b.root.parameters, m.inputs.sources)).get(root) if root else None
        if source and is_stable(source) and source not in state.profile.shared:
            state.profile.shared.add(source)
            raise Learnt
        if root in state.givers and not state.givers[root].is_needed_itself:
            state.givers[root].is_needed_itself = True
            raise Learnt
        state.remake(x, reason)
    raise reason


def _if_taken(guard: Guard, reason: CompileError, native: Native) -> Term:
    m = guard.m
    is_undone = guard.roll_back()
    if is_undone and rehearsal.reach(m, is_needed=bool(m.derivatives)) is not Verdict.REACHED:
        m.fail(Trap.of(guard.key, reason, delegates=False))
    m.fallback.profile.reached.add(guard.key)
    if not is_undone:
        raise Learnt
    return guarded(m, native, guard.fn, *guard.args, **guard.keywords)


def _is_delegable(m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> bool:
    caller = caller_of(m)
    if caller is None or caller.is_whole:
        return False
    is_step = is_among(fn, (iter, next)) and any(map(is_iterated_by_python, args[:1]))
    if caller is not m.stack[-1] and not (is_step or any(map(is_opaque, (fn, *args, *keywords.values())))):
        return False
    if caller is not m.stack[-1] and _is_numerical_rule(m.stack[-1]) and any(map(_is_opaque_array, args)):
        return False  # it may hold strings or records, of which the rule knows nothing
    if fn is intrinsics.apply and args:
        return _is_delegable(m, args[0].function if isinstance(args[0], objects.Partial) else args[0], (), {})
    if is_opaque(fn) or isinstance(fn, Method):
        return True
    if is_code(fn):
        return package_of_callee(fn) != "tanjit" and not all(x.is_wrapper for x in m.stack)
    if not objects.is_constant(fn) or not callable(fn) or isinstance(fn, Definition) or is_among(fn, _OF_THE_FRAME):
        return False
    if is_ours(module_name(fn)) or is_ours(module_name(type(fn))):
        return is_among(fn, _SYNTAX)
    first = args[0] if args else None
    if is_among(fn, _OF_IDENTITY):  # a copy would give another answer
        return any(map(is_opaque, args)) or (fn is id and isinstance(first, Obj) and bool(first.source))
    if isinstance(first, Array):
        return not is_among(fn, _OF_MEMORY) and not (fn is getattr and args[1:2] and args[1] in _MEMORY_ATTRIBUTES)
    return bool(args) or fn not in (vars, dir)


def _is_numerical_rule(activation: Activation) -> bool:
    return file_of(activation.definition).startswith(_NUMPYS_RULES)


def _is_opaque_array(x: Term) -> bool:
    return is_opaque(x) and issubclass(x.stands_for, np.ndarray)
