"""`functools.wraps` and `singledispatch`."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from tanjit.core.boundary.interface import Computed, Fixed
from tanjit.errors import CompileError
from tanjit.lib.values import Throw
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.closures import attributes_for
from tanjit.specialize.python.object_model import storage
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Func, Partial, Term

_GENERIC = functools.singledispatch(abs)
_WRAPPER, _DISPATCH = _GENERIC.__code__, _GENERIC.dispatch.__code__  # type: ignore[attr-defined]


@handles(functools.wraps)
def _wraps(m: Machine, wrapped: Term, *args: Term, **keywords: Term) -> Term:
    return DECLINED if args or keywords else m.call(functools.partial, functools.update_wrapper, wrapped=wrapped)


@handles(functools.update_wrapper)
def _update_wrapper(m: Machine, wrapper: Term, wrapped: Term, *args: Term, **keywords: Term) -> Term:
    """A function that compiled code made finds its name and the rest through `__wrapped__`."""
    if isinstance(wrapper, Partial):
        reason = CompileError("the attributes of a `partial` can't be set in compiled code")
        m.fallback.remake(wrapper, reason)
        raise reason
    if not isinstance(wrapper, Func) or args or keywords:
        return DECLINED
    storage.write(m, attributes_for(m, wrapper), "__wrapped__", wrapped)
    return wrapper


def is_generic(fn: object) -> bool:
    """Whether `singledispatch` made it, or it is the `dispatch` of such a function."""
    return type(fn) is FunctionType and (fn.__code__ is _WRAPPER or fn.__code__ is _DISPATCH)


def call_generic(m: Machine, fn: Any, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """The choice is made again at each call, since more may be registered."""
    if not args:
        raise Throw(TypeError(f"{fn.__name__} requires at least 1 positional argument"))
    if fn.__code__ is _DISPATCH:
        return m.split(args[0], lambda kind: m.inputs.load(Computed(Fixed(kind), fn), fn(kind)))
    return m.split(args[0], lambda x: m.call(m.call(fn.dispatch, m.call(type, x)), x, *args[1:], **keywords))
