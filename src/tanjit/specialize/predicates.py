"""Questions about a value. Those about its type are answered at compile time, so only the live branch is compiled."""

from __future__ import annotations

import functools
import operator
from types import UnionType
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.interface import Same
from tanjit.core.nodes import FALSE, TRUE, Value, const
from tanjit.core.types import BOOL
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.nodes import IRError, Var
from tanjit.ir.types import ArrayType, ListType, ScalarType, TupleType
from tanjit.lib import operators
from tanjit.lib.values import Array, Number, Throw, dtype_of, is_number, number, rank_of, scalar, type_name, type_of
from tanjit.specialize import iteration
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import Composite, Fields, Known, Obj, Range, Text, Union, is_constant, leaves
from tanjit.specialize.registry import handles


def truth(m: Machine, x: Any) -> Value:
    b = m.b
    if isinstance(x, Union):
        return scalar(b, m.split(x, lambda option: number(truth(m, option), weak=True)))
    if isinstance(x, Number | Array):
        return operators.truth(b, x)
    kind = type_of(x)
    if isinstance(x, Obj) and kind not in (list, dict) and hasattr(kind, "__bool__"):
        return truth(m, m.call(m.call(getattr, x, "__bool__")))
    if isinstance(x, Obj | Range) and hasattr(kind, "__len__"):
        return truth(m, m.call(len, x))
    if isinstance(x, Text):
        return TRUE
    return const(bool(x), BOOL)


@handles(bool, operator.truth)
def _bool(m: Machine, x: Any = False, /) -> Any:
    return number(truth(m, x), weak=True)


@handles(operator.not_)
def _not(m: Machine, x: Any, /) -> Any:
    return number(m.b.emit(ew.NOT, truth(m, x)), weak=True)


@handles(operator.is_)
def _is(m: Machine, x: Any, y: Any, /) -> Any:
    if x is y or (isinstance(x, Array) and x == y):
        return True
    if type_of(x) is not type_of(y):
        return False
    if type_of(x) is bool:
        return m.call(operator.eq, x, y)
    if isinstance(x, Obj | Known) and isinstance(y, Obj | Known):
        same = isinstance(x, Known) and isinstance(y, Known) and x.function is y.function
        if x.source and y.source:
            m.inputs.assume(Same(x.source, y.source, negated=not same))
        return same
    if is_constant(x) and is_constant(y):
        return False
    raise CompileError(f"`is` between two of `{type_name(x)}` can't be compiled", "Compare their values.")


@handles(operator.is_not)
def _is_not(m: Machine, x: Any, y: Any, /) -> Any:
    return _not(m, _is(m, x, y))


@handles(isinstance)
def _isinstance(m: Machine, x: Any, classes: Any, /) -> bool:
    if not all(isinstance(kind, type | UnionType) for kind in leaves(classes)):
        raise Throw(TypeError("isinstance() arg 2 must be a type, a tuple of types, or a union"))
    return issubclass(type_of(x), classes)


@handles(type)
def _type(m: Machine, x: Any, /) -> type:
    return type_of(x)


@handles(callable)
def _callable(m: Machine, x: Any, /) -> bool:
    return any("__call__" in vars(base) for base in type_of(x).__mro__)


@handles(np.isscalar)
def _isscalar(m: Machine, element: Any) -> bool:
    return is_number(element) or issubclass(type_of(element), str | bytes)


@handles(intrinsics.is_in)
def _is_in(m: Machine, item: Any, container: Any, /) -> Any:
    if isinstance(container, Obj) and container.stands_for is dict and is_constant(item):
        contents: Fields = m.store[container]
        return item in contents.keys
    if isinstance(container, Array):
        return _bool(m, m.call(np.any, m.call(operator.eq, container, item)))
    if (
        isinstance(container, Obj)
        and container.stands_for not in (list, dict)
        and hasattr(container.stands_for, "__contains__")
    ):
        return _bool(m, m.call(m.call(getattr, container, "__contains__"), item))
    if isinstance(container, str | Text):
        return NotImplemented
    tests = [truth(m, m.call(operator.eq, option, item)) for option in iteration.spelled(m, container)]
    return number(functools.reduce(functools.partial(m.b.emit, ew.OR), tests, FALSE), weak=True)


def require_type(x: Any, declared: Any, variable: Var) -> None:
    """A type that edited IR declares is checked, and never trusted."""
    if not _has_type(x, declared):
        raise IRError(f"{variable} is declared as {declared}, and its value is of type {type_name(x)}")


def _has_type(x: Any, declared: Any) -> bool:
    match declared:
        case ScalarType(dtype):
            return is_number(x) and dtype_of(x) == dtype
        case ArrayType(dtype, shape):
            fits = isinstance(x, Array) and dtype_of(x) == dtype and rank_of(x) == len(shape)
            return fits and all(None in (m, n) or m == n for m, n in zip(shape, x.ref.ref.shape))
        case TupleType(items):
            return isinstance(x, tuple) and len(x) == len(items) and all(map(_has_type, x, items))
    return isinstance(declared, ListType) and type_of(x) is list and not isinstance(x, Composite)
