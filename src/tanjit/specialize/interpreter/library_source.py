"""Which of the libraries' own Python is compiled, where there is no rule for it."""

from __future__ import annotations

from types import FunctionType

from tanjit.core.boundary.classes import is_compiled
from tanjit.specialize.interpreter.machine import Machine


def source_of(m: Machine, fn: object) -> FunctionType | None:
    """The function to compile for a call of `fn`."""
    return fn if isinstance(fn, FunctionType) and is_compiled(fn) else None
