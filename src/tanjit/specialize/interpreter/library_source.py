"""Compile the installed Python of NumPy, SciPy and the standard library, where there is no rule for it.

The user did not write that code, so a refusal inside it is a refusal of the call that entered it, by the name that the
user knows.
"""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable
from types import CellType, FunctionType

import numpy as np

from tanjit.analysis.effects import nested
from tanjit.core import ops
from tanjit.core.boundary.classes import is_compiled, is_ours
from tanjit.core.boundary.interface import Fixed
from tanjit.errors import CompileError, Line, Position
from tanjit.frontend.lower import lower
from tanjit.lib.internals import replacement_of, replacement_of_native
from tanjit.lib.values import NeedsConstant
from tanjit.naming import in_library
from tanjit.specialize.boundary.constexpr import call_table
from tanjit.specialize.interpreter.inlining import binding_error, call_code, defaults_of
from tanjit.specialize.interpreter.library_frames import FILES, is_library_line
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Term

_MOST_OPERATIONS = 40_000
"""For one call. What takes more is a solver with many methods, some part of which would be refused in the end."""
_DESIGNS = ("scipy.signal._filter_design", "scipy.signal._fir_filter_design", "scipy.special._orthogonal")
"""They make tables from a few settings, mostly in ways that would be refused. Python tries first, floats and all."""
_WRAPPERS = (type(np.concatenate), type(functools.cache(abs)))
"""NumPy's dispatch on other libraries' arrays, and a cache. Neither changes what a library's function gives."""
_REMEDY = "Write it in NumPy and name that with `tj.overload`. `tj.callback` can run it, but has no derivative."


def _home(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))


def source_of(fn: object) -> FunctionType | None:
    """The function to compile for a call of `fn`."""
    while isinstance(fn, _WRAPPERS):
        fn = getattr(fn, "__wrapped__", None)
    if not isinstance(fn, FunctionType):
        return replacement_of_native(fn)
    return fn if is_compiled(fn) or (in_library(_home(fn)) and not is_ours(_home(fn))) else None


def source_behind_rule(fn: object) -> FunctionType | None:
    """What to try where the rule for `fn` refuses."""
    function = source_of(fn)
    return None if is_compiled(function) else function


def is_inside(m: Machine) -> bool:
    """Whether the innermost line that is not ours is a library's."""
    return bool(m.b.position) and is_library_line(m.b.position[-1])


def call_source(
    m: Machine, function: FunctionType, name: str, args: tuple[Term, ...], keywords: dict[str, Term]
) -> Term:
    if is_compiled(function):
        # Another release may call what we replace in another way, and a `TypeError` would then be untrue.
        if is_inside(m) and (reason := binding_error(function, args, keywords)):
            raise CompileError(f"this release has a private call that is not known: {reason}")
        return call_code(m, KnownFunction(function, Fixed(function)), args, keywords)
    compiled = functools.partial(_call, m, function, name, args, keywords)
    if _home(function).startswith(_DESIGNS) and function.__qualname__.isidentifier() and function.__name__[0] != "_":
        return first_of(m, functools.partial(call_table, m, function, args, keywords), compiled)
    return compiled()


def first_of(m: Machine, usual: Callable[[], Term], other: Callable[[], Term]) -> Term:
    """Two ways to compile one pure call. If both are refused, the reason is that of the first."""
    depth, position, contents, calls = len(m.stack), m.b.position, dict(m.store.contents), m.fallback.calls
    try:
        return usual()
    except CompileError as refusal:
        is_for_caller = isinstance(refusal, PastLimit) or (isinstance(refusal, NeedsConstant) and m.unrollable)
        if is_for_caller or m.fallback.calls != calls:  # a call that Python has made can't be made again
            raise
        refusal.position = refusal.position or m.b.position
        del m.stack[depth:]
        m.b.position, m.store.contents = position, contents
        try:
            return other()
        except PastLimit:  # of a call around this one, which may yet allow more
            raise
        except CompileError:
            raise refusal from None


def _call(m: Machine, function: FunctionType, name: str, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    if is_inside(m):
        return _inline(m, function, args, keywords)
    region, position, start = m.b.region, m.b.position, len(m.b.region.statements)
    try:
        with m.effort.within(_MOST_OPERATIONS):
            return _inline(m, function, args, keywords)
    except CompileError as error:
        if isinstance(error, PastLimit) and m.effort.is_spent:
            raise
        kind = NeedsConstant if isinstance(error, NeedsConstant) else CompileError
        cause = "its source is too large" if isinstance(error, PastLimit) else error.cause
        raise kind(*_of_call(name, position, cause, error.remedy, error.position or m.b.position)) from None
    finally:
        for s in (inner for outer in region.statements[start:] for inner in nested(outer)):
            if s.op is ops.CHECK and s["fault"].kind is CompileError:
                cause, remedy = (*s["fault"].args, "")[:2]
                cause, remedy, s.position = _of_call(name, position, cause, remedy, s.position)
                s.attributes["fault"] = dataclasses.replace(s["fault"], args=(cause, remedy))


def _of_call(name: str, call: Position, cause: str, remedy: str, position: Position) -> tuple[str, str, Position]:
    """A refusal at `position`, as the user should see it. One in a function of theirs stays as it is."""
    if len(position) > len(call) and not is_library_line(position[-1]):
        return cause, remedy, position
    if len(position) <= len(call):
        return f"`{name}` can't be compiled: {cause}", remedy or _REMEDY, call
    place = f"{os.path.basename(position[-1].file)}:{position[-1]:d}"
    return (
        f"`{name}` can't be compiled: at {place} of its source, {cause}",
        remedy if "`tj." in remedy else _REMEDY,
        call,
    )


def _inline(m: Machine, function: FunctionType, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    code = function.__code__
    FILES.add(code.co_filename)
    captured = dict(zip(code.co_freevars, function.__closure__ or ()))
    if replacement := replacement_of(function):
        ours, names = replacement
        given = Fields.of({name: m.inputs.of_library(captured[name].cell_contents) for name in names})
        position = m.b.position
        m.b.position = (*position, Line(code.co_firstlineno, code.co_filename, code.co_name))
        result = m.call(ours, *([m.store.new(dict, given)] if names else []), *args, **keywords)
        m.b.position = position
        return result
    if captured and not hasattr(function, "__wrapped__"):  # what it captures may change, unlike a decorator's settings
        return call_code(m, KnownFunction(function, Fixed(function)), args, keywords)
    definition = lower(function).definition
    defaults = Fields.of({name: m.inputs.of_library(x) for name, x in defaults_of(function).items()})
    cells = (m.store.new(CellType, m.inputs.of_library(captured[name].cell_contents)) for name in definition.captures)
    return call_code(m, Func(definition, defaults, tuple(cells)), args, keywords)
