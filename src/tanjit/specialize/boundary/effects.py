"""`print`, `logging` and `warnings.warn`: Python does them, when and only when the line is reached."""

from __future__ import annotations

import contextlib
import functools
import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.core.boundary import notices
from tanjit.core.boundary.interface import Fixed, sources_in
from tanjit.core.boundary.results import assemble
from tanjit.core.types import List
from tanjit.errors import CompileError, Position
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import declare
from tanjit.lib.values import Array, Number
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.stdlib import warning_filters
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Term

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")


def _in_python(fn: Callable[..., Any], m: Machine, /, *args: Term, **keywords: Term) -> None:
    """Have Python call `fn` on copies of the values, for its effect alone."""
    outputs = Outputs(m, by_value=True)
    plan = outputs.plan((args, m.store.new(dict, Fields.of(keywords))))
    if not all(isinstance(source, Fixed) for source in sources_in(plan)):
        raise CompileError("a function that is an argument can't be printed or logged", "Pass its `__name__`.")
    if any(isinstance(x.type, List) for x in outputs.values):
        raise CompileError("a list of run-time length can't be printed or logged", "Make an array of it.")

    def run(*values: Any) -> None:
        positional, named = assemble(plan, values)
        fn(*positional, **named)

    call_python(
        m.b, run, [Array(x) if x.is_memory else Number(x, weak=False) for x in outputs.values], None, effectful=True
    )


def _warn_at(position: Position, message: Any, category: Any = None, stacklevel: int = 1, **_: Any) -> None:
    notices.warn_now(message, position[: max(len(position) - max(stacklevel, 1), 0) + 1], category or UserWarning)


@handles(warnings.warn, passive=True)
def _warn(m: Machine, *args: Term, **keywords: Term) -> None:
    _in_python(functools.partial(_warn_at, m.b.position) if m.b.position else warnings.warn, m, *args, **keywords)


@handles(logging.getLogger)
def _get_logger(m: Machine, name: Term = None) -> logging.Logger:
    if not isinstance(name, str | None):
        raise CompileError("the name of a logger must be a constant string", "Get the logger before the call.")
    return logging.getLogger(name)


@handles(np.errstate)
def _errstate(m: Machine, **settings: Term) -> Term:
    if not all(setting in ("ignore", "warn", None) for setting in settings.values()):
        raise CompileError("np.errstate can only 'ignore' or 'warn' here", "Test the result with np.isfinite.")
    return m.call(contextlib.nullcontext)


for _function in (
    print,
    *warning_filters.IN_PYTHON,
    *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS),
):
    declare(_function, handler=functools.partial(_in_python, _function), passive=True)
