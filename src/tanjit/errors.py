"""Places in the user's source, and the error that points at them."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import linecache
import os
import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any


class Line(int):
    """A line number that knows its file and function."""

    file: str
    function: str
    written: str = ""
    """What it said when it was compiled, if that is known. Its file may have been edited since."""
    is_in_callee: bool = False
    """It stands for a place in tanjit's own Python, which it calls. Positions leave out the lines of that."""

    def __new__(cls, number: int, file: str = "<ir>", function: str = "<ir>", written: str = "") -> Line:
        line = super().__new__(cls, number)
        line.file, line.function, line.written = file, function, written
        return line

    @property
    def text(self) -> str:
        return (self.written or linecache.getline(self.file, self)).strip()


Position = tuple[Line, ...]
"""A line and the calls that lead to it, outermost first."""


class Innermost(Line):
    """The last line of a position, which remembers the rest."""

    position: Position

    @staticmethod
    def of(position: Position) -> Innermost:
        line = Innermost(position[-1], position[-1].file, position[-1].function, position[-1].written)
        line.position = position
        return line


class Reverse(tuple[Line, ...]):
    """The position of a statement in the reverse part of a gradient."""


class Rare(tuple[Line, ...]):
    """The position of a statement that seldom runs, and is not worth the time that vector code takes to compile."""


def in_callee(position: Position) -> Position:
    """An equal position, for the code of tanjit's own that is called there."""
    if not position or position[-1].is_in_callee:
        return position
    line = Line(position[-1], position[-1].file, position[-1].function, position[-1].written)
    line.is_in_callee = True
    return type(position)((*position[:-1], line))


LABEL = re.compile(r"[\w.-]+:\d+(?: > [\w.-]+:\d+)*(?: \(reverse\))?", re.ASCII)
LABELLED_FILES: contextvars.ContextVar[dict[str, str] | None] = contextvars.ContextVar("labelled", default=None)
"""While this is set, it has the name of each file in labels so far, and no two files get the same."""


def label(position: Position) -> str:
    """`fit.py:31 > model.py:14 (reverse)`: a position in characters that are safe in any comment or quoted name."""
    places = (f"{_name_in_labels(x.file)}:{x:d}" for x in position)
    return " > ".join(places) + (" (reverse)" if position and isinstance(position, Reverse) else "")


def _name_in_labels(file: str) -> str:
    name, taken = re.sub(r"[^\w.-]", "_", os.path.basename(file) or "_", flags=re.ASCII), LABELLED_FILES.get()
    if taken is not None and file not in taken:
        options = itertools.chain([name], (f"{name}-{k}" for k in itertools.count(2)))
        taken[file] = next(x for x in options if x not in taken.values())
    return name if taken is None else taken[file]


class UnknownValueWarning(UserWarning):
    """A compile-time function got None for a value that is known only at run time."""


class PythonCallWarning(UserWarning):
    """A long call of a compiled function has spent most of its time in calls that Python makes."""


class SettingError(ValueError):
    """An environment variable has a bad value."""


class CompileError(Exception):
    """Code that tanjit cannot compile: the cause, where it is, and a way out."""

    def __init__(self, cause: str, remedy: str = "", position: Position = ()) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.position = cause, remedy, position

    def __reduce__(self) -> tuple[Any, ...]:
        return CompileError, (self.cause, self.remedy, self.position)

    def __str__(self) -> str:
        lines = self.position[::-1]
        places = [f"{os.path.basename(line.file)}:{int(line)} in {line.function}" for line in lines]
        width = max(map(len, places), default=0)
        chain = [f"  {place:{width}}    {line.text}".rstrip() for place, line in zip(places, lines)]
        return "\n".join(filter(None, [self.cause, *chain, self.remedy]))


PACKAGE = os.path.dirname(__file__) + os.sep
REPORT_FAULTS = True
"""The tests turn this off, so that a fault of ours can never pass for a refusal."""


FAULTS = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


@contextlib.contextmanager
def reporting_faults(position: Callable[[], Position] = tuple) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        if (refusal := as_refusal(error)) is None:
            raise
        refusal.position = position()
        raise refusal from None


def as_refusal(error: Exception) -> CompileError | None:
    """For an exception that the compiler itself ran into, and did not mean to raise."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not REPORT_FAULTS or isinstance(error, SettingError) or not frame.f_code.co_filename.startswith(PACKAGE):
        return None
    if isinstance(error, RecursionError):
        return CompileError("this is nested too deeply to compile", "Use a loop.")
    place = f"{frame.f_code.co_filename.removeprefix(PACKAGE)}:{frame.f_lineno}"
    cause = f"the compiler failed on this, with {type(error).__name__} at {place}: {error}"
    return CompileError(cause, "That is a fault of tanjit's. Write the line another way, and report it.")
