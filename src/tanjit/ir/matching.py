"""What the patterns of `match` ask of their subject. They are compiled as they are written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

COMPILED = True
_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def is_sequence(subject: Any) -> bool:
    return isinstance(subject, Sequence) and not isinstance(subject, (str, bytes, bytearray))


def is_mapping(subject: Any) -> bool:
    return isinstance(subject, Mapping)


def positional_names(kind: type, count: int) -> tuple[str | None, ...]:
    """The attributes that the first `count` patterns in `kind(...)` stand for. None is the subject itself."""
    names = getattr(kind, "__match_args__", (None,) if issubclass(kind, _MATCH_THEMSELVES) else ())
    if count > len(names):
        raise TypeError(f"{kind.__name__}() accepts {len(names)} positional sub-patterns ({count} given)")
    return names
