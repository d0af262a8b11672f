"""`with`: the two ends of it, and the context managers of `contextlib`."""

from __future__ import annotations

import contextlib
import functools
from types import TracebackType

from tanjit.ir import intrinsics, suspension
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw, type_name, type_of
from tanjit.specialize.fallback.outcomes import Unknown
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import stepwise
from tanjit.specialize.python import managers
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term
from tanjit.specialize.values.options import without


def _any_traceback() -> TracebackType | None:
    """Compiled code has no frames. An `__exit__` is shown this one, so that it can tell that there was an error."""
    try:
        raise RuntimeError
    except RuntimeError as error:
        return error.__traceback__


_TRACEBACK = _any_traceback()


@handles(suspension.context)
def _context(m: Machine, manager: Term, /) -> tuple[Term, ...]:
    kind, names = type_of(manager), ("__enter__", "__exit__")
    if kind is not Unknown and not all(hasattr(kind, name) for name in names):
        raise Throw(TypeError(f"'{type_name(manager)}' object does not support the context manager protocol"))
    # A check that may be caught keeps its loop from being vectorised, so none is caught for nothing.
    is_inert = isinstance(manager, Obj) and issubclass(kind, managers.nullcontext)
    return *(m.call(getattr, manager, name) for name in names), () if is_inert else BaseException


@handles(suspension.leave, passive=True)
def _leave(m: Machine, exit: Term, error: Term, /) -> None:
    """`__exit__` is compiled once for all the errors that there may be."""

    def failed(error: Term) -> Term:
        suppressed = truth(m, m.call(exit, m.call(type, error), error, _TRACEBACK))
        return m.choose(suppressed, lambda: None, lambda: m.call(intrinsics.throw, error))

    is_set, others = without(m.b, error, None)
    m.choose(is_set, lambda: failed(others), lambda: (m.call(exit, None, None, None), None)[1])


@handles(managers.settings_of)
def _settings_of(m: Machine, state: Term, /) -> Term:
    return managers.settings_of(state)


def _imitate(imitation: type, m: Machine, /, *args: Term, **keywords: Term) -> Term:
    return m.call(imitation, *args, **keywords)


_FROM_GENERATOR = type(contextlib.contextmanager(stepwise.each)(()))
for _original, _imitation in (
    (_FROM_GENERATOR, managers.contextmanager),
    (contextlib.nullcontext, managers.nullcontext),
    (contextlib.suppress, managers.suppress),
    (contextlib.closing, managers.closing),
    (contextlib.ExitStack, managers.ExitStack),
):
    declare(_original, handler=functools.partial(_imitate, _imitation))
