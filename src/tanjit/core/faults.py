"""What a failed check raises. The message is put together only then, from the check's operands."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, NoReturn

import numpy as np

from tanjit.core.boundary.interface import Plan
from tanjit.core.boundary.results import assemble, text
from tanjit.errors import CompileError, Position


@dataclass(frozen=True)
class Fault:
    kind: type[BaseException]
    args: tuple[Any, ...] = ()
    """Constants, templates and `Payload`s. In a string, `{0}` stands for the first operand; `(0,)` is that operand
    itself, as a Python number or an array."""
    recover: Callable[[Sequence[Any], Sequence[Any]], object] | None = None
    """What to do before it is raised, given the operands and the interface's `touched` objects."""

    def exception(self, details: Sequence[Any]) -> BaseException:
        numbers = [x.item() if isinstance(x, np.generic) else x for x in details]
        try:
            args = [assemble(x.plan, details) if isinstance(x, Payload) else _fill(x, numbers) for x in self.args]
        except IndexError:  # a device hands back only numbers
            cause = f"a `{self.kind.__name__}` is raised with an array in it, which this back end can't bring back"
            return CompileError(cause, "Put numbers in the exception, or use backend='cpu'.")
        return self.kind(*args)


@dataclass(frozen=True, eq=False)
class Payload:
    """An argument of an exception that is made of the check's operands, as a result is of the program's."""

    plan: Plan
    revive: Callable[[Sequence[Any]], Any]
    """Gives it to a handler in compiled code, from the operands."""


@dataclass(frozen=True)
class Caution(Fault):
    """Of a check that only warns. `transforms/autodiff/cautions.py` rewrites those, so native code never sees one."""


@dataclass(frozen=True)
class IfActive(Caution):
    """It counts only once a derivative is taken by something that the check's other operands depend on.

    With `CompileError` for its kind, it refuses that derivative.
    """


TOO_DEEP = Fault(RecursionError, ("maximum recursion depth exceeded",))
MAX_DEPTH = 2000
"""Of recursive calls. On the CPU, Python's own limit holds where that is higher."""


def _fill(template: Any, numbers: list[Any]) -> Any:
    if isinstance(template, str):
        return text(template, *numbers)
    return (
        numbers[template[0]]
        if type(template) is tuple and len(template) == 1 and type(template[0]) is int
        else template
    )


def literal(plain: str) -> str:
    """A template that gives exactly `plain`."""
    return plain.replace("{", "{{").replace("}", "}}")


def traceback_of(position: Position, traceback: TracebackType | None = None) -> TracebackType | None:
    """A traceback with one frame for each line, as if Python had run them on its way to `traceback`."""
    for line in reversed(position):
        tree, scope = ast.parse("frame = here()"), dict[str, Any](here=sys._getframe)
        for node in ast.walk(tree):  # with no columns, which would underline the wrong part of the user's line
            vars(node).update(lineno=int(line), end_lineno=int(line), col_offset=-1, end_col_offset=-1)
        exec(compile(tree, "", "exec").replace(co_filename=line.file, co_name=line.function), scope)
        frame = scope.pop("frame")
        traceback = TracebackType(traceback, frame, frame.f_lasti, int(line))  # IPython hangs on an index of -1
    return traceback


def raise_at(
    sites: Sequence[tuple[Fault, Position]], status: int, details: Sequence[Any], touched: Sequence[Any]
) -> NoReturn:
    """Raise for the check that failed, which `status` counts from 1."""
    raise_fault(*sites[status - 1], details, touched)


def raise_fault(fault: Fault, position: Position, details: Sequence[Any], touched: Sequence[Any]) -> NoReturn:
    if fault.recover:
        fault.recover(details, touched)
    error = fault.exception(details)
    if isinstance(error, CompileError):
        error.position = position
    raise error.with_traceback(traceback_of(position, error.__traceback__))
