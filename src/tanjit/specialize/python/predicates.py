"""Questions about a value. Those about its type are answered at compile time, so only the live branch is compiled."""

from __future__ import annotations

import numbers
import operator
import typing
from types import UnionType
from typing import Any, cast, get_args, get_origin

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import is_fresh
from tanjit.core import elementwise as ew
from tanjit.core.boundary import notices
from tanjit.core.boundary.classes import is_ours, is_users
from tanjit.core.boundary.interface import Computed, Fixed, Same
from tanjit.core.nodes import TRUE, Value, const
from tanjit.core.types import BOOL
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.conversions import scalar
from tanjit.lib.python import operators
from tanjit.lib.python.collections import original_of
from tanjit.lib.python.hashed.mappings import KEYS
from tanjit.lib.staging import present
from tanjit.lib.values import Array, Num, Number, Throw, is_number, number, type_name, type_of
from tanjit.naming import module_name
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.interpreter.folding import fold
from tanjit.specialize.interpreter.library_frames import is_library_line
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import has_immutable_instances
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import prelude
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.python.object_model.descriptors import special
from tanjit.specialize.python.special_methods import defines
from tanjit.specialize.registry import handles
from tanjit.specialize.values.held import is_opaque, refusal_of
from tanjit.specialize.values.objects import (
    DECLINED,
    Func,
    KnownFunction,
    Listed,
    Obj,
    Range,
    Term,
    Text,
    is_constant,
    is_list,
    leaves,
)


def truth(m: Machine, x: Term) -> Value:
    b = m.b
    if m.varies(x):
        return scalar(b, cast(Num, m.split(x, lambda option: number(truth(m, option), weak=True))))
    x = x.plain(m) if isinstance(x, Form) else x
    if isinstance(x, Number | Array):
        return operators.truth(b, x)
    if is_opaque(x):
        if is_opaque(answer := m.call(bool, x)):  # it follows from a call that has been refused
            raise refusal_of(answer)
        return truth(m, answer)
    kind = type_of(x)
    if isinstance(x, Obj | tuple) and defines(x, "bool"):
        return truth(m, m.call(special(m, x, "__bool__")))
    if isinstance(x, Obj | Range | iteration.Lazy) and hasattr(kind, "__len__"):
        return truth(m, m.call(len, x))
    if isinstance(x, Text):
        return TRUE
    if _may_change_truth(x):
        return truth(m, m.inputs.load(Computed(Fixed(x), bool), bool(x)))
    return const(bool(x), BOOL)


def _may_change_truth(x: Term) -> bool:
    """Whether it is an outside object that compiled code does not look into, such as a set or a deque."""
    settled = isinstance(x, tuple | frozenset | type) or has_immutable_instances(type(x))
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
    if x is y or (isinstance(x, Obj) and any(twin is y for twin in m.store.private.twins.get(x, ()))):
        return True
    if isinstance(x, Obj) and isinstance(y, Obj) and y in m.store.private.others_of(x):
        return _is_its_original(m, x, y)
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
    if (is_constant(x) and is_constant(y)) or any(isinstance(p, Obj) and is_constant(q) for p, q in ((x, y), (y, x))):
        return False
    if is_number(x) and m.b.position and is_library_line(m.b.position[-1]):  # there it is a short cut to `==`
        return False
    for given, other in ((x, y), (y, x)):  # as in `x is np.nan`
        if type(given) is Number and given.value in m.b.root.parameters and isinstance(other, float):
            source = m.inputs.sources[k := m.b.root.parameters.index(given.value)]
            if not np.array_equal(m.inputs.examples[k], other, equal_nan=True):
                m.inputs.assume(Same(source, Fixed(other), negated=True))
                return False
    if isinstance(x, Array) and isinstance(y, Array) and (answer := _same_array(m, x.ref, y.ref)) is not None:
        return answer
    if isinstance(x, Func | KnownFunction) != isinstance(y, Func | KnownFunction) or (
        isinstance(x, Func)
        and isinstance(y, Func | KnownFunction)
        and x.definition is not getattr(y, "definition", None)
    ):
        return False
    raise CompileError(f"`is` between two `{type_name(x)}` objects can't be compiled", "Compare their values.")


def _is_its_original(m: Machine, x: Obj, y: Obj) -> bool:
    """A derivative is of arguments near the one given, so what a cache has for that one must not be found."""
    if m.store.private.variables.isdisjoint((x, y)):
        return True
    message = "an argument that is differentiated counts as another object than the one that was passed"
    notices.warn(f"{message}, so `is` is false here: compare a name instead", UserWarning, m.b.position)
    return False


