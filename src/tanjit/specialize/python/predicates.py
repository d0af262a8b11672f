"""Questions about a value. Those about its type are answered at compile time, so only the live branch is compiled."""

from __future__ import annotations

import enum
import operator
from types import UnionType
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.boundary.classes import is_ours
from tanjit.core.boundary.interface import Computed, Fixed, Same
from tanjit.core.nodes import TRUE, Value, const
from tanjit.core.types import BOOL
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.conversions import scalar
from tanjit.lib.python import operators
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.staging import present
from tanjit.lib.values import Array, Num, Number, Throw, is_number, number, type_name, type_of
from tanjit.naming import module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import prelude
from tanjit.specialize.python.special_methods import defines
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import (
    DECLINED,
    Fields,
    KnownFunction,
    Obj,
    Range,
    Term,
    Text,
    is_constant,
    is_dict,
    leaves,
)


def truth(m: Machine, x: Term) -> Value:
    b = m.b
    if m.varies(x):
        return scalar(b, cast(Num, m.split(x, lambda option: number(truth(m, option), weak=True))))
    if isinstance(x, Number | Array):
        return operators.truth(b, x)
    kind = type_of(x)
    if isinstance(x, Obj | tuple) and defines(x, "bool"):
        return truth(m, m.call(m.call(getattr, x, "__bool__")))
    if isinstance(x, Obj | Range | iteration.Lazy) and hasattr(kind, "__len__"):
        return truth(m, m.call(len, x))
    if isinstance(x, Text):
        return TRUE
    if _may_change_truth(x):
        return truth(m, m.inputs.load(Computed(Fixed(x), bool), bool(x)))
    return const(bool(x), BOOL)


def _may_change_truth(x: Term) -> bool:
    """Whether it is an outside object that compiled code does not look into, such as a set or a deque."""
    settled = is_number(x) or isinstance(
        x, str | bytes | tuple | frozenset | range | type | enum.Enum | np.dtype | None
    )
    return not (settled or is_ours(module_name(type(x)))) and (hasattr(x, "__len__") or hasattr(x, "__bool__"))


@handles(bool, operator.truth)
def _bool(m: Machine, x: Term = False, /) -> Term:
    return number(truth(m, x), weak=True)


@handles(present)
def _present(m: Machine, x: Term, /) -> Term:
    if x is None:
        raise Throw(AssertionError("the value is None"))
    return x


@handles(operator.not_)
def _not(m: Machine, x: Term, /) -> Term:
    return number(m.b.emit(ew.NOT, truth(m, x)), weak=True)


@handles(operator.is_)
def _is(m: Machine, x: Term, y: Term, /) -> Term:
    if x is y or (isinstance(x, Obj) and any(twin is y for twin in m.store.twins.get(x, ()))):
        return True
    if type_of(x) is not type_of(y):
        return False
    if type_of(x) is bool:
        return m.call(operator.eq, x, y)
    if isinstance(x, Obj) and isinstance(y, Obj) and (same_object := m.store.are_one(x, y)):
        return number(same_object, weak=True)
    if isinstance(x, Obj | KnownFunction) and isinstance(y, Obj | KnownFunction):
        same = isinstance(x, KnownFunction) and isinstance(y, KnownFunction) and x.function is y.function
        if x.source and y.source:
            m.inputs.assume(Same(x.source, y.source, negated=not same))
        return same
    if is_constant(x) and is_constant(y):
        return False
    raise CompileError(f"`is` between two of `{type_name(x)}` can't be compiled", "Compare their values.")


@handles(operator.is_not)
def _is_not(m: Machine, x: Term, y: Term, /) -> Term:
    return _not(m, _is(m, x, y))


@handles(isinstance)
def _isinstance(m: Machine, x: Term, classes: Term, /) -> bool:
    if not all(isinstance(kind, type | UnionType) for kind in leaves(classes)):
        raise Throw(TypeError("isinstance() arg 2 must be a type, a tuple of types, or a union"))
    return any(_issubclass(m, kind, classes) for kind in (_type(m, x), type_of(x)))


@handles(issubclass)
def _issubclass(m: Machine, kind: Term, classes: Term, /) -> Term:
    """An abstract class may have others registered with it, which nothing in either class shows."""
    if not is_constant((kind, classes)):
        return DECLINED
    try:
        is_plain = all(type(base) is type for base in leaves(classes))
        return (
            issubclass(cast(type, kind), cast(type, classes)) if is_plain else m.inputs.ask(issubclass, kind, classes)
        )
    except TypeError as error:
        raise Throw(error) from None


@handles(type)
def _type(m: Machine, x: Term, /) -> type:
    return ORIGINALS.get(type_of(x), type_of(x))


@handles(callable)
def _callable(m: Machine, x: Term, /) -> bool:
    return any("__call__" in vars(base) for base in type_of(x).__mro__)


@handles(np.isscalar)
def _isscalar(m: Machine, element: Term) -> bool:
    return is_number(element) or issubclass(type_of(element), str | bytes)


@handles(intrinsics.is_in)
def _is_in(m: Machine, item: Term, container: Term, /) -> Term:
    if is_dict(container) and is_constant(item):
        contents: Fields = m.store[container]
        return item in contents.keys
    if isinstance(container, Array):
        return _bool(m, m.call(np.any, m.call(operator.eq, container, item)))
    if defines(container, "contains"):
        return _bool(m, m.call(m.call(getattr, container, "__contains__"), item))
    if isinstance(container, str | Text):
        return DECLINED
    return m.call(prelude.contains, container, item)
