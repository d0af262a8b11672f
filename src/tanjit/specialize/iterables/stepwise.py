"""What is done with iterators that have no length, said in Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

COMPILED = True


def next_or(iterator: Iterator[Any], default: Any) -> Any:
    try:
        return iterator.__next__()
    except StopIteration:
        return default


def listed(items: Iterable[Any]) -> list[Any]:
    return [item for item in items]
