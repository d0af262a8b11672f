"""`custom_vjp`, `custom_jvp` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from tanjit.lib.registry import declare
from tanjit.specialize.derivatives import custom_rules, vjp
from tanjit.specialize.pickling import reduced
from tanjit.specialize.staged import Staged

T = TypeVar("T")


def stop_gradient(x: T) -> T:
    """`x`, as a constant of any derivative. In compiled code its arrays are read-only copies."""
    return x


def _call(function: Callable[..., Any], rules: list[Any], /, *args: Any) -> Any:
    return function(*args)


def _call_with_jvp(function: Callable[..., Any], rules: list[Any], /, *args: Any) -> Any:
    return function(*args)


class _Ruled(Staged):
    def __init__(self, f: Callable[..., Any], call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._rules: list[Any] = []
        self._target = functools.partial(call, f, self._rules)

    def __call__(self, *args: Any) -> Any:
        return self._target(*args)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return reduced(self, (self._target.args[0],), _rules=self._rules, _target=self._target)


class custom_jvp(_Ruled):
    """A function whose derivative is the one given to `defjvp`. It takes positional arguments only."""

    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__(f, _call_with_jvp)

    def defjvp(self, rule: T) -> T:
        """`rule(primals, tangents)` gives the result and its tangent, which must be linear in `tangents`."""
        self._rules[:] = [rule]
        return rule


class custom_vjp(_Ruled):
    """A function whose derivative is the one given to `defvjp`. It takes positional arguments only."""

    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__(f, _call)

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Under a derivative, `forward(*args)` gives `(result, residuals)`, and `backward(residuals, cotangent)`
        gives a tuple with the cotangent of each argument, or None for one that is zero."""
        self._rules[:] = forward, backward


declare(stop_gradient, handler=custom_rules.stop_gradient)
declare(_call, handler=custom_rules.call_with_rule)
declare(_call_with_jvp, handler=lambda m, *args: m.call(vjp.with_jvp_rule, *args))
