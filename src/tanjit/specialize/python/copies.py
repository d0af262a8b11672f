"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import copy
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.values import Array, Items, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import lists
from tanjit.specialize.python.object_model import reconstruction
from tanjit.specialize.python.object_model.descriptors import is_hooked, special
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import Fields, Growing, Listed, Obj, Term, compose, decompose

_CUSTOM = ("__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__next__")


def _require_plain(x: Obj) -> None:
    kind = x.stands_for
    bases = () if kind in (list, dict, set, SimpleNamespace) else kind.__mro__[:-1]
    if any(name in vars(base) for base in bases for name in _CUSTOM):
        raise CompileError(
            f"copying a `{kind.__name__}`, which has its own way of that, can't be compiled", "Copy its fields."
        )


@handles(copy.copy)
def _copy(m: Machine, x: Term) -> Term:
    if not isinstance(x, Obj):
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


@handles(copy.deepcopy)
def _deepcopy(m: Machine, x: Term) -> Term:
    return _deep(m, x, {})


def _require_unshared(m: Machine, contents: Growing) -> None:
    """Each item of a run-time list is copied by itself."""
    cause, parts = (
        "a deep copy of a list that has one object twice can't be compiled",
        [*joins.all_kinds(contents.element)],
    )
    if any(isinstance(x, joins.BoxKind) for x in parts) and not joins.has_options(contents.element):
        m.b.check(m.store.boxes.are_distinct(contents), CompileError, cause)


def _deep(m: Machine, x: Term, copies: dict[Any, Any]) -> Term:
    def one(x: Term) -> Term:
        if isinstance(x, tuple | Listed | Fields) and (split := decompose(x)):
            return compose(split[0], tuple(_deep(m, part, copies) for part in split[1]))
        if not isinstance(x, Obj | Array) or x in copies:
            return copies[x] if isinstance(x, Obj | Array) else x
        if isinstance(x, Array):
            copies[x] = m.call(np.copy, x)
        elif x.box and not x.box.is_memory:
            raise CompileError(f"a deep copy of a linked `{type_name(x)}` can't be compiled", "Build another.")
        elif isinstance(m.store[x], Growing):
            _require_unshared(m, m.store[x])
            items, copies[x] = iteration.as_items(m, iteration.consume(m, x)), m.store.copy_of(x)
            m.store.fill(copies[x], Listed(()))
            lists.append_all(m, copies[x], Items(items.length, lambda i: _deep(m, items.get(i), {})))
        elif reconstruction.takes_part(x) and not is_hooked(x.stands_for, "__deepcopy__"):
            copies[x] = reconstruction.blank_like(m, x)
            reconstruction.fill(m, copies[x], x, lambda part: _deep(m, part, copies))
        else:
            _require_plain(x)
            copies[x] = m.store.copy_of(x)
            m.store.fill(copies[x], _deep(m, m.store[x], copies))
        return cast(Term, copies[x])

    # A copy made in one branch can't be shared with what follows the branch.
    return m.split(x, lambda option: one(x) if option is x else _deep(m, option, dict(copies)))
