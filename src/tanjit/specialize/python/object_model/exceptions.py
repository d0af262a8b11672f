"""Exceptions of a class with its own `__init__`.

Compiled code carries only the arguments, and Python makes the exception when it is raised. A handler that looks into
one runs `__init__` on those arguments.
"""

from __future__ import annotations

import builtins
import inspect
from types import MethodType

from tanjit.errors import CompileError
from tanjit.lib.values import Throw
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.trials import trial_of
from tanjit.specialize.python.object_model import storage
from tanjit.specialize.python.object_model.descriptors import is_hooked, special
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Obj, Raised, Term

_PLAIN = [
    kind
    for kind in vars(builtins).values()
    if isinstance(kind, type) and issubclass(kind, BaseException) and kind.__basicsize__ == BaseException.__basicsize__
]
"""These store nothing but their arguments."""


def made(m: Machine, kind: type, args: tuple[Term, ...], keywords: dict[str, Term]) -> Raised:
    if not keywords:
        return Raised(kind, args)
    constructor = m.inputs.member(kind, "__init__")
    if not inspect.isfunction(constructor) or is_hooked(kind, "__new__"):
        raise _refusal(kind)
    try:
        bound = inspect.signature(MethodType(constructor, kind)).bind(*args, **keywords)
    except TypeError as error:
        raise Throw(error) from None
    if bound.kwargs:
        raise _refusal(kind)
    return Raised(kind, bound.args)


def _refusal(kind: type) -> CompileError:
    return CompileError(f"making a `{kind.__name__}` with these keywords can't be compiled", "Pass them by position.")


def initialised(m: Machine, kind: type, args: tuple[Term, ...]) -> Obj:
    """A stand-in with the attributes that the exception has."""

    def run() -> Obj:
        obj = m.store.new(kind, Fields.of({"args": args}))
        if is_hooked(kind, "__init__"):
            m.call(special(m, obj, "__init__"), *args)
        return obj

    if is_hooked(kind, "__new__") or (trial := trial_of(m, run)) is None or trial.has_effects:
        cause = f"looking into a `{kind.__name__}`, whose constructor has effects, can't be compiled"
        raise CompileError(cause, "Catch it outside the compiled function.")
    return run()


@handles(*(kind.__init__ for kind in _PLAIN), passive=True)
def _init(m: Machine, x: Obj, /, *args: Term) -> None:
    storage.write(m, x, "args", args)
