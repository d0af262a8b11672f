"""Compile the end of typed IR again, where it makes Python's objects of its results."""

from __future__ import annotations

import functools
from types import CellType
from typing import Any, cast

from tanjit.core.boundary import results
from tanjit.core.nodes import CoreError, const
from tanjit.ir import intrinsics
from tanjit.lib.conversions import index, scalar
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array, Num, is_number, number, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Fields, Obj, Term, Text, is_dict, is_list


def _hand_back(m: Machine, target: Term, update: Term) -> None:
    kind = type_of(target)
    if kind is CellType:
        return None if update is intrinsics.UNDEFINED else m.mutate(cast(Obj, target), update)
    if not isinstance(target, Obj) or not (is_list(update) if kind is list else is_dict(update)):
        raise CoreError("core.hand_back takes a list, a dict or an object, and what it is to hold")
    if kind in (list, dict):
        return m.mutate(target, m.store[cast(Obj, m.call(kind, update))])
    return m.mutate(target, Fields.of(m.store[target].as_dict() | m.store[cast(Obj, update)].as_dict()))


def _result(make: Any, m: Machine, /, *args: Any) -> Term:
    if make is results.hand_back:
        return m.split(args[0], lambda target: m.split(args[1], functools.partial(_hand_back, m, target)))
    results.require_sound(make, *args)
    first, rest = args[0], args[1:]
    if make is results.choose:
        k = cast(Num, m.split(first, lambda option: number(index(m.b, option))))
        return iteration.pick(m, rest, indexing.position(m.b, scalar(m.b, k), const(len(rest)), "no such option"))
    if make is results.read_only:
        return m.split(first, lambda array: array if array is None else Array(cast(Array, array).ref, False))
    if make is results.text:
        return Text(first, rest) if all(map(is_number, rest)) else DECLINED
    return tuple.__new__(first, rest) if make is results.record else m.store.new(first, Fields(rest[0], rest[1:]))


for _make, _primitive in results.PRIMITIVES.items():
    handles(_primitive, passive=True)(functools.partial(_result, _make))
