"""Take a solver's result into compiled code, by an example of it: numbers, arrays, strings, and nests of them.

The example follows the installed release. What a result lacks of it is zero, NaN or empty.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tanjit.core.boundary import classes
from tanjit.core.boundary.results import UTF8
from tanjit.core.nodes import Value
from tanjit.core.routines import Gives
from tanjit.core.types import DTYPES
from tanjit.lib.scipy.results import Unavailable
from tanjit.lib.values import Array, Data, Number
from tanjit.naming import module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Fields, Term, Text

Reader = Callable[[Any], list[Any]]
_NUMBERS = (bool, int, float, complex, np.number, np.bool)


def _is_leaf(x: Any) -> bool:
    return isinstance(x, (*_NUMBERS, str)) or (type(x) is np.ndarray and x.dtype in DTYPES)


def _parts(x: Any) -> dict[Any, Any] | None:
    if type(x) in (tuple, dict):
        return dict(enumerate(x)) if isinstance(x, tuple) else x
    if module_name(type(x)).startswith(("scipy.optimize", "scipy.integrate")) and classes.is_plain_class(type(x)):
        return dict(x) if isinstance(x, dict) else vars(x)
    return None


def _leaves(x: Any) -> Iterator[Any]:
    if _is_leaf(x):
        yield x
    for part in (_parts(x) or {}).values():
        yield from _leaves(part)


def encoded(text: object) -> Any:
    return np.frombuffer(str(text).encode(), np.uint8)


def _blank(like: Any) -> Any:
    x = encoded("") if isinstance(like, str) else np.asarray(like)
    return np.zeros((0,) * x.ndim, x.dtype) if x.ndim else x.dtype.type(np.nan if x.dtype.kind in "fc" else 0)


def blanks(example: Any) -> list[Any]:
    return list(map(_blank, _leaves(example)))


def types_of(example: Any) -> list[Gives]:
    pairs = zip(_leaves(example), blanks(example))
    return [Gives(x.dtype, None if isinstance(like, _NUMBERS) else (None,) * x.ndim) for like, x in pairs]


def _converter(like: Any) -> Callable[[Any], Any]:
    if isinstance(like, np.ndarray):
        return functools.partial(np.array, dtype=like.dtype, copy=None, ndmin=like.ndim)
    return encoded if isinstance(like, str) else np.asarray(like).dtype.type


def reader(example: Any) -> Reader:
    """From a result to its leaves. It runs at every solve, so NumPy and `map` do what they can."""
    if _is_leaf(example):
        convert, blank = _converter(example), _blank(example)
        return lambda x: [blank if x is None else convert(x)]
    parts, nothing, is_tuple = _parts(example) or {}, blanks(example), isinstance(example, tuple)
    readers = {key: reader(part) for key, part in parts.items()}
    keys, is_flat = list(parts), all(map(_is_leaf, parts.values()))
    converters = list(map(_converter, parts.values())) if is_flat else []

    def read(x: Any) -> list[Any]:
        if x is None or not nothing:
            return nothing
        found = list(map((dict(enumerate(x)) if is_tuple else x if isinstance(x, dict) else vars(x)).get, keys))
        if is_flat and type(None) not in map(type, found):
            return list(map(operator.call, converters, found))
        return functools.reduce(operator.add, map(operator.call, readers.values(), found))

    return read


def term_of(
    m: Machine, example: Any, values: Iterator[Value], mark: Callable[[Data, Any], Data], key: Any = None
) -> Term:
    """`mark` is given each number and array, with the name of the field that has it."""
    if isinstance(example, str):
        return Text(UTF8, (Array(next(values)),))
    if _is_leaf(example):
        is_weak = type(example) in (bool, int, float, complex)
        return mark(Array(next(values)) if isinstance(example, np.ndarray) else Number(next(values), is_weak), key)
    if example is None or isinstance(example, np.dtype):
        return example
    if (parts := _parts(example)) is None:
        return m.store.new(Unavailable, Fields.of({}))
    kind = type(example)
    with m.store.making():
        terms = {name: term_of(m, x, values, mark, key if kind is tuple else key or name) for name, x in parts.items()}
        if kind is tuple:
            return tuple(terms.values())
        if kind is not dict and issubclass(kind, dict):
            terms = {classes.ITEMS: m.store.new(dict, Fields.of(terms))}
    return m.store.new(kind, Fields.of(terms))
