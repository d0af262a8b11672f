"""Warnings at the user's lines. Code from the cache is not compiled, so the compiler's are kept and issued again."""

from __future__ import annotations

import contextlib
import contextvars
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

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
    notice = Notice(message, category, *_place(position))
    _issued.get([]).append(notice)
    notice.issue()


_REGISTRIES: dict[str, dict[Any, Any]] = {}
"""For each file, the warnings that were shown, so that a loop does not repeat them."""


def warn_now(message: Any, position: Position, category: type[Warning] = UserWarning) -> None:
    """Warn, at the innermost line, of something that running code has met."""
    file, line = _place(position)
    warnings.warn_explicit(message, category, file, line, registry=_REGISTRIES.setdefault(file, {}))


def _place(position: Position) -> tuple[str, int]:
    return (position[-1].file, int(position[-1])) if position else ("<compiled code>", 0)


@contextlib.contextmanager
def recording() -> Iterator[list[Notice]]:
    token = _issued.set([])
    try:
        yield _issued.get()
    finally:
        _issued.reset(token)
