"""Subclasses of `ndarray` that add attributes and methods, and leave NumPy's as they are, apart from indexing.

A call is compiled for the plain arrays. Which of its results are of the subclass is NumPy's business, so NumPy is
asked: it makes the call on miniatures of a subclass of ours.
"""

from __future__ import annotations

import inspect
import operator
import warnings
from dataclasses import dataclass, replace
from types import FunctionType, MethodType
from typing import Any, NoReturn, cast

import numpy as np

from tanjit.core.boundary.classes import is_users
from tanjit.core.boundary.interface import Attribute, Computed, Plan, Source, Typed
from tanjit.core.types import DTYPES
from tanjit.lib import layouts
from tanjit.lib.registry import rule_of
from tanjit.lib.values import Array, is_data
from tanjit.naming import module_name
from tanjit.specialize.arrays.forms import LOADERS, Form, Keywords, built, items_of, makes
from tanjit.specialize.arrays.reshaping import new_view
from tanjit.specialize.boundary.inputs import Inputs
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import DECLINED, Fields, Obj, Partial, Term, Union, is_constant, is_list

_MAY_DEFINE = frozenset({
    "__array_finalize__", "__array_priority__", "__dict__", "__doc__", "__hash__", "__init__", "__module__", "__new__",
    "__reduce__", "__reduce_ex__", "__repr__", "__setstate__", "__str__", "__getitem__", "__setitem__",
})  # fmt: skip
_INDEXING: dict[Any, str] = {operator.getitem: "__getitem__", operator.setitem: "__setitem__"}
INHERITED: dict[Any, Any] = {getattr(np.ndarray, name): fn for fn, name in _INDEXING.items()}
_KEEPING = (operator.getitem, np.reshape, np.ndarray.reshape, np.ndarray.take, np.take, np.ndarray.repeat, np.repeat)
"""They keep the class of their first argument, and have other arguments that no miniature would fit."""


@dataclass(frozen=True, eq=False)
class Subclassed(Form):
    array: Array
    attributes: Obj

    def options(self) -> Union | None:
        """Where paths have met, its array or its attributes may be one of several."""
        for name in ("attributes", "array"):
            if isinstance(part := getattr(self, name), Union):
                return Union(part.tag, tuple(replace(self, **{name: cast(Any, x)}) for x in part.options))
        return None

    def attribute(self, m: Machine, name: str) -> Term:
        if options := self.options():
            return m.split(options, lambda one: m.call(getattr, one, name))
        kind, own = self.stands_for, m.store[self.attributes].as_dict()
        member = m.inputs.member(kind, name)
        if hasattr(np.ndarray, name) and member is inspect.getattr_static(np.ndarray, name):
            found = DECLINED if callable(member) else m.call(getattr, self.array, name)
            return _finalized(m, kind, found, self) if isinstance(found, Array) else found
        if isinstance(member, property):
            return m.call(m.inputs.literal(member.fget), self)
        if name in own or name == "__dict__":
            return cast(Term, own.get(name, self.attributes))
        if isinstance(member, FunctionType):
            return Partial(MethodType, m.inputs.literal(member), (self,))
        return m.call(getattr, kind, name) if hasattr(kind, name) else DECLINED

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        if varying := next((x for x in args if isinstance(x, Subclassed) and x.options()), None):
            return m.split(
                varying.options(), lambda one: m.call(fn, *(one if x is varying else x for x in args), **keywords)
            )
        if fn is setattr and args[0] is self and not hasattr(np.ndarray, cast(str, args[1])):
            member = m.inputs.member(self.stands_for, cast(str, args[1]))
            if isinstance(member, property) and member.fset:
                return m.call(m.inputs.literal(member.fset), self, args[2])
            if hasattr(type(member), "__set__"):
                raise self.refusal(f"setting `{args[1]}` of")
            return m.call(operator.setitem, self.attributes, *args[1:])
        own = {use: m.inputs.member(self.stands_for, name) for use, name in _INDEXING.items()}
        own = {use: method for use, method in own.items() if method not in INHERITED}
        if fn in own and args[0] is self:
            return m.call(m.inputs.literal(own[fn]), *args)
        rule = rule_of(fn := INHERITED.get(fn, fn))
        if rule.passive or not (rule.emitter or rule.rewrite) or (fn is operator.setitem and is_list(args[0])):
            return DECLINED
        given = [x for arg in (*args, *keywords.values()) for x in (arg, *(items_of(m, arg) or ()))]
        if len({x.stands_for for x in given if isinstance(x, Subclassed)}) > 1:
            raise self.refusal("computing with another subclass and")
        if not any(isinstance(x, Form) or is_data(x) for x in args[:1]) and fn in (operator.getitem, operator.setitem):
            return DECLINED
        if own and fn not in _KEEPING and module_name(fn) not in ("_operator", "builtins"):
            _outcome(m, self, fn, args, keywords, _Unindexed)
        result = m.call(fn, *(_plain(m, x) for x in args), **{name: _plain(m, x) for name, x in keywords.items()})
        if not any(map(is_data, result if isinstance(result, tuple) else (result,))):
            return result
        if fn in _KEEPING:
            keeps = isinstance(result, Array) and args[0] is self
            return _finalized(m, self.stands_for, cast(Array, result), self) if keeps else result
        return m.split(result, lambda y: self._as_numpy(m, y, given, _outcome(m, self, fn, args, keywords)))

    def _as_numpy(self, m: Machine, result: Term, given: list[Term], theirs: Any) -> Term:
        if isinstance(result, tuple) and isinstance(theirs, tuple):
            return tuple.__new__(type(result), [self._as_numpy(m, x, given, y) for x, y in zip(result, theirs)])
        if not isinstance(theirs, _Probe):
            return result
        if theirs.is_argument:
            return next((x for x in given if isinstance(x, Subclassed) and x.array == result), self)
        array = cast(Array, m.call(np.asarray, result))
        return _finalized(m, self.stands_for, array, self if theirs.inherits else array)

    def plain(self, m: Machine) -> Array:
        return self.array

    def plan(self, outputs: Outputs) -> Plan:
        if options := self.options():
            return outputs.plan(options)
        if isinstance(self.attributes.source, Attribute) and not outputs.by_value:
            return self.attributes.source.of
        return built(outputs, as_subclass, self.stands_for, self.array, self.attributes)


