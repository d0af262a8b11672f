"""`jit`, `grad` and `value_and_grad`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tanjit import environment
from tanjit.api import targets
from tanjit.api.budget import checked_budget
from tanjit.api.compiled import Compiled, Options
from tanjit.lib.registry import declare
from tanjit.specialize.registry import OVERLOADS, handles
from tanjit.specialize.staged import Gradient

if TYPE_CHECKING:
    from tanjit.specialize.interpreter.machine import Machine
    from tanjit.specialize.values.objects import Term

F = TypeVar("F", bound=Callable[..., Any])


def jit(
    f: Callable[..., Any] | None = None,
    *,
    backend: str = "cpu",
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    fastmath: bool = False,
    debug_nans: bool = False,
    cache: bool = True,
    in_shardings: Any = None,
    out_shardings: Any = None,
    tape_budget: float | None = None,
    strict: bool = False,
) -> Any:
    """Compile `f` to native code, at its first call with each new combination of types.

    The arguments named by `static_argnums` and `static_argnames` become constants, so each value compiles anew.
    `fastmath` lets reductions be reordered, and allows FMA and reciprocals. `cache` keeps code on disk.
    With `debug_nans`, the first NaN in a value or a derivative raises `FloatingPointError`.
    A loop whose tape would take more than `tape_budget` bytes keeps snapshots, and is run again for its derivative.
    With `strict`, a call that only Python could make is a `CompileError`.
    """
    if backend not in targets.NAMES:
        raise ValueError(f"the backend {backend!r} is not available: use one of {', '.join(map(repr, targets.NAMES))}")
    if not ((in_shardings is None and out_shardings is None) or targets.backend(backend).target().device_arrays):
        raise ValueError("in_shardings and out_shardings need backend='xla'")
    listed = static_argnums if isinstance(static_argnums, Iterable) else (static_argnums,)
    numbers = tuple(map(operator.index, listed))
    names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)

    def decorate(f: Callable[..., Any]) -> Any:
        inner = options_of(f)
        if environment.flag("TANJIT_DISABLE_JIT"):
            return f
        options = Options(
            numbers + inner.static_argnums,
            names + inner.static_argnames,
            backend,
            fastmath or inner.fastmath,
            debug_nans or inner.debug_nans,
            cache and inner.cache,
            in_shardings,
            out_shardings,
            inner.tape_budget if tape_budget is None else checked_budget(tape_budget),
            bool(strict) or inner.strict,
        )
        return Compiled(f, f, options)

    return decorate if f is None else decorate(f)


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Compiled:
    """The gradient of `f`, whose result is one real number, with respect to the arguments at `argnums`.

    With `has_aux`, `f` returns `(result, aux)` and the gradient returns `(gradient, aux)`.
    The caller's arguments are left as they were, even if `f` writes to them.
    """
    return Compiled(Gradient(positions_of(argnums), bool(has_aux), False, f), f, options_of(f))


def value_and_grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Compiled:
    """As `grad`, but it returns `(result, gradient)`, or `((result, aux), gradient)` with `has_aux`."""
    return Compiled(Gradient(positions_of(argnums), bool(has_aux), True, f), f, options_of(f))


def overload(target: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator: from now on, compiled code calls the decorated function in place of `target`."""
    options_of(target)

    def register(replacement: F) -> F:
        OVERLOADS.setdefault(id(target), [target, replacement])[1] = replacement  # compiled code watches the list
        return replacement

    return register


def options_of(f: Any) -> Options:
    if not callable(f):
        raise TypeError(f"expected a function, and got a {type(f).__name__}")
    return f._options if isinstance(f, Compiled) else Options()


def positions_of(argnums: Any) -> int | tuple[int, ...]:
    try:
        return tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)
    except TypeError:
        raise TypeError(f"argnums must be an int or a sequence of ints, and is {argnums!r}") from None


# The same, when they are called inside compiled code.


@handles(jit)
def _jit(m: Machine, f: Term = None, **options: Term) -> Term:
    return jit if f is None else f


def known_option(m: Machine, x: Term, what: str) -> Any:
    """The value of a transform's option, which must be a constant."""
    from tanjit.lib.conversions import constant

    return constant(m.b, m.call(tuple, x) if m.call(isinstance, x, (list, range)) else x, what)


def known_positions(m: Machine, argnums: Term) -> int | tuple[int, ...]:
    from tanjit.lib.values import Throw

    try:
        return positions_of(known_option(m, argnums, "`argnums`"))
    except TypeError as error:
        raise Throw(error) from None


def _gradient(with_value: bool, m: Machine, f: Term, argnums: Term = 0, has_aux: Term = False) -> Gradient:
    return Gradient(known_positions(m, argnums), bool(known_option(m, has_aux, "`has_aux`")), with_value, f)


declare(grad, handler=functools.partial(_gradient, False))
declare(value_and_grad, handler=functools.partial(_gradient, True))
