"""An array of NumPy's that is made of plain ones: overlapping windows, records, objects, or an instance of a subclass.

A form answers the calls that it is an argument of. One that it leaves goes on as usual, so the libraries' source and
our rewrites take forms as they are, and an emitter is given the form's `plain` array.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import BuiltinMethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.core.boundary.interface import Built, Plan, Source
from tanjit.errors import CompileError
from tanjit.lib.conversions import index
from tanjit.lib.values import Array, Items, Throw, number, type_name
from tanjit.naming import qualified_name
from tanjit.specialize.values.objects import DECLINED, Composite, Listed, Partial, Term, Union, is_list

if TYPE_CHECKING:
    from tanjit.specialize.boundary.inputs import Inputs
    from tanjit.specialize.boundary.outputs import Outputs
    from tanjit.specialize.interpreter.machine import Machine

Keywords = dict[str, Term]
LOADERS: list[Callable[[Inputs, Source, Any], Form | None]] = []
"""Each brings in the arrays from outside that are of its form."""
MAKERS: dict[Any, list[Callable[..., Term]]] = {}
"""For a function of NumPy's, what makes a form where its arguments ask for one, and else gives `DECLINED`."""


@dataclass(frozen=True, eq=False)
class Form(Composite):
    stands_for: type
    static = 1

    def attribute(self, m: Machine, name: str) -> Term:
        """`DECLINED` for a method of NumPy's, and for what can't be compiled."""
        return DECLINED

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        return DECLINED

    def plain(self, m: Machine) -> Array:
        raise self.refusal("computing with")

    def plan(self, outputs: Outputs) -> Plan:
        raise self.refusal("returning")

    def as_tree(self, m: Machine) -> Term:
        """What a transform takes apart, to find the floats in it."""
        return self

    def rows(self, m: Machine) -> Items | Sequence[Callable[[], Term]]:
        return Items(index(m.b, m.call(len, self)), lambda i: m.call(operator.getitem, self, number(i, weak=True)))

    @property
    def description(self) -> str:
        return f"a `{type_name(self)}`"

    def refusal(self, use: str) -> CompileError:
        return CompileError(f"{use} {self.description} can't be compiled", "Use plain arrays of numbers.")


def load(inputs: Inputs, source: Source, x: object) -> Form | None:
    return next((form for loader in LOADERS if (form := loader(inputs, source, x)) is not None), None)


def makes(*targets: object) -> Callable[[Callable[..., Term]], Callable[..., Term]]:
    def register(maker: Callable[..., Term]) -> Callable[..., Term]:
        for target in targets:
            MAKERS.setdefault(target, []).append(maker)
        return maker

    return register


def built(outputs: Outputs, make: Callable[..., object], *parts: Term) -> Plan:
    """Each option of a union is built, so `make` gets None for the arrays of a path that was not taken."""
    return Built(tuple(map(outputs.plan, parts)), make)


def items_of(m: Machine, x: Term) -> tuple[Term, ...] | None:
    """Those of a tuple, or of a list whose length is known."""
    if is_list(x) and isinstance(contents := m.store[x], Listed):
        return contents.items
    return x if isinstance(x, tuple) else None


def dtype_among(args: tuple[Term, ...], keywords: Keywords, place: int = 1) -> Term:
    """A call's `dtype`, given by keyword or at this position, or None."""
    return keywords.get("dtype", args[place] if len(args) > place else None)


def _forms(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Iterator[Form]:
    given = [*args, *keywords.values()]
    if args and isinstance(fn, type(np.concatenate)):  # many of NumPy's take a sequence of arrays first
        given += items_of(m, args[0]) or ()
    return (x for x in given if isinstance(x, Form))


def intercept(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    """For a call that is not of the user's code: its result, or `DECLINED` if it can go on as usual."""
    if any(isinstance(x, Union) for x in (*args, *keywords.values())):  # it comes here again for each option
        return DECLINED
    for maker in MAKERS.get(np.ndarray if isinstance(fn, type) and issubclass(fn, np.ndarray) else fn, ()):
        if (made := maker(m, fn, args, keywords)) is not DECLINED:
            return made
    form = next(_forms(m, fn, args, keywords), None)
    if form is None:
        return DECLINED
    if fn in (getattr, hasattr) and args[0] is form and isinstance(args[1], str):
        return _attribute(m, form, args[1], fn is hasattr, args[2:])
    result = form.answer(m, fn, args, keywords)
    if result is DECLINED and fn is len and issubclass(form.stands_for, np.ndarray):
        if not (shape := m.tuple_of(m.call(getattr, form, "shape"))):
            raise Throw(TypeError("len() of unsized object"))
        return shape[0]
    if result is DECLINED and fn in (np.shape, np.ndim, np.size) and len(args) == 1 and not keywords:
        return m.call(getattr, form, qualified_name(fn))
    return result


def _attribute(m: Machine, form: Form, name: str, exists: bool, default: tuple[Term, ...]) -> Term:
    if exists and hasattr(form.stands_for, name):
        return True
    found = form.stands_for if name == "__class__" else form.attribute(m, name)
    if found is DECLINED and hasattr(form.stands_for, name):
        if not callable(method := getattr(form.stands_for, name)):
            raise form.refusal(f"the attribute `{name}` of")
        return Partial(BuiltinMethodType, getattr(np.ndarray, name, method), (form,))
    if found is DECLINED and not (exists or default):
        raise Throw(AttributeError(f"'{type_name(form)}' object has no attribute '{name}'"))
    return found is not DECLINED if exists else default[0] if found is DECLINED else found
