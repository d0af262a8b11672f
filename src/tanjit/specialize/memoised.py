"""A function under `functools.cache` or `lru_cache` is asked through its own cache, at the start of each call.

So a result is the very object that Python would get, even after `cache_clear` or a change to what the function reads.
Compiling the function itself would give fresh results where Python has old ones.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from tanjit.core.interface import Computed, Fixed
from tanjit.errors import CompileError
from tanjit.lib.values import NeedsConstant, constant
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import (
    is_constant,
    map_leaves,
)

MEMOISED = type(functools.cache(abs))

_REMEDY = "Give it literals and ints that follow from the arguments, or take the cache off."


@dataclass(frozen=True)
class _Request:
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    spelling: str
    """It tells 1 from 1.0."""

    def __call__(self, fn: Any) -> Any:
        return fn(*self.args, **dict(self.keywords))


def call_memoised(m: Machine, fn: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    name = getattr(fn, "__name__", "function")
    if not m.stack or fn.cache_parameters()["maxsize"] == 0:
        raise CompileError(f"`{name}` is under a cache, and can't be compiled itself", "Put the cache outside `jit`.")
    cause = f"the arguments of `{name}`, which is under a cache, must be known at compile time"
    try:
        given, named = map_leaves(lambda x: constant(m.b, x, "an argument"), (args, tuple(keywords.items())))
    except NeedsConstant:
        raise NeedsConstant(cause, _REMEDY) from None
    if not is_constant((given, named)):
        raise CompileError(cause, _REMEDY)
    request = _Request(given, named, repr((given, named)))
    try:
        result = request(fn)
    except Exception as error:
        cause = f"`{name}`, which is under a cache, raised {error!r}"
        raise CompileError(cause, "Take the cache off, to have its exceptions.") from None
    return m.inputs.load(Computed(Fixed(fn), request), result)
