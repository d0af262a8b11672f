"""Decide which call Python is to make, when something in it can't be compiled.

In the user's code it is the one operation. In another package it is the whole call, as the user wrote it, except where
that would lose a derivative. A function whose own statements are at fault goes whole, unless it was given to `jit`.
"""

from __future__ import annotations

import builtins
import contextlib
import copy
import dataclasses
import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.core.boundary.classes import is_ours
from tanjit.core.faults import Fault
from tanjit.core.nodes import FALSE, Region, Value, const
from tanjit.core.routines import Python, Routine
from tanjit.core.types import FLOAT
from tanjit.errors import FAULTS, PACKAGE, CompileError, as_refusal
from tanjit.ir import cfg, intrinsics
from tanjit.ir.nodes import Definition
from tanjit.lib.python.collections import original_of
from tanjit.lib.registry import is_registered
from tanjit.lib.values import Array, NeedsConstant, Number, Throw, dtype_of, is_data, is_number, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.fallback import opaque, rehearsal
from tanjit.specialize.fallback.emission import call_in_python
from tanjit.specialize.fallback.handover import is_stable, stable_part
from tanjit.specialize.fallback.outcomes import Outcome, Unknown
from tanjit.specialize.fallback.profile import Key, Place, StrictError
from tanjit.specialize.fallback.rehearsal import Verdict
from tanjit.specialize.fallback.session import CallPoint, Journaled
from tanjit.specialize.fallback.site import CallSite
from tanjit.specialize.fallback.state import (
    MOST_WORK,
    STANDARD,
    Learnt,
    Trap,
    file_of,
    package_of,
    package_of_class,
    place_of,
)
from tanjit.specialize.interpreter.machine import Activation, Machine
from tanjit.specialize.interpreter.numerical_folding import fold_numerical, is_numerical
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values import objects
from tanjit.specialize.values.held import (
    Held,
    Method,
    UnknownType,
    is_iterated_by_python,
    is_opaque,
    is_opaque_constant,
    refusal_of,
)
from tanjit.specialize.values.objects import DECLINED, Func, Growing, KnownFunction, Obj, Term

_UNTAKEN_BUDGET = 2_000
"""Work on another package, on a path that may never be taken."""
_FOREIGN_BUDGET = 8_000
_SEARCH_BUDGET = 5_000
"""For finding further refusals."""
_LEAST_BUDGET = 100
_ENOUGH_CALLS = 12
_COARSE_BUDGET = 2_000
_WORTH_REMEMBERING = 200
_LARGE_STORE = 256
_LIBRARIES = ("numpy", "scipy", STANDARD)
_NUMPYS_RULES = os.path.join(PACKAGE, "lib", "numpy")
_SPARSE = "scipy.sparse._"
_OF_THE_FRAME = (eval, exec, globals, locals, super, sys._getframe, inspect.currentframe, inspect.stack, np.errstate)
_OF_IDENTITY = (id, operator.is_, operator.is_not, np.shares_memory, np.may_share_memory, builtins.memoryview)
_OF_MEMORY = (np.ndarray.setflags, np.ndarray.resize, setattr, delattr)
_MEMORY_ATTRIBUTES = ("base", "ctypes", "data", "flags", "strides", "__array_interface__")
_SYNTAX = (
    intrinsics.apply, intrinsics.formatted, intrinsics.is_in, intrinsics.join_text, intrinsics.load,
    intrinsics.make_dict, intrinsics.store, intrinsics.throw, intrinsics.unpack,
)  # fmt: skip
Native = Callable[..., Term]


