"""Where attributes are kept: in an instance's slots and dict, in a class, or on a function."""

from __future__ import annotations

from typing import TypeGuard, cast

from tanjit.core.boundary.classes import ITEMS, OWN_DICT, has_dict, slot_names
from tanjit.core.boundary.interface import Fixed
from tanjit.errors import CompileError
from tanjit.lib.values import Opaque
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.object_model import protocols
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Obj, Term

MISSING = Opaque(object())


class Variable:
    """The class of an object that stands for one attribute of a class or a function, once compiled code sets it."""


def is_instance(x: Term, m: Machine) -> TypeGuard[Obj]:
    return isinstance(x, Obj) and x.stands_for is not dict and isinstance(m.store.at(x), Fields)


def fields_of(m: Machine, x: Term) -> dict[str, Term]:
    return cast(Fields, m.store[x]).as_dict() if is_instance(x, m) else {}


def fields_at(m: Machine, x: Term, *names: str) -> dict[str, Term]:
    """`fields_of`, for a caller that lets the program see only those with these names."""
    return cast(Fields, m.store.at(x, *names)).as_dict() if is_instance(x, m) else {}


def read(m: Machine, x: Term, name: str) -> Term:
    """What the instance itself has under this name, or `MISSING`."""
    fields = fields_at(m, x, name)
    if OWN_DICT in fields:
        return m.call(dict.get, fields[ITEMS], name, MISSING)
    return fields.get(name, MISSING)


@handles(protocols.stored)
def _stored(m: Machine, x: Obj) -> Obj:
    hidden = {ITEMS, *slot_names(x.stands_for)}
    return m.store.new(dict, Fields.of({name: y for name, y in fields_of(m, x).items() if name not in hidden}))


@handles(protocols.store, passive=True)
def write(m: Machine, x: Obj, name: Term, value: Term) -> None:
    def one(_: Term) -> None:
        fields = fields_at(m, x)
        if OWN_DICT in fields:
            m.call(dict.__setitem__, fields[ITEMS], name, value)
        else:
            m.mutate(x, Fields.of(fields | {(key := _as_key(m, name)): value}))
            m.store.private.note_assignment(x, key)

    m.split(x, one)


@handles(protocols.discard)
def discard(m: Machine, x: Obj, name: Term) -> None:
    fields, key = fields_of(m, x), _as_key(m, name)
    if OWN_DICT in fields:
        m.call(dict.__delitem__, fields[ITEMS], key)
    elif key in fields:
        m.mutate(x, Fields.of({other: y for other, y in fields.items() if other != key}))


def _as_key(m: Machine, name: Term) -> str:
    try:
        if isinstance(key := constant_value(m, name), str):
            return key
    except NotConstant:
        pass
    raise CompileError("an attribute's name must be a string that is known at compile time", "Use a dict.")


def namespace(m: Machine, x: Obj) -> Term:
    """`vars(x)`, or `MISSING`."""
    if OWN_DICT in fields_at(m, x):
        return x
    return m.call(protocols.Attributes, x) if has_dict(x.stands_for) else MISSING


def variable(m: Machine, owner: object, name: str) -> Term:
    """An attribute of a class or a function that compiled code sets, or `MISSING` if it does not."""
    held = m.known.folded.get((Variable, Fixed(owner), name))
    return MISSING if held is None else value_in(m, held)


def value_in(m: Machine, held: Obj) -> Term:
    if not held.source and held not in m.store.contents:
        cause = "a class is used after the branch, loop or `try` that defines it, which can't be compiled"
        raise CompileError(cause, "Define it before that.")
    return cast(Term, m.store[held].values[0])


def set_variable(m: Machine, owner: object, name: str, value: Term, first: Term) -> None:
    """`first` is its value as the call begins. A loop that has read it already is compiled again, as for any object."""
    key = (Variable, Fixed(owner), name)
    if key not in m.known.folded:
        held = m.known.folded[key] = Obj(Variable, Fixed(owner))
        m.inputs.actual[held], m.inputs.originals[held] = owner, Fields((name,), (first,))
    m.mutate(m.known.folded[key], Fields((name,), (value,)))
