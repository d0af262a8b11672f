"""A `ContextVar` is read as the call begins, and what compiled code leaves in it is set as the call ends."""

from __future__ import annotations

from contextvars import Context, ContextVar, Token
from typing import Any, cast

from tanjit.core.boundary.interface import Computed, Fixed
from tanjit.errors import CompileError
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.lib.python.collections import imitates
from tanjit.lib.values import Throw, type_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.object_model import storage
from tanjit.specialize.python.object_model.storage import MISSING
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Term


@imitates(Token)
class _Token:
    """It has the variable, and what that held before."""


def _held(variable: ContextVar[Any]) -> Any:
    return variable.get(UNDEFINED)


def _at_entry(m: Machine, variable: ContextVar[Any]) -> Term:
    return m.inputs.load(Computed(Fixed(variable), _held), _held(variable))


def _current(m: Machine, variable: ContextVar[Any]) -> Term:
    assigned = storage.variable(m, variable, "value")
    return _at_entry(m, variable) if assigned is MISSING else assigned


@handles(ContextVar.get, passive=True)
def _get(m: Machine, variable: ContextVar[Any], default: Term = UNDEFINED, /) -> Term:
    def found(x: Term) -> Term:
        if x is not UNDEFINED or default is not UNDEFINED:
            return default if x is UNDEFINED else x
        try:
            return m.inputs.literal(Context().run(variable.get))
        except LookupError as error:
            raise Throw(error) from None

    return m.split(_current(m, variable), found)


@handles(ContextVar.set, passive=True)
def _set(m: Machine, variable: Any, value: Term, /) -> Term:
    token = m.store.new(_Token, Fields.of({"var": variable, "_before": _current(m, variable), "_is_used": False}))
    storage.set_variable(m, variable, "value", value, _at_entry(m, variable))
    return token


@handles(ContextVar.reset)
def _reset(m: Machine, variable: Any, token: Any, /) -> None:
    if type_of(token) is not _Token or storage.read(m, token, "_is_used") is not False:
        raise CompileError("this `reset` of a context variable can't be compiled", "Reset it once, where it was set.")
    if cast(object, storage.read(m, token, "var")) is not cast(object, variable):
        raise Throw(ValueError("the token was created by a different ContextVar"))
    storage.write(m, token, "_is_used", True)
    storage.set_variable(m, variable, "value", storage.read(m, token, "_before"), _at_entry(m, variable))
