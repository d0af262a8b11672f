"""`print`, `logging` and `warnings.warn`: Python does them, when and only when the line is reached."""

from __future__ import annotations

import functools
import logging
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tanjit.core.boundary import notices
from tanjit.core.boundary.interface import Fixed, sources_in
from tanjit.core.boundary.results import assemble
from tanjit.core.types import List
from tanjit.errors import CompileError, Position
from tanjit.ir import intrinsics
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import declare
from tanjit.lib.values import type_of
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python import managers
from tanjit.specialize.python.stdlib import warning_filters
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Term

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


def _in_python(fn: Callable[..., Any], m: Machine, /, *args: Term, **keywords: Term) -> None:
    """Have Python call `fn` on copies of the values, for its effect alone."""
    _ask_python(m, fn, None, args, keywords)


def _ask_python(
    m: Machine, fn: Callable[..., Any], like: Term, args: tuple[Term, ...], keywords: dict[str, Term]
) -> Any:
    outputs = Outputs(m, by_value=True)
    plan = outputs.plan((args, m.store.new(dict, Fields.of(keywords))))
    if not all(isinstance(source, Fixed) for source in sources_in(plan)):
        raise CompileError("a function that is an argument can't be printed or logged", "Pass its `__name__`.")
    if any(isinstance(x.type, List) for x in outputs.values):
        raise CompileError("a list of run-time length can't be printed or logged", "Make an array of it.")

    def run(*values: Any) -> Any:
        positional, named = assemble(plan, values)
        return fn(*positional, **named)

    return call_python(m.b, run, outputs.as_arguments(), like, effectful=True)


def _warn_at(position: Position, message: Any, category: Any = None, stacklevel: int = 1, **_: Any) -> None:
    notices.warn_now(message, position[: max(len(position) - max(stacklevel, 1), 0) + 1], category or UserWarning)


def _is_raised(warn: Callable[..., None], *args: Any, **keywords: Any) -> bool:
    try:
        warn(*args, **keywords)
    except Warning:
        return True
    return False


@handles(warnings.warn, passive=True)
def _warn(m: Machine, message: Term, category: Term = None, *args: Term, **keywords: Term) -> None:
    """A filter may make an exception of it. Inside a `try`, compiled code raises that itself, so that it is caught."""
    warn = functools.partial(_warn_at, m.b.position) if m.b.position else warnings.warn
    if not m.b.handled:
        return _in_python(warn, m, message, category, *args, **keywords)

    def throw(text: Term) -> Term:
        is_made = issubclass(type_of(text), Warning)
        return m.call(intrinsics.throw, text if is_made else m.call(category or UserWarning, text))

    is_raised = _ask_python(m, functools.partial(_is_raised, warn), False, (message, category, *args), keywords)
    m.choose(is_raised.value, lambda: m.split(message, throw), lambda: None)
    return None


@handles(logging.getLogger)
def _get_logger(m: Machine, name: Term = None) -> logging.Logger:
    if not isinstance(name, str | None):
        raise CompileError("the name of a logger must be a constant string", "Get the logger before the call.")
    return logging.getLogger(name)


@handles(np.printoptions, np.set_printoptions)
def _print_options(m: Machine, *args: Term, **settings: Term) -> NoReturn:
    m.fallback.profile.has_print_options = True
    raise CompileError("only Python can set NumPy's print options", "Set them before the call.")


@handles(np.errstate)
def _errstate(m: Machine, **settings: Term) -> Term:
    if not all(setting in ("ignore", "warn", None) for setting in settings.values()):
        raise CompileError("np.errstate can only 'ignore' or 'warn' here", "Test the result with np.isfinite.")
    return m.call(managers.errstate)


for _function in (
    print,
    *warning_filters.IN_PYTHON,
    *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS),
):
    declare(_function, handler=functools.partial(_in_python, _function), passive=True)
