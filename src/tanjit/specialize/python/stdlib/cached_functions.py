"""What `functools.cache` and `lru_cache` make of a function inside compiled code: a dict of its results."""

from __future__ import annotations

import functools
from typing import Any

from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.signatures import Function

COMPILED = True


@imitates(type(functools.cache(abs)))
class Cached:
    def __init__(self, function: Function, maxsize: int | None, typed: bool) -> None:
        self.__wrapped__, self._maxsize, self._typed = function, maxsize, typed
        self._results: dict[Any, Any] = {}
        """From the one that was used longest ago, if there is a limit."""

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        key = _key(args, keywords, self._typed)
        if key in self._results:
            if self._maxsize is not None:
                self._results[key] = self._results.pop(key)
            return self._results[key]
        result = self._results[key] = self.__wrapped__(*args, **keywords)
        if self._maxsize is not None and len(self._results) > self._maxsize:
            del self._results[next(iter(self._results))]
        return result

    def cache_clear(self) -> None:
        self._results.clear()


def _key(args: tuple[Any, ...], keywords: dict[str, Any], typed: bool) -> Any:
    """Python tells a lone int or string from an equal value of another type, even if it is not asked to."""
    if len(args) == 1 and not keywords and not typed and type(args[0]) in (int, str):
        return args[0]
    types = tuple([type(x) for x in (*args, *keywords.values())]) if typed else ()
    return args, tuple(keywords.items()), types


@rewrites(functools.cache)
def _cache(user_function: Function, /) -> Cached:
    return Cached(user_function, None, False)


@rewrites(functools.lru_cache)
def _lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    if callable(maxsize):
        return Cached(maxsize, 128, typed)
    return lambda function: Cached(function, maxsize, typed)
