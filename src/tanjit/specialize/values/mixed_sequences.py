"""NumPy finds a list's dtype from the types of its items. Where those depend on the path, so may the dtype.

The library is called once for each dtype that the list can have, and not for each choice of its items' types.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, ZERO, Value, const
from tanjit.core.types import FLOAT, DType
from tanjit.lib import arrays
from tanjit.lib.conversions import unchecked
from tanjit.lib.values import Arg, Array, Items, Mixed, dtype_of, has_dtypes, is_data, number
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import joins
from tanjit.specialize.values.joins import Kind
from tanjit.specialize.values.number_kinds import MixedKind
from tanjit.specialize.values.objects import Obj, Term, Union, is_array_choice, is_list, leaves

Presence = dict[DType, Value]
"""For each dtype, whether some item has it."""


@dataclass(frozen=True)
class MixedItems(Items):
    """A run-time list whose items may differ in dtype."""


def nested(m: Machine, items: Items, element: Kind, convert: Callable[[Term], Arg]) -> Items:
    """The items of a run-time list for the library. Those that are lists themselves are given to `convert`."""

    def get(i: Value) -> Arg:
        item = items.get(i)
        if isinstance(item, Union) and all(map(is_list, item.options)):
            item = m.split(item, lambda row: m.call(list, row))
        return convert(item) if any(isinstance(part, Obj) for part in leaves(item)) else cast(Arg, item)

    return (MixedItems if _mixes_dtypes(m, element) else Items)(items.length, get)


def _mixes_dtypes(m: Machine, kind: Kind) -> bool:
    """Whether it is a number or an array of several dtypes, or may hold one."""
    match kind:
        case joins.BoxKind():
            return _mixes_dtypes(m, m.store.boxes.layout(kind))
        case joins.GrowingKind(element):
            return _mixes_dtypes(m, element)
        case joins.Compound(_, parts):
            return any(_mixes_dtypes(m, part) for part in parts)
        case joins.UnionKind(options) if all(joins.describe(option) in ("a list", "a `list`") for option in options):
            return True
        case joins.UnionKind(options):
            ranks = {len(x.type.shape) if isinstance(x, joins.ArrayKind) else None for x in options}
            return len(ranks) == 1 and None not in ranks
        case MixedKind(numbers):
            return len({x.dtype for x in numbers}) > 1
    return False


def with_settled_dtypes(m: Machine, args: Sequence[Arg], use: Callable[..., Term]) -> Term:
    """`use(*args)`, where the mixed numbers of each sequence have the dtype that NumPy would find for it."""
    k = next((k for k, x in enumerate(args) if _is_unsettled(x)), None)
    if k is None:
        return use(*args)
    present = _presence(m.b, args[k])

    def decide(found: list[DType], undecided: list[DType]) -> Term:
        left = [x for x in undecided if not found or np.result_type(*found, x) != np.result_type(*found)]
        if len(left) > (0 if found else 1):
            first, *rest = left
            return m.choose(present[first], lambda: decide([*found, first], rest), lambda: decide(found, rest))
        settled = _converted(m, args[k], np.result_type(*found, *left))
        return with_settled_dtypes(m, (*args[:k], settled, *args[k + 1 :]), use)

    return decide([], sorted(present, key=lambda x: (present[x] is TRUE, "buifc".index(x.kind), x.itemsize))[::-1])


def _is_unsettled(x: Arg) -> bool:
    if isinstance(x, tuple | list):
        return any(map(_is_unsettled, x))
    return isinstance(x, MixedItems) or has_dtypes(x) or is_array_choice(x)


def _presence(b: Builder, x: object) -> Presence:
    if isinstance(x, Mixed):
        bounds = zip((TRUE, *x.flags), (*x.flags, FALSE))
        chosen = (b.emit(ew.AND, reached, b.emit(ew.NOT, passed)) for reached, passed in bounds)
        return _any(b, *({dtype_of(option): is_it} for option, is_it in zip(x.options, chosen)))
    if is_array_choice(x):
        return _any(
            b, *({dtype_of(cast(Array, y)): b.emit(ew.EQUAL, x.tag, const(k))} for k, y in enumerate(x.options))
        )
    if isinstance(x, Items):
        some = b.emit(ew.LESS, ZERO, x.length)
        with b.inside(b.arm(some, True)):  # only to see what an item is like
            dtypes = list(_presence(b, x.get(ZERO)))

        def step(i: Value, *so_far: Value) -> list[Value]:
            return list(_any(b, dict(zip(dtypes, so_far)), _presence(b, x.get(i))).values())

        found = dict(zip(dtypes, b.repeat(x.length, step, *[FALSE] * len(dtypes))))
        return _any(b, found, {FLOAT: b.emit(ew.NOT, some)} if FLOAT in found else {})
    if isinstance(x, tuple | list):
        return _any(b, *(_presence(b, item) for item in x))
    return {dtype_of(x): TRUE} if is_data(x) else {}


def _any(b: Builder, *parts: Presence) -> Presence:
    either = functools.partial(b.emit, ew.OR)
    dtypes = dict.fromkeys(dtype for part in parts for dtype in part)
    return {dtype: functools.reduce(either, [part[dtype] for part in parts if dtype in part]) for dtype in dtypes}


def _converted(m: Machine, x: Arg, dtype: DType) -> Arg:
    if isinstance(x, Mixed):
        return number(unchecked(m.b, x, dtype))
    if is_array_choice(x):
        return cast(Arg, m.split(x, lambda option: arrays.as_array(m.b, cast(Array, option), dtype)))
    if isinstance(x, Items):
        return Items(x.length, lambda i: _converted(m, x.get(i), dtype))
    return type(x)(_converted(m, item, dtype) for item in x) if isinstance(x, tuple | list) else x
