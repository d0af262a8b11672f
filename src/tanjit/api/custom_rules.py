"""`custom_vjp` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from tanjit.specialize import custom_rules
from tanjit.specialize.objects import Staged
from tanjit.specialize.registry import HANDLERS

T = TypeVar("T")


def stop_gradient(x: T) -> T:
    """`x`, as a constant of any derivative. In compiled code its arrays are read-only copies."""
    return x


def _call(function: Callable[..., Any], rules: list[Any], /, *args: Any) -> Any:
    return function(*args)


class custom_vjp(Staged):
    """A function whose derivative is the one given to `defvjp`. It takes positional arguments only."""

    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._rules: list[Any] = []
        self._target = functools.partial(_call, f, self._rules)

    def __call__(self, *args: Any) -> Any:
        return self._target(*args)

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Under a derivative, `forward(*args)` gives `(result, residuals)`, and `backward(residuals, cotangent)`
        gives a tuple with the cotangent of each argument, or None for one that is zero."""
        self._rules[:] = forward, backward


HANDLERS.update({stop_gradient: custom_rules.stop_gradient, _call: custom_rules.call_with_rule})
