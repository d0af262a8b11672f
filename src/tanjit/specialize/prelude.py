"""Builtins that are best said in Python. They are compiled in place of the originals."""

from __future__ import annotations

import functools
import math
from typing import Any

from tanjit.lib.registry import rewrites


@rewrites(sum)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@rewrites(math.prod)
def _prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@rewrites(any)
def _any(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@rewrites(all)
def _all(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def _extreme(largest: bool, args: Any, key: Any, default: Any) -> Any:
    if key is None and len(args) == 2:
        return args[1] if (args[1] > args[0] if largest else args[1] < args[0]) else args[0]
    best = top = None
    for item in args[0] if len(args) == 1 else args:
        score = item if key is None else key(item)
        if top is None or (score > top if largest else score < top):
            best, top = item, score
    if best is not None:
        return best
    if default is ...:
        raise ValueError(("max" if largest else "min") + "() arg is an empty sequence")
    return default


@rewrites(max)
def _max(*args: Any, key: Any = None, default: Any = ...) -> Any:
    return _extreme(True, args, key, default)


@rewrites(min)
def _min(*args: Any, key: Any = None, default: Any = ...) -> Any:
    return _extreme(False, args, key, default)


@rewrites(functools.reduce)
def _reduce(function: Any, iterable: Any, total: Any = ..., /) -> Any:
    for item in iterable:
        total = item if total is ... else function(total, item)
    if total is ...:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total
