"""The compiler's warnings. Code from the cache is not compiled, so they are kept with it and issued again."""

from __future__ import annotations

import contextlib
import contextvars
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from tanjit.errors import Position


class Notice(NamedTuple):
    message: str
    category: type[Warning]
    file: str
    line: int

    def issue(self) -> None:
        warnings.warn_explicit(*self)


_issued: contextvars.ContextVar[list[Notice]] = contextvars.ContextVar("issued")


def warn(message: str, category: type[Warning], position: Position) -> None:
    """Warn, at the innermost line, of something in the code that is being compiled."""
    file, line = (position[-1].file, int(position[-1])) if position else ("<compiled code>", 0)
    notice = Notice(message, category, file, line)
    _issued.get([]).append(notice)
    notice.issue()


@contextlib.contextmanager
def recording() -> Iterator[list[Notice]]:
    token = _issued.set([])
    try:
        yield _issued.get()
    finally:
        _issued.reset(token)
