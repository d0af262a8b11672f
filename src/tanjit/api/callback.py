"""`callback`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit.specialize.registry import handles


def callback(fn: Callable[..., Any], result_like: Any, /, *args: Any) -> Any:
    """Have Python run `fn(*args)`, at this point of a compiled function, each time that it is reached.

    The result must have the structure, dtypes and ranks of `result_like`; with `None` there, it is dropped.
    Arrays arrive as read-only copies. `fn` must not change an array or an object that the compiled code also reads.
    It has no derivative, so one that needs it is refused. Outside compiled code this is a plain call.
    """
    result = fn(*args)
    return None if result_like is None else result


@handles(callback)
def _callback(*args: Any, **keywords: Any) -> Any:
    from tanjit.specialize.boundary.callback import call_back

    return call_back(*args, **keywords)
