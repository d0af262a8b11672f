"""What NumPy and `math` make of an instance before they compute with it."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import rule_of
from tanjit.lib.values import Array, Throw, type_of
from tanjit.naming import module_name, short_name
from tanjit.specialize.arrays.forms import dtype_among, items_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.python.object_model import storage, subclasses
from tanjit.specialize.python.object_model.descriptors import special
from tanjit.specialize.values.objects import Obj, Term

_OVERRIDES = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_priority__", "__getattr__")
"""With one of these, an instance has a say in what NumPy's functions give."""
_OF_INTS = (math.comb, math.factorial, math.gcd, math.isqrt, math.lcm, math.perm)


def operands(m: Machine, fn: Any, args: tuple[Term, ...], keywords: dict[str, Term]) -> tuple[Term, ...]:
    """The arguments of an emitter. An instance that is left as it is will be refused."""
    dtype = dtype_among(args, keywords) if rule_of(fn).converts else None
    if args and (dtype is float or (isinstance(dtype, type | np.dtype) and np.issubdtype(dtype, np.floating))):
        args = (_with_nans(m, args[0]), *args[1:])
    if not any(map(is_candidate, args)):
        return args
    home = module_name(fn)
    if home in ("math", "cmath"):
        return tuple(_as_number(m, fn, x) if is_candidate(x) else x for x in args)
    if home in ("_operator", "builtins") and not isinstance(args[0], Array) and not isinstance(args[-1], Array):
        return args
    if fn in (operator.getitem, operator.setitem) and is_candidate(args[0]):
        return args
    return tuple(_as_array(m, fn, x, dtype) if is_candidate(x) else x for x in args)


def _with_nans(m: Machine, x: Term) -> Term:
    """As a float, None is NaN."""
    items = items_of(m, x) or ()
    filled = tuple(_with_nans(m, item) for item in items)
    return math.nan if x is None else x if all(map(operator.is_, filled, items)) else filled


def is_candidate(x: Term) -> bool:
    """Whether it is an instance of a class that is compiled as it is written."""
    return isinstance(x, Obj) and x.stands_for not in (list, dict, set) and x.stands_for not in ORIGINALS


def _as_number(m: Machine, fn: Any, x: Term) -> Term:
    if owner_of(type_of(x), "__float__") and fn not in _OF_INTS and not owner_of(type_of(x), "__complex__"):
        return m.call(float, x)
    return x


def _as_array(m: Machine, fn: Any, x: Term, dtype: Term) -> Term:
    kind = type_of(x)
    # Many of NumPy's functions call a method of their own name, if there is one.
    has_a_say = any(owner_of(kind, name) for name in (*_OVERRIDES, short_name(fn).removeprefix("a"), short_name(fn)))
    if (has_a_say and not rule_of(fn).converts and not issubclass(kind, list)) or not storage.is_instance(x, m):
        return x
    if owner_of(kind, "__array__"):
        made = m.call(special(m, x, "__array__"), *([] if dtype is None else [m.call(np.dtype, dtype)]))
        if not isinstance(made, Array) and not m.varies(made):
            raise Throw(ValueError("object __array__ method not producing an array"))
        return made if isinstance(made, Array) else x
    if issubclass(kind, list) and owner_of(kind, "__iter__") is list:
        return subclasses.plain(m, x)
    is_sequence = owner_of(kind, "__len__") and owner_of(kind, "__getitem__") and not hasattr(kind, "keys")
    return m.call(list, x) if is_sequence and not hasattr(kind, "__array_interface__") else x