class Guard:
    """A call that is being compiled, with all that it takes to go back to its start."""

    def __init__(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> None:
        self.m, self.fn, self.args, self.keywords = m, fn, args, keywords
        self.may_call, self.is_strict = m.may_call_python(), not m.may_call_python()
        region, self.region, self.stack = m.b.region, m.b.region, m.stack
        self.depth, self.position, self.operations = len(m.stack), m.b.position, m.effort.operations
        self.place = place_of(m.stack)
        self.sizes = len(region.statements), len(region.shared), len(m.inputs.originals), len(m.windows)
        self.known = region.known.by_newest.copy()
        may_fail = _is_code(fn) or m.fallback.calls or any(map(is_opaque, args))
        self.contents = m.store.contents.copy() if may_fail or len(m.store.contents) < _LARGE_STORE else None

    @functools.cached_property
    def key(self) -> Key:
        return _key(self.place, self.fn, self.args, self.keywords)

    @property
    def is_installed(self) -> bool:
        """Whether the callee is of a package other than NumPy, SciPy and the standard library."""
        return _package(self.fn) not in ("", "tanjit", *_LIBRARIES)

    @property
    def has_loops(self) -> bool:
        """Whether the callee's own code has one, or the code that is being compiled is in one that the call began."""
        opened = self.m.known.open_regions()
        if any(region.repeats for region in opened[opened.index(self.region) + 1 :]):
            return True
        return len(self.stack) > self.depth and bool(cfg.loops(self.stack[self.depth].definition.ir))

    def has_compiled_twin(self) -> bool:
        """Whether the code so far has this very call compiled, as in an earlier iteration of an unrolled loop.

        The next version would have Python make both, and the first would then get the result of the second.
        """
        opened = self.m.known.open_regions()

        def is_kept(region: Region) -> bool:
            if region in opened or region.parent is None:
                return True
            return any(region in s.regions for s in region.parent.statements) and is_kept(region.parent)

        earlier = self.m.fallback.compiled.get(self.place, ())
        return any(_key(self.place, *call[1:]) == self.key and is_kept(call[0]) for call in earlier)

    def settled(self) -> Guard:
        """For keeping, after the call."""
        self.stack, self.contents = [copy.copy(x) for x in self.stack[: self.depth]], None
        return self

    def roll_back(self) -> bool:
        """False if only a new start can undo what has been done."""
        m, region, (statements, shared, originals, windows) = self.m, self.region, self.sizes
        del m.stack[self.depth :], m.windows[windows:]
        m.b.position = self.position
        if self.contents is None or (m.b.on_effect and len(region.statements) > statements):
            return False
        if any(obj.box for obj in self.contents):
            return False
        dropped = set(region.statements[statements:])
        del region.statements[statements:]
        for helper in m.helpers.values() if dropped and region is m.b.root else ():  # they may use what is dropped
            helper.outlined.clear()
        while len(region.shared) > shared:
            region.shared.popitem()
        region.loaded.clear()
        region.known.by_newest, m.store.contents = self.known.copy(), self.contents.copy()
        loaded = (x for contents in list(m.inputs.originals.values())[originals:] for x in objects.leaves(contents))
        values = (
            x.items
            if isinstance(x, Growing)
            else x.ref
            if isinstance(x, Array)
            else getattr(x, "value", getattr(x, "box", None))
            for x in loaded
        )
        return not any(getattr(x, "statement", None) in dropped for x in values)

    def delegate(self, reason: CompileError, expected: Outcome | None = None) -> Term:
        is_lookup = self.fn is getattr and len(self.args) == 2 and is_opaque_constant(self.args[0])
        if is_lookup and (method := opaque.bound_method(self.args[0], str(self.args[1]))) is not DECLINED:
            return method
        if (result := opaque.on_each_path(self.m, self.fn, self.args, self.keywords)) is not DECLINED:
            return result
        fn, args = opaque.as_python_has_it(self.m, self.fn, self.args)
        return call_in_python(self.m, self.key, reason, fn, args, self.keywords, expected)


def _key(place: Place, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Key:
    operands = (*map(_described, args), *(f"{name}={_described(x)}" for name, x in keywords.items()))
    return Key(place, opaque.name_of_call(fn, args), operands)


def _described(x: Term) -> str:
    if isinstance(x, Array):
        return f"{x.ref.dtype}[{x.ref.rank}]"
    return repr(x) if isinstance(x, str) else "opaque " * is_opaque(x) + type_of(x).__name__


def guarded(m: Machine, native: Native, fn: Term, /, *args: Term, **keywords: Term) -> Term:
    """What `native` makes of the call, or else a call into Python."""
    state = m.fallback
    if state.makers and id(fn) in state.makers and isinstance(fn, objects.Partial):
        with state.using(fn):
            return native(m, fn, *args, **keywords)
    if state.refusals and m.effort.work > state.search_ends:
        raise PastLimit("there may be more")  # those that were found take its place
    if not _is_delegable(m, fn, args, keywords):
        with _asking_identity(m) if _is_among(fn, _OF_IDENTITY) else contextlib.nullcontext():
            return native(m, fn, *args, **keywords)
    guard, profile = Guard(m, fn, args, keywords), state.profile
    if guard.may_call and profile.delegated and guard.key in profile.delegated:
        return _delegated(guard, profile.delegated[guard.key])
    if guard.may_call and state.session and state.session.delegated and guard.key in state.session.delegated:
        return _delegated(guard, state.session.delegated[guard.key])
    if guard.may_call and state.session and _is_code(fn) and any(map(is_opaque, (*args, *keywords.values()))):
        if reason := state.session.made_whole(guard.key):
            return _delegated(guard, reason)
        state.session.entered_opaque.add(guard.key)
    guard.may_call = guard.may_call and not (profile.undelegable and guard.key in profile.undelegable)
    if guard.may_call and objects.is_constant(fn) and module_name(fn).startswith(_SPARSE) and keeps_originals(m):
        return _delegated(
            guard, CompileError("an installed function gets SciPy's own sparse matrices", "", m.b.position)
        )
    budget, calls = _budget(guard) if state.can_rerun else None, state.calls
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
    if budget == _UNTAKEN_BUDGET:
        return _if_taken(guard, reason, native)
    may_fold = is_numerical(fn) and state.calls == calls and guard.roll_back()
    if may_fold and (table := fold_numerical(m, fn, args, keywords, learning=True)) is not objects.DECLINED:
        return table
    if not guard.may_call:
        _go_piecemeal(guard)
        return _refused(guard, reason)
    if state.session and not state.session.forget_inside(guard.key, in_place=state.calls > calls):
        if budget is None:
            _go_piecemeal(guard, *state.guards)  # what has run inside it has run inside those too
            raise reason
        profile.undelegable.add(guard.key)  # it is only large
        raise Learnt
    is_undone = guard.roll_back() and not guard.has_compiled_twin()
    profile.too_large.update([guard.key] * (budget is not None))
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
    if isinstance(error, CompileError):
        if isinstance(error, StrictError) or (isinstance(error, NeedsConstant) and _is_worth_unrolling(guard)):
            raise error
        reason = error
    elif guard.may_call and not _is_code(guard.fn) and (x := opaque.first_within(m, operands)) is not None:
        reason = refusal_of(x)  # what a rule makes of an object that it does not know can't be trusted
    elif isinstance(error, Throw) and isinstance(error.error, OverflowError) and guard.may_call and _package(guard.fn):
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
    is_spent = _package(guard.fn) not in ("", "tanjit") and m.fallback.patience(m.effort) <= 0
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


def giving_up(m: Machine, operands: tuple[Value, ...], fault: Fault) -> tuple[tuple[Value, ...], Fault]:
    """A check for a limit of compiled code's, such as ints of 64 bits. A user can't make a package keep to it."""
    caller = _caller(m)
    if (
        type(fault) is not Fault
        or caller is None
        or caller.package in ("", "numpy", "scipy")
        or not m.may_call_python()
    ):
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
    caller = _caller(m)
    is_installed = caller is not None and caller.package in m.fallback.home and caller.package not in ("", *_LIBRARIES)
    return is_installed and not m.derivatives and m.may_call_python()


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


def before_reading(m: Machine, obj: Obj) -> None:
    """Of an object from outside, for the first time."""
    if obj.source and module_name(original_of(obj.stands_for)).startswith(_SPARSE) and keeps_originals(m):
        m.fallback.profile.shared.add(stable_part(obj.source))
        raise Learnt


def _budget(guard: Guard) -> int | None:
    package = _package(guard.fn)
    if package in ("", "tanjit"):
        return None
    m, state = guard.m, guard.m.fallback
    taken = next((x.region for x in (guard, *state.guards[::-1]) if x.key in state.profile.reached), None)
    if package not in state.home and m.is_conditional(taken) and state.session:
        return _UNTAKEN_BUDGET
    if guard.is_strict and package not in (*state.home, *_LIBRARIES):
        return MOST_WORK
    if not guard.may_call or m.derivatives or is_registered(guard.fn):
        return None
    if state.session and state.session.must_compile(guard.key):
        return None
    left = max(state.patience(m.effort), _LEAST_BUDGET)
    if package in state.home and _has_enough_calls(m):
        return min(left, _COARSE_BUDGET)
    is_foreign = package not in (*state.home, *_LIBRARIES) and not state.profile.is_worth_more
    return min(left, _FOREIGN_BUDGET) if is_foreign else left


def _if_taken(guard: Guard, reason: CompileError, native: Native) -> Term:
    m = guard.m
    is_undone = guard.roll_back()
    if is_undone and rehearsal.reach(m, is_needed=bool(m.derivatives)) is not Verdict.REACHED:
        m.fail(Trap.of(guard.key, reason, delegates=False))
    m.fallback.profile.reached.add(guard.key)
    if not is_undone:
        raise Learnt
    return guarded(m, native, guard.fn, *guard.args, **guard.keywords)


def _is_code(fn: Term) -> bool:
    return isinstance(fn, KnownFunction | Func) or (isinstance(fn, type) and not in_library(module_name(fn)))


def _package(fn: Term) -> str:
    if isinstance(fn, Func):
        return package_of(file_of(fn.definition))
    fn = fn.function if isinstance(fn, KnownFunction) else fn
    if isinstance(fn, FunctionType):
        return package_of(fn.__code__.co_filename)
    if is_ours(module_name(fn)):
        return "tanjit"
    return package_of_class(fn) if isinstance(fn, type) else ""


def _is_delegable(m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> bool:
    caller = _caller(m)
    if caller is None or caller.is_whole:
        return False
    is_step = _is_among(fn, (iter, next)) and any(map(is_iterated_by_python, args[:1]))
    if caller is not m.stack[-1] and not (is_step or any(map(is_opaque, (fn, *args, *keywords.values())))):
        return False
    if caller is not m.stack[-1] and _is_numerical_rule(m.stack[-1]) and any(map(_is_opaque_array, args)):
        return False  # it may hold strings or records, of which the rule knows nothing
    if fn is intrinsics.apply and args:
        return _is_delegable(m, args[0].function if isinstance(args[0], objects.Partial) else args[0], (), {})
    if is_opaque(fn) or isinstance(fn, Method):
        return True
    if _is_code(fn):
        return _package(fn) != "tanjit" and not all(x.is_wrapper for x in m.stack)
    if not objects.is_constant(fn) or not callable(fn) or isinstance(fn, Definition) or _is_among(fn, _OF_THE_FRAME):
        return False
    if is_ours(module_name(fn)) or is_ours(module_name(type(fn))):
        return _is_among(fn, _SYNTAX)
    first = args[0] if args else None
    if _is_among(fn, _OF_IDENTITY):  # a copy would give another answer
        return any(map(is_opaque, args)) or (fn is id and isinstance(first, Obj) and bool(first.source))
    if isinstance(first, Array):
        return not _is_among(fn, _OF_MEMORY) and not (fn is getattr and args[1:2] and args[1] in _MEMORY_ATTRIBUTES)
    return bool(args) or fn not in (vars, dir)


def _is_numerical_rule(activation: Activation) -> bool:
    return file_of(activation.definition).startswith(_NUMPYS_RULES)


def _is_opaque_array(x: Term) -> bool:
    return is_opaque(x) and issubclass(x.stands_for, np.ndarray)


def _is_among(fn: object, functions: tuple[Any, ...]) -> bool:
    return any(fn is other for other in functions)


def classified(m: Machine, activation: Activation, values: Sequence[Term]) -> Activation:
    """Say whose code a call is, and whether it goes to Python whole if any of it must."""
    package, state = package_of(file_of(activation.definition)), m.fallback
    activation.package = package
    activation.is_strict |= bool(m.stack) and m.stack[-1].is_strict
    if package not in ("", "tanjit", *_LIBRARIES) and (m.derivatives or not m.may_call_python()):
        state.has_packages = True
    kinds = {parameter.kind for parameter in activation.definition.parameters}
    is_generic = {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD} <= kinds
    activation.is_wrapper = package == "tanjit" or is_generic
    is_top = all(x.is_wrapper for x in m.stack)
    if package != "tanjit" and is_top:
        state.home.add(package)
    if package and package != "tanjit" and not is_top and (package not in state.home or _has_enough_calls(m)):
        keeps_derivative = m.derivatives and package not in _LIBRARIES and _holds_floats(m, tuple(values), set())
        is_resumed = type(activation) is not Activation  # no call is left that could go whole
        activation.is_whole = not (keeps_derivative or is_resumed or place_of(m.stack)[-1:] in state.profile.piecemeal)
    activation.is_whole |= bool(package) and (caller := _caller(m)) is not None and caller.is_whole
    return activation


def _caller(m: Machine) -> Activation | None:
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
