"""`constexpr`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tanjit.specialize.staged import Constexpr


def constexpr(
    fn: Callable[..., Any] | None = None, *, name: str | None = None, reuse_result: bool = True, check: bool = True
) -> Any:
    """Have Python run `fn` while its caller is compiled. The result becomes a constant, so `fn` may use any Python.

    An argument that is known only at run time arrives as None, with an `UnknownValueWarning` if `check`.
    With `reuse_result`, `fn` runs once in a process for equal arguments. `name` labels it in messages and dumps.
    """
    if fn is None:
        return functools.partial(constexpr, name=name, reuse_result=reuse_result, check=check)
    if not callable(fn):
        raise TypeError(f"expected a function, and got a {type(fn).__name__}")
    return Constexpr(fn, name, reuse_result, check)