def as_subclass(kind: type, array: Any, attributes: dict[str, Any]) -> Any:
    if array is None:
        return None
    made = array.view(kind)
    vars(made).clear()
    vars(made).update(attributes)
    return made


def is_plain_subclass(kind: object) -> bool:
    if not isinstance(kind, type) or not issubclass(kind, np.ndarray) or not kind.__dictoffset__:
        return False
    bases = [base for base in kind.__mro__ if base not in (np.ndarray, object)]
    names = {name for base in bases for name in vars(base)} - _MAY_DEFINE
    return all(map(is_users, bases)) and not any(hasattr(np.ndarray, name) or name == "__getattr__" for name in names)


def _loaded(inputs: Inputs, source: Source, x: Any) -> Subclassed | None:
    if not is_plain_subclass(type(x)) or x.dtype not in DTYPES:
        return None
    inputs.assume(Typed(source, type(x)))
    array = inputs.load(Computed(source, np.asarray), np.asarray(x))
    return Subclassed(type(x), cast(Array, array), cast(Obj, inputs.attribute(source, x, "__dict__")))


LOADERS.append(_loaded)


def _finalized(m: Machine, kind: type, array: Array, template: Term) -> Subclassed:
    made = Subclassed(kind, replace(array), m.store.new(dict, Fields((), ())))
    if isinstance(finalize := m.inputs.member(kind, "__array_finalize__"), FunctionType):
        m.call(m.inputs.literal(finalize), made, template)
    return made


def _plain(m: Machine, x: Term) -> Term:
    items = items_of(m, x)
    if items is None or not any(isinstance(item, Subclassed) for item in items):
        return replace(x.array) if isinstance(x, Subclassed) else x
    return tuple(_plain(m, item) for item in items)


class _Probe(np.ndarray[Any, Any]):
    is_argument = False

    def __array_finalize__(self, template: Any) -> None:
        self.inherits: bool = getattr(template, "inherits", False)


class _Indexed(Exception):
    pass


class _Unindexed(_Probe):
    """It shows up a function that would call a subclass's own indexing, which our rule for that function does not."""

    def __getitem__(self, *args: Any) -> NoReturn:
        raise _Indexed

    __setitem__ = __getitem__


def _outcome(
    m: Machine, form: Subclassed, fn: Any, args: tuple[Term, ...], keywords: Keywords, kind: type[_Probe] = _Probe
) -> Any:
    def example(x: Term) -> Any:
        if isinstance(x, Subclassed):
            probe = example(x.array).view(kind)
            probe.inherits = probe.is_argument = True
            return probe
        if (items := items_of(m, x)) is not None:
            return (list if is_list(x) else tuple)(map(example, items))
        if not is_data(x) and not is_constant(x):
            raise form.refusal("this call on")
        return layouts.example(m.b, x)

    examples, named = example(args), {name: example(x) for name, x in keywords.items()}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return fn(*examples, **named)
    except (ArithmeticError, IndexError, TypeError, ValueError, _Indexed):
        raise form.refusal("this call on") from None


@makes(np.ndarray.view)
def _view(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    x, kind = args[0], keywords.get("type", (*args, None)[1])
    if not isinstance(x, Array | Subclassed) or len(args) + len(keywords) > 2 or "dtype" in keywords:
        return DECLINED
    array, kind = x if isinstance(x, Array) else x.array, kind or getattr(x, "stands_for", np.ndarray)
    if kind is np.ndarray:
        return new_view(m, array)
    return _finalized(m, cast(type, kind), array, x) if is_plain_subclass(kind) else DECLINED


@makes(np.ndarray.__new__)
def _allocated(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    if not args or not is_plain_subclass(args[0]):
        return DECLINED
    return _finalized(m, cast(type, args[0]), cast(Array, m.call(np.ndarray, *args[1:], **keywords)), None)


@makes(np.ndarray)
def _instantiated(m: Machine, kind: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    if not is_plain_subclass(kind):
        return DECLINED
    made = m.call(m.inputs.literal(cast(type, kind).__new__), kind, *args, **keywords)
    if isinstance(initialize := m.inputs.member(cast(type, kind), "__init__"), FunctionType):
        m.call(m.inputs.literal(initialize), made, *args, **keywords)
    return made