def _same_array(m: Machine, x: Value, y: Value) -> bool | None:
    """Whether two refs are one object, if that is known. One ref may stand for several views of the same window."""
    if (x.dtype, x.rank) != (y.dtype, y.rank):
        return False
    parameters, roots = m.b.root.parameters, (root_of(x), root_of(y))
    if roots[0] is roots[1]:
        return None
    if x in parameters and y in parameters:
        i, j = parameters.index(x), parameters.index(y)
        same = m.inputs.examples[i] is m.inputs.examples[j]
        m.inputs.assume(Same(m.inputs.sources[i], m.inputs.sources[j], negated=not same))
        return same
    new = [bool(root.statement and is_fresh(root.statement)) for root in roots]
    return False if any(new) and all(is_new or root in parameters for is_new, root in zip(new, roots)) else None


@handles(operator.is_not)
def _is_not(m: Machine, x: Term, y: Term, /) -> Term:
    return _not(m, _is(m, x, y))


@handles(isinstance)
def _isinstance(m: Machine, x: Term, classes: Term, /) -> Term:
    options = _options(classes)
    if any(_is_instance_by_class(m, x, kind) for kind in options if not _looks_at_instances(kind)):
        return True
    answer: Term = False
    for kind in filter(_looks_at_instances, options):
        answer = m.call(operator.or_, answer, _is_instance_by_value(m, x, kind))
    return answer


def _options(classes: Term) -> list[Any]:
    if isinstance(classes, tuple):
        return [kind for part in classes for kind in _options(part)]
    if not is_constant(classes):
        raise Throw(TypeError("isinstance() arg 2 must be a type, a tuple of types, or a union"))
    return _options(get_args(classes)) if get_origin(classes) in (UnionType, typing.Union) else [classes]


def _looks_at_instances(kind: object) -> bool:
    checker = owner_of(type(kind), "__instancecheck__")
    return isinstance(kind, type) and (is_users(checker) or bool(vars(kind).get("_is_protocol")))


def _is_instance_by_class(m: Machine, x: Term, kind: Any) -> bool:
    if not isinstance(kind, type):
        try:
            isinstance(None, kind)  # only an alias such as `typing.Sequence` passes
        except TypeError as error:
            raise Throw(error) from None
    return any(_issubclass(m, own, kind) for own in dict.fromkeys((_type(m, x), type_of(x))))


def _is_instance_by_value(m: Machine, x: Term, kind: Any) -> Term:
    if type_of(x) is kind:
        return True
    if is_users(owner_of(type(kind), "__instancecheck__")):
        return _bool(m, m.call(special(m, kind, "__instancecheck__"), x))
    if not getattr(kind, "_is_runtime_protocol", False):
        raise Throw(TypeError("Instance and class checks can only be used with @runtime_checkable protocols"))
    members = getattr(kind, "__protocol_attrs__", None) or cast(Any, typing)._get_protocol_attrs(kind)
    return kind in type_of(x).__mro__ or m.call(all, tuple(m.call(hasattr, x, name) for name in sorted(members)))


@handles(issubclass)
def _issubclass(m: Machine, kind: Term, classes: Term, /) -> Term:
    """An abstract class may have others registered with it, which nothing in either class shows."""
    if not is_constant(kind):
        raise Throw(TypeError("issubclass() arg 1 must be a class"))
    if not is_constant(classes):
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
    return original_of(type_of(x))


@handles(callable)
def _callable(m: Machine, x: Term, /) -> bool:
    return any("__call__" in vars(base) for base in type_of(x).__mro__)


@handles(np.isscalar)
def _isscalar(m: Machine, element: Term) -> bool:
    return is_number(element) or issubclass(type_of(element), str | bytes | np.generic | numbers.Number)


@handles(intrinsics.is_in)
def _is_in(m: Machine, item: Term, container: Term, /) -> Term:
    kind: Any = type_of(container)
    if kind is frozenset or (kind in (dict, set, KEYS) and not is_constant(container)):
        return m.call(kind.__contains__, container, item)
    if isinstance(container, Array):
        return _bool(m, m.call(np.any, m.call(operator.eq, container, item)))
    if defines(container, "contains"):
        return _bool(m, m.call(special(m, container, "__contains__"), item))
    if isinstance(container, str | Text):
        return DECLINED
    if (folded := fold(m, operator.contains, (_as_tuple(m, container), item), {})) is not DECLINED:
        return folded
    return m.call(prelude.contains, container, item)


def _as_tuple(m: Machine, x: Term) -> Term:
    return m.store[x].items if is_list(x) and isinstance(m.store[x], Listed) else x
