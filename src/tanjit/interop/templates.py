"""Take the arrays out of a nest of containers and objects, and put others in their places.

    ([x, 3], Model(w=y))      <=>      ([hole(0), 3], Model(w=hole(1))), [x, y]

A template has no other kind of value in it than compiled code takes, so it is simply passed as an argument.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from tanjit.core.boundary.classes import attributes_of, blank, is_plain_class, store

_HOLE = "\0array "


def hole(k: int) -> str:
    return f"{_HOLE}{k}"


def filling(x: Any, arrays: Sequence[Any]) -> Any:
    return arrays[int(x.removeprefix(_HOLE))] if _is_hole(x) else x


def _is_hole(x: Any) -> bool:
    return type(x) is str and x.startswith(_HOLE)


def split(nest: Any, is_array: Callable[[Any], bool]) -> tuple[Any, list[Any]]:
    arrays: list[Any] = []

    def take(x: Any) -> str:
        arrays.append(x)
        return hole(len(arrays) - 1)

    return _replaced(nest, is_array, take, {}), arrays


def filled(template: Any, arrays: Sequence[Any]) -> Any:
    return _replaced(template, _is_hole, lambda x: filling(x, arrays), {})


def _replaced(x: Any, wanted: Callable[[Any], bool], change: Callable[[Any], Any], copies: dict[int, Any]) -> Any:
    def part(y: Any) -> Any:
        return _replaced(y, wanted, change, copies)

    kind: Any = type(x)
    if wanted(x):
        return change(x)
    if kind is tuple or (isinstance(x, tuple) and hasattr(x, "_fields")):
        return tuple.__new__(kind, map(part, x))
    if id(x) in copies or not (kind in (list, dict, SimpleNamespace) or is_plain_class(kind)):
        return copies.get(id(x), x)
    copy = copies[id(x)] = blank(kind)
    if kind is list:
        copy.extend(map(part, x))
    elif kind is dict:
        copy.update(zip(x, map(part, x.values())))
    else:
        for name, value in attributes_of(x).items():
            store(copy, name, part(value))
    return copy
