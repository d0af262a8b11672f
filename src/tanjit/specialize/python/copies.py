"""`copy.copy` and `copy.deepcopy`. A copy that only Python can make is refused, and so left to it."""

from __future__ import annotations

import copy
import functools
import logging
import operator
from collections.abc import Callable
from dataclasses import replace
from types import MethodType, SimpleNamespace
from typing import Any, cast

import numpy as np

from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.values import Array, Items, type_name, type_of
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.arrays.object_arrays import Objects
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_immutable
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import lists
from tanjit.specialize.python.object_model import reconstruction
from tanjit.specialize.python.object_model.descriptors import is_hooked, special
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins, pytrees
from tanjit.specialize.values.held import is_opaque_constant
from tanjit.specialize.values.objects import (
    Fields,
    Growing,
    Listed,
    Obj,
    Partial,
    RandomStream,
    Term,
    compose,
    decompose,
)
from tanjit.specialize.values.rebinding import rebound

_CUSTOM = ("__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__next__")


def _require_plain(x: Obj) -> None:
    kind = x.stands_for
    bases = () if kind in (list, dict, set, SimpleNamespace) else kind.__mro__[:-1]
    if any(name in vars(base) for base in bases for name in _CUSTOM):
        cause = f"copying a `{kind.__name__}`, whose class customises copying, can't be compiled"
        raise CompileError(cause, "Copy its fields.")


@handles(copy.copy)
def _copy(m: Machine, x: Term) -> Term:
    if _is_array(x):
        return m.call(np.ndarray.copy, x, "K")
    if not isinstance(x, Obj):
        _require_copyable(x)
        return m.call(np.copy, x) if isinstance(x, Array) else x
    if x.stands_for in ORIGINALS and hasattr(x.stands_for, "PATTERN"):  # its `copy` is deep
        return m.store.new(x.stands_for, m.store[x])
    if (x.stands_for in ORIGINALS or x.stands_for is set) and hasattr(x.stands_for, "copy"):
        return m.call(m.call(getattr, x, "copy"))
    if is_hooked(x.stands_for, "__copy__"):
        return m.call(special(m, x, "__copy__"))
    if reconstruction.takes_part(x):
        return reconstruction.fill(m, reconstruction.blank_like(m, x), x, lambda part: part)
    _require_plain(x)
    if x.stands_for in ORIGINALS:  # what holds its items is a part of it
        fields = m.store[x]
        return m.store.new(x.stands_for, Fields(fields.keys, tuple(_copy(m, part) for part in fields.values)))
    return m.call(list, x) if type_of(x) is list else m.store.new(x.stands_for, m.store[x])


def _is_array(x: Term) -> bool:
    return isinstance(x, Form) and issubclass(x.stands_for, np.ndarray | np.void)


def _require_copyable(x: Term) -> None:
    """Only Python can copy an object whose state compiled code can't see."""
    is_shared = callable(x) or isinstance(x, logging.Logger) or is_immutable(x)
    if is_opaque_constant(x) and not is_shared:
        raise _refusal(x)


def _refusal(x: Term) -> CompileError:
    return CompileError(f"copying this `{type_name(x)}` can't be compiled", "Copy it before the call.")


@handles(copy.deepcopy)
def _deepcopy(m: Machine, x: Term) -> Term:
    return _deep(m, x, {}, only_data=False)


@handles(pytrees.private_copy)
def _private_copy(m: Machine, x: Term) -> Term:
    return privately_copied(m, x)[0]


def privately_copied(m: Machine, x: Term) -> tuple[Term, dict[Obj, Obj], dict[Array, Array]]:
    """`private_copy(x)`, and the copy of each object and of each array in it."""
    copies: dict[Any, Any] = {}
    made = _deep(m, x, copies, only_data=True)
    objects = {old: new for old, new in copies.items() if isinstance(old, Obj)}
    return rebound(m, made, objects), objects, {old: new for old, new in copies.items() if isinstance(old, Array)}


def _require_unshared(m: Machine, contents: Growing) -> None:
    """Each item of a run-time list is copied by itself."""
    has_boxes = any(isinstance(x, joins.BoxKind) for x in joins.all_kinds(contents.element))
    if has_boxes and not joins.has_options(contents.element):
        cause = "a deep copy of a list that has one object twice can't be compiled"
        m.b.check(m.store.boxes.are_distinct(contents), CompileError, cause)


def _deep(m: Machine, x: Term, copies: dict[Term, Term], only_data: bool) -> Term:
    """With `only_data`, functions, random generators and opaque objects stay shared."""

    def part(y: Term) -> Term:
        return _deep(m, y, copies, only_data)

    def one(x: Term) -> Term:
        if isinstance(x, tuple | Listed | Fields) and (split := decompose(x)):
            return compose(split[0], tuple(map(part, split[1])))
        if not isinstance(x, Obj | Array):
            return x if only_data and not _is_array(x) else _deep_other(m, x, copies, part)
        if x in copies:
            return copies[x]
        if isinstance(x, Array):
            copies[x] = m.call(np.copy, x)
        elif x.box and not x.box.is_memory:
            raise CompileError(f"a deep copy of a linked `{type_name(x)}` can't be compiled", "Build another.")
        elif isinstance(m.store[x], Growing):
            _require_unshared(m, m.store[x])
            items = iteration.as_items(m, iteration.consume(m, x))
            copies[x] = made = m.store.copy_of(x)
            m.store.fill(made, Listed(()))
            lists.append_all(m, made, Items(items.length, lambda i: _deep(m, items.get(i), {}, only_data)))
        elif reconstruction.takes_part(x) and not is_hooked(x.stands_for, "__deepcopy__"):
            copies[x] = reconstruction.blank_like(m, x)
            reconstruction.fill(m, copies[x], x, part)
        else:
            _require_plain(x)
            copies[x] = made = m.store.copy_of(x)
            m.store.fill(made, part(m.store[x]))
        return copies[x]

    # A copy made in one branch can't be shared with what follows the branch.
    return m.split(x, lambda option: one(x) if option is x else _deep(m, option, dict(copies), only_data))


def _deep_other(m: Machine, x: Term, copies: dict[Term, Term], part: Callable[[Term], Term]) -> Term:
    """A deep copy of a value that is neither a container, an instance nor a plain array."""
    if isinstance(x, Partial) and x.stands_for is MethodType:
        return replace(x, args=tuple(map(part, x.args)))
    if isinstance(x, Partial) and x.stands_for is functools.partial:
        return Partial(x.stands_for, part(x.function), tuple(map(part, x.args)), cast(Fields, part(x.keywords)))
    if isinstance(x, RandomStream):
        if not isinstance(x.held, Array):  # Python has the state of one from outside
            raise _refusal(x)
        return replace(x, held=cast(Array, part(x.held)))
    if not _is_array(x):
        _require_copyable(x)
        return x
    if x not in copies:
        copies[x] = made = _copy(m, x)
        for at in np.ndindex(made.shape) if isinstance(made, Objects) else ():
            m.call(operator.setitem, made, at, part(m.call(operator.getitem, made, at)))
    return copies[x]
