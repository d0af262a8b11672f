"""`__array_ufunc__` and `__array_function__`, by which an instance takes over a call of NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import rule_of
from tanjit.lib.values import Array, Throw, type_name, type_of
from tanjit.specialize.arrays.forms import items_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import member_of, owner_of
from tanjit.specialize.python.object_model.conversions import is_candidate
from tanjit.specialize.python.object_model.descriptors import special
from tanjit.specialize.values.objects import DECLINED, Obj, Term

_DISPATCHED = type(np.concatenate)


def intercept(m: Machine, fn: Any, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """What the operands' own method gives, or `DECLINED` if none has one."""
    if args and (isinstance(fn, np.ufunc | _DISPATCHED) or rule_of(fn).converts):
        items = items_of(m, args[0]) if isinstance(fn, _DISPATCHED) else None
        for x in (*args, *(items or ())):
            if isinstance(x, Obj) and x.stands_for in ORIGINALS and hasattr(x.stands_for, "in_numpy"):
                return m.call(special(m, x, "in_numpy"), fn, *args, **keywords)
    if isinstance(fn, np.ufunc):
        return _of_ufunc(m, fn, "__call__", args, keywords)
    if getattr(fn, "__objclass__", None) is np.ufunc and args:
        return _of_ufunc(m, args[0], fn.__name__, args[1:], keywords)
    if not isinstance(fn, _DISPATCHED) or not args:
        return DECLINED
    operands = (*(items_of(m, args[0]) or ()), *args, *keywords.values())
    if takers := _takers(operands, "__array_function__"):
        types = tuple(dict.fromkeys(type_of(x) for x in operands if x in takers or isinstance(x, Array)))
        return _first_answer(m, takers, "__array_function__", (fn, types, args, m.call(dict, **keywords)), {})
    says = (fn.__name__, "__array_wrap__", "__getattr__")
    if rule_of(fn).rewrite and is_candidate(args[0]) and any(owner_of(type_of(args[0]), name) for name in says):
        cause = (
            f"`np.{fn.__name__}` may leave its work to a method of this `{type_name(args[0])}`, which can't be compiled"
        )
        raise CompileError(cause, "Call the method, or use `np.asarray` first.")
    return DECLINED


def _of_ufunc(m: Machine, ufunc: Term, method: str, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    out = keywords.get("out")
    outputs = out if isinstance(out, tuple) else () if out is None else (out,)
    if not (takers := _takers((*args, *outputs), "__array_ufunc__")):
        return DECLINED
    if len(args) > (getattr(ufunc, "nin", 0) if method in ("__call__", "outer") else 1):
        raise CompileError("options by position can't be compiled for `__array_ufunc__`", "Give them by keyword.")
    named = keywords | {"out": outputs} if outputs else {name: x for name, x in keywords.items() if name != "out"}
    return _first_answer(m, takers, "__array_ufunc__", (ufunc, method, *args), named)


def _takers(operands: tuple[Term, ...], name: str) -> list[Term]:
    """The first of each class that has the method, with subclasses before their bases."""
    found: list[Term] = []
    for x in operands:
        if is_candidate(x) and owner_of(kind := type_of(x), name) and all(type_of(y) is not kind for y in found):
            found.insert(next((k for k, y in enumerate(found) if issubclass(kind, type_of(y))), len(found)), x)
    return found


def _first_answer(m: Machine, takers: list[Term], name: str, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    if not takers or any(member_of(type_of(x), name) is None for x in takers):
        raise Throw(TypeError(f"no implementation was found through `{name}`"))
    answer = m.call(special(m, takers[0], name), *args, **keywords)
    return m.split(answer, lambda x: _first_answer(m, takers[1:], name, args, keywords) if x is DECLINED else x)
