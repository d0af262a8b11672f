"""`len`, subscripts and operators on the builtin containers. Each goes to the handler of its receiver's special method.

So a new container needs only a file with handlers for its own methods, as `dicts.py` is.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.lib.registry import declare, rule_of
from tanjit.lib.values import Array, Throw, number, type_name, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.special_methods import attempts
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Obj, Term

_LACKING = {
    len: ("__len__", "object of type '{}' has no len()"),
    operator.setitem: ("__setitem__", "'{}' object does not support item assignment"),
}


def dispatch(fn: Callable[..., Any], m: Machine, /, *args: Term) -> Term:
    for name, operands in attempts(fn, args):
        receiver = operands[0]
        # An instance of a subclass of `list` or `dict` is not in the store.
        in_reach = isinstance(receiver, Obj) or not issubclass(type_of(receiver), list | dict)
        handler = rule_of(getattr(type_of(receiver), f"__{name}__", None)).handler if in_reach else None
        if handler and (result := handler(m, *operands)) is not DECLINED:
            return cast(Term, result)
    if fn is operator.getitem and args[0] is None:
        raise Throw(TypeError("'NoneType' object is not subscriptable"))
    if fn in _LACKING and not hasattr(type_of(args[0]), _LACKING[fn][0]):
        raise Throw(TypeError(_LACKING[fn][1].format(type_name(args[0]))))
    return DECLINED


_OPERATORS: tuple[str, ...] = ("getitem", "setitem", "delitem", "add", "iadd", "mul", "imul", "or_", "ior")
_OPERATORS += ("and_", "iand", "sub", "isub", "xor", "ixor")
for _function in (len, *(getattr(operator, name) for name in _OPERATORS)):
    declare(_function, handler=functools.partial(dispatch, _function))


@handles(np.ndarray.__len__)
def _array_length(m: Machine, x: Term, /) -> Term:
    if isinstance(x, Array) and not x.ref.rank:
        raise Throw(TypeError("len() of unsized object"))
    return number(m.b.shape(x.ref)[0], weak=True) if isinstance(x, Array) else DECLINED
