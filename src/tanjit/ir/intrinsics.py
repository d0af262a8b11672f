"""What Python does by syntax alone, as functions that a statement can call.

Their names are part of the stored text format.
"""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Iterable, Mapping
from types import CellType, FunctionType, new_class
from typing import Any, NoReturn

from tanjit.errors import CompileError
from tanjit.undefined import UNDEFINED as UNDEFINED
from tanjit.undefined import Marker

_Marker = Marker  # as stored pickles name it


def bound(value: Any, name: str) -> Any:
    if value is UNDEFINED:
        raise UnboundLocalError(f"cannot access local variable {name!r} where it is not associated with a value")
    return value


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def make_dict(*keys_and_values: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2]))


def unpack(values: Iterable[Any], count: int, star: int | None = None) -> tuple[Any, ...]:
    """Exactly `count` values; the one at `star`, if any, is a list of the surplus."""
    if star is None:
        items = tuple(itertools.islice(values, count + 1))
        if len(items) > count:
            raise ValueError(f"too many values to unpack (expected {count})")
        if len(items) < count:
            raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
        return items
    items = tuple(values)
    if len(items) < count - 1:
        raise ValueError(f"not enough values to unpack (expected at least {count - 1}, got {len(items)})")
    end = len(items) - (count - 1 - star)
    return (*items[:star], list(items[star:end]), *items[end:])


def apply(fn: Any, args: Iterable[Any], *keywords: Mapping[str, Any]) -> Any:
    """`fn(*args, **keywords[0], **keywords[1], ...)`."""
    merged: dict[str, Any] = {}
    for mapping in keywords:
        merged = dict(**merged, **mapping)
    return fn(*args, **merged)


def is_in(item: Any, container: Any) -> bool:
    return item in container


class Cursor:
    """A `for` loop's place in its iterable."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.iterator = iter(values)
        self.item: Any = UNDEFINED


def iterate(values: Iterable[Any]) -> Cursor:
    return Cursor(values)


def advance(cursor: Cursor) -> bool:
    """Move to the next item, if there is one."""
    cursor.item = next(cursor.iterator, UNDEFINED)
    return cursor.item is not UNDEFINED


def current(cursor: Cursor) -> Any:
    return cursor.item


def make_cell(value: Any) -> CellType:
    return CellType() if value is UNDEFINED else CellType(value)


def load(cell: CellType, name: str) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return bound(UNDEFINED, name)


def store(cell: CellType, value: Any) -> None:
    if value is UNDEFINED:
        del cell.cell_contents
    else:
        cell.cell_contents = value


def store_global(namespace: dict[str, Any], name: str, value: Any) -> None:
    """Assign to a name that is declared `global`, or delete it if `value` is undefined."""
    if value is not UNDEFINED:
        namespace[name] = value
    elif namespace.pop(name, UNDEFINED) is UNDEFINED:
        raise NameError(f"name {name!r} is not defined")


def make_class(name: str, bases: tuple[Any, ...], members: dict[str, Any], keywords: dict[str, Any]) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        for key, member in members.items():  # an enum's namespace has to see each
            namespace[key] = member

    return new_class(name, bases, keywords, fill)


def captured(function: Any, name: str) -> CellType:
    """The cell through which `function` sees an enclosing function's variable."""
    if isinstance(function, FunctionType):
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    else:
        cells = getattr(function, "cells", {})
    if name not in cells:
        raise TypeError(f"%1 must be the function that captures {name!r}, and is {function!r}")
    return cells[name]


def formatted(value: Any, conversion: str, spec: str) -> str:
    """One field of an f-string; `conversion` is "", "r", "s" or "a"."""
    convert = {"r": repr, "s": str, "a": ascii}.get(conversion)
    return builtins.format(convert(value) if convert else value, spec)


def join_text(*parts: str) -> str:
    return "".join(parts)


def throw(error: Any) -> NoReturn:
    raise error


def attempt(body: Callable[[], tuple[int, Any]], classes: Any) -> tuple[BaseException | None, int, Any]:
    """Run the body of a `try`: what it raised of `classes`, or else how it ended and with what value."""
    try:
        return None, *body()
    except BaseException as error:
        if isinstance(error, CompileError) or not isinstance(error, classes):
            raise
        return error, 0, None


def unsupported(cause: str, remedy: str) -> NoReturn:
    """Stands where the source has syntax that the IR cannot express."""
    raise CompileError(cause, remedy)
