"""Operators and builtins on instances of users' classes, by Python's rules for whose method is asked, and when.

They come before every other meaning, so a named tuple's own `__add__` is not taken for a concatenation.
"""

from __future__ import annotations

import inspect
import math
import operator
from typing import Any

import numpy as np

from tanjit.core.boundary.classes import is_value_class
from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.values import is_data, is_number, is_weak, type_name, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import extends_container, member_of, owner_of
from tanjit.specialize.python.object_model import protocols, subclasses
from tanjit.specialize.values.objects import DECLINED, Obj, Term, is_list

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift", "and", "or", "xor")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_OF_THE_FIRST = ("neg", "pos", "invert", "abs", "index", "contains", "getitem", "setitem", "delitem")
_BUILTINS: tuple[Any, ...] = (abs, len, float, int, complex, round, reversed, math.floor, math.ceil, math.trunc)

_METHODS: dict[Any, tuple[str | None, str, str | None]] = {
    **{fn: (None, fn.__name__, None) for fn in (*_BUILTINS, *(getattr(operator, name) for name in _OF_THE_FIRST))},
    **{getattr(operator, name): (None, name, mirrored) for name, mirrored in _MIRRORED.items()},
    **{getattr(operator, f"__{name}__"): (None, name, f"r{name}") for name in _BINARY},
    **{getattr(operator, f"i{name}"): (f"i{name}", name, f"r{name}") for name in _BINARY},
    pow: (None, "pow", "rpow"),
    divmod: (None, "divmod", "rdivmod"),
}
"""For each function, the methods that it tries: in place, of the left operand, and of the right."""
_UFUNCS = dict(zip((*_BINARY, *_MIRRORED, "divmod"), (
    np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power, np.matmul, np.left_shift,
    np.right_shift, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.less, np.greater, np.less_equal, np.greater_equal,
    np.equal, np.not_equal, np.divmod,
), strict=True))  # fmt: skip


def defines(x: Term, name: str) -> bool:
    """Whether the special method `name` of `x` is code to compile."""
    kind = type_of(x)
    owner = owner_of(kind, f"__{name}__")
    if owner is None or owner is object or vars(owner)[f"__{name}__"] is None or is_value_class(kind):
        return False
    if isinstance(x, Obj) and (extends_container(x) or inspect.isfunction(vars(owner)[f"__{name}__"])):
        return True
    return owner in ORIGINALS or not in_library(module_name(owner))


def attempts(fn: Term, args: tuple[Term, ...]) -> list[tuple[str, tuple[Term, ...]]]:
    """The special methods that Python tries for `fn(*args)`, each with its receiver and its other operands."""
    in_place, forward, reflected = _METHODS[fn]
    return [(name, args[::-1] if name is reflected else args) for name in (in_place, forward, reflected) if name]


def dispatch(m: Machine, fn: Term, args: tuple[Term, ...]) -> Term:
    """What the operands' own methods give for `fn(*args)`, or `DECLINED`."""
    if fn not in _METHODS or not args:
        return DECLINED
    in_place, forward, reflected = _METHODS[fn]
    tries = [(name, args) for name in (in_place, forward) if name]
    if reflected and len(args) == 2 and isinstance(args[1], Obj):
        if is_data(args[0]) and not is_weak(args[0]) and member_of(type_of(args[1]), "__array_ufunc__"):
            return m.call(_UFUNCS[forward], *args, **({"out": args[:1]} if in_place and not is_number(args[0]) else {}))
        if is_list(args[0]) and forward == "add" and extends_container(args[1]) and not defines(args[1], "radd"):
            return m.call(fn, args[0], subclasses.plain(m, args[1]))
    if reflected and len(args) == 2 and _answers(args[1], reflected):
        x, y = args
        left, right = type_of(x), type_of(y)
        if issubclass(left, np.ndarray | np.generic) and not _outranks_arrays(right, in_place):
            return _under_numpy(m, fn, x, y)
        overridden = forward in _MIRRORED or owner_of(left, f"__{reflected}__") is not owner_of(
            right, f"__{reflected}__"
        )
        if right is not left and issubclass(right, left) and overridden:
            tries.insert(-1, (reflected, (y, x)))
        elif right is not left or forward in _MIRRORED:
            tries.append((reflected, (y, x)))
    for name, (receiver, *rest) in tries:
        if _answers(receiver, name) and (result := _ask(m, receiver, name, *rest)) is not DECLINED:
            return m.call(fn, result) if fn in (float, complex) else result
    return DECLINED


def _answers(x: Term, name: str) -> bool:
    return defines(x, name) or (name == "ne" and owner_of(type_of(x), "__ne__") is object and defines(x, "eq"))


def _ask(m: Machine, x: Term, name: str, *rest: Term) -> Term:
    if not defines(x, name):  # `!=` follows from `==`
        equal = _ask(m, x, "eq", *rest)
        return equal if equal is DECLINED else m.call(operator.not_, equal)
    return m.call(m.call(protocols.special, x, f"__{name}__"), *rest)


def _outranks_arrays(kind: type, in_place: str | None) -> bool:
    if hasattr(kind, "__array_ufunc__"):
        return kind.__array_ufunc__ is None and not in_place
    return bool(getattr(kind, "__array_priority__", 0) > 0)


def _under_numpy(m: Machine, fn: Term, x: Term, y: Term) -> Term:
    """NumPy goes first, and makes an array of `y`: of its items, or else of the object."""
    steers = any(hasattr(type_of(y), f"__array_{name}__") for name in ("ufunc", "wrap", "priority"))
    if isinstance(y, tuple) or (hasattr(type_of(y), "__array__") and not steers):
        return m.call(fn, x, m.call(np.asarray, y))
    if is_number(x) and not any(hasattr(type_of(y), name) for name in ("__getitem__", "__array__", "__array_ufunc__")):
        return m.call(fn, m.call(np.ndarray.item, x), y)
    cause = f"NumPy would make an array of this `{type_name(y)}` and not call its method, which can't be compiled"
    raise CompileError(cause, "Put it on the left, or set `__array_ufunc__ = None` in its class.")
