"""What the decorators make. It is apart from the specialiser, so that decorating does not import the compiler."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, ClassVar

from tanjit.naming import short_name
from tanjit.specialize.pickling import reduced


class Staged:
    """A callable that stands for `_target` inside compiled code."""

    _target: Any
    _debugs_nans = False
    _is_strict = False


@dataclass(frozen=True, eq=False)
class Composite:
    static: ClassVar[int] = 0
    """How many of the first fields must agree for two of these to be joined."""


@dataclass(frozen=True, eq=False)
class Gradient(Composite):
    """What `grad` and `value_and_grad` make."""

    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool
    function: Any
    static = 3
    stands_for: ClassVar[type] = FunctionType


class Constexpr:
    """What `constexpr` makes. Outside compiled code it is the function itself."""

    __name__: str
    __qualname__: str

    def __init__(self, fn: Callable[..., Any], name: str | None, reuse_result: bool, check: bool) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.__name__ = name or short_name(fn)
        self._fn, self._reuse_result, self._check = fn, reuse_result, check
        self._results: dict[Hashable, Any] = {}

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._fn(*args, **keywords)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<constexpr {self.__name__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return reduced(self, (self._fn, self.__name__, self._reuse_result, self._check))
