"""Places in the user's source, and the error that points at them."""

from __future__ import annotations

import linecache
import os
from typing import Any


class Line(int):
    """A line number that knows its file and function."""

    file: str
    function: str

    def __new__(cls, number: int, file: str = "<ir>", function: str = "<ir>") -> Line:
        line = super().__new__(cls, number)
        line.file, line.function = file, function
        return line

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self).strip()


Position = tuple[Line, ...]
"""A line and the calls that lead to it, outermost first."""


class UnknownValueWarning(UserWarning):
    """A compile-time function got None for a value that is known only at run time."""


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
