"""What the items of a nest of containers have in common, by which each call packs the nest into a few arrays.

    [[(1, 0.5), (2, 0.25)], [], [(0, 2.0)]]    =>    ends [0, 2, 2, 3], ints [1, 2, 0], floats [0.5, 0.25, 2.0]

A schema describes all the values at one level of the nest, and packs them at once.
"""

from __future__ import annotations

import itertools
import operator
import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from tanjit.core.boundary import classes
from tanjit.core.types import STATIC_EXTENT
from tanjit.lib.values import dtype_of, is_number

_PADDING = STATIC_EXTENT + 1
"""So that no length is part of the signature."""
_DEEPEST, _MOST_OPTIONS, _MOST_FIELDS = 6, 256, 32


class Misfit(Exception):
    pass


@dataclass(frozen=True)
class Numbers:
    kind: type
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Record:
    """Tuples of one length, or with `names` instances or dicts with the same fields."""

    kind: type
    names: tuple[str, ...] | None
    fields: tuple[Schema, ...]


@dataclass(frozen=True)
class Collection:
    """The `item` of a dict is a pair. It is None if they are all empty."""

    kind: type
    item: Schema | None


@dataclass(frozen=True)
class Choice:
    options: tuple[Schema, ...]


Schema = Numbers | Constant | Record | Collection | Choice


def is_mutable(schema: Schema) -> bool:
    return isinstance(schema, Record | Collection) and not issubclass(schema.kind, tuple | frozenset)


def _sort(x: Any) -> Any:
    """Values of one sort have one schema."""
    return (type(x), x) if type(x) is str or x is None or isinstance(x, Enum) else type(x)


def _sort_of(schema: Schema) -> Hashable:
    return _sort(schema.value) if isinstance(schema, Constant) else getattr(schema, "kind", None)


def _items(kind: type, values: Sequence[Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(map(dict.items, values) if kind is dict else values))


def _fields(kind: type, names: tuple[str, ...] | None, count: int, values: Sequence[Any]) -> list[list[Any]]:
    if names is not None and kind is not dict:
        values = list(map(classes.attributes_of if classes.slot_names(kind) else vars, values))
    if not (set(map(len, values)) <= {count} if names is None else set(map(tuple, values)) <= {names}):
        raise Misfit
    return [list(map(operator.itemgetter(key), values)) for key in names or range(count)]


def describe(values: Sequence[Any], depth: int = 0) -> Schema:
    """For one value or more. At depth 0 it is the container itself, whose size is never part of the schema."""
    sorts = defaultdict[Hashable, list[Any]](list)
    for x in values:
        sorts[_sort(x)].append(x)
    if depth > _DEEPEST or len(sorts) > _MOST_OPTIONS:
        raise Misfit
    if len(sorts) > 1:
        return Choice(tuple(describe(alike, depth) for alike in sorts.values()))
    first, kind = values[0], type(values[0])
    if isinstance(_sort(first), tuple):
        return Constant(first)
    if is_number(first):
        return Numbers(kind, dtype_of(first))
    if (record := _as_record(values, depth)) is not None:
        return record
    if kind not in (list, tuple, dict, set, frozenset):
        raise Misfit
    items = _items(kind, values)
    return Collection(kind, describe(items, depth + 1) if items else None)


def _as_record(values: Sequence[Any], depth: int) -> Record | None:
    first, kind = values[0], type(values[0])
    if kind is tuple or (isinstance(first, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__):
        names = None
    elif kind is dict and depth and all(type(key) is str for key in first):
        names = tuple(first)
    elif classes.is_plain_class(kind) and classes.native_base(kind) is object and not callable(first):
        if any("__getattribute__" in vars(base) for base in kind.__mro__[:-1]):
            return None
        names = tuple(classes.attributes_of(first))
    else:
        return None
    count = len(first if names is None else names)
    if not 0 < count <= _MOST_FIELDS:
        return None
    try:
        fields = _fields(kind, names, count, values)
    except Misfit:
        return None
    return Record(kind, names, tuple(describe(field, depth + 1) for field in fields))


@dataclass(frozen=True)
class Packing:
    """Gives the arrays for a container, and the list of the mutable objects at each level. None if it does not fit."""

    schema: Schema

    def __call__(self, container: Any) -> tuple[Any, ...] | None:
        parts: list[Any] = []
        try:
            _pack(self.schema, [container], parts)
        except (Misfit, OverflowError):
            return None
        return tuple(parts)


def _column(values: Any, count: int, dtype: Any) -> Any:
    return np.fromiter(itertools.chain(values, [0] * _PADDING), dtype, count + _PADDING)


def _pack(schema: Schema, values: list[Any], parts: list[Any]) -> None:
    if isinstance(schema, Choice):
        return _pack_choice(schema, values, parts)
    if not set(map(_sort if isinstance(schema, Constant) else type, values)) <= {_sort_of(schema)}:
        raise Misfit
    if is_mutable(schema):
        parts += [values, _column([len(values)], 1, np.int64)]
    match schema:
        case Numbers(_, dtype):
            parts.append(_column(values, len(values), dtype))
        case Record(kind, names, fields):
            for field, column in zip(fields, _fields(kind, names, len(fields), values)):
                _pack(field, column, parts)
        case Collection(_, None) if any(values):
            raise Misfit
        case Collection(kind, item) if item:
            parts.append(_column(itertools.accumulate(map(len, values), initial=0), len(values) + 1, np.int64))
            _pack(item, _items(kind, values), parts)
    return None


def _pack_choice(schema: Choice, values: list[Any], parts: list[Any]) -> None:
    """For each value, its option and its place among the values of that option."""
    numbers = {_sort_of(option): k for k, option in enumerate(schema.options)}
    groups: list[list[Any]] = [[] for _ in schema.options]
    tags, places = [], []
    for x in values:
        if (tag := numbers.get(_sort(x))) is None:
            raise Misfit
        tags.append(tag)
        places.append(len(groups[tag]))
        groups[tag].append(x)
    parts += [_column(column, len(values), np.int64) for column in (tags, places)]
    for option, group in zip(schema.options, groups):
        _pack(option, group, parts)


_met = threading.local()


@dataclass(frozen=True)
class Apart:
    """One of a row of tests, which all pass if no object is met twice. It is given one object, or a list of them."""

    is_first: bool
    is_list: bool

    def __call__(self, x: Any) -> bool:
        if self.is_first:
            _met.ids = set()
        objects, before = x if self.is_list else [x], len(_met.ids)
        _met.ids.update(map(id, objects))
        return len(_met.ids) == before + len(objects)
