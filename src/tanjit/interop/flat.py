"""The user's function as the bridges see it: from arrays to new arrays, and closed under derivatives and `vmap`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tanjit.api.compiled import Compiled
from tanjit.api.transforms import options_of
from tanjit.core.types import DTYPES, DType
from tanjit.interop import recipes

Array = np.ndarray[Any, Any]
Places = tuple[int, ...]
ArrayType = tuple[tuple[int, ...], DType]


class Outline(NamedTuple):
    template: Any
    types: Sequence[tuple[tuple[int, ...], str]]
    written: Places


def stand_in(shape: Sequence[int], dtype: Any, writable: bool = False) -> Array:
    """An array to compile for. Its pages are never touched, so it takes no room."""
    if dtype not in DTYPES:
        raise TypeError(f"compiled code can't take an array of {dtype}")
    x = np.zeros(shape, dtype)
    x.flags.writeable = writable
    return x


class Stage:
    """A function, and the recipes that have been applied to it, each of which keeps its compiled code."""

    def __init__(self, function: Callable[..., Any], original: Callable[..., Any]) -> None:
        self._function, self._original = function, original
        self._stages: dict[tuple[Any, ...], Stage] = {}
        self._options = replace(
            options_of(original),
            backend="cpu",
            static_argnums=(),
            static_argnames=(),
            in_shardings=None,
            out_shardings=None,
        )

    def then(self, recipe: Callable[..., Any], *first: Any) -> Stage:
        if (key := (recipe, *first)) not in self._stages:
            self._stages[key] = Stage(functools.partial(recipe, self._function, *first), self._original)
        return self._stages[key]

    @functools.cached_property
    def compiled(self) -> Compiled:
        return Compiled(self._function, self._original, self._options)

    def outline(self, template: Any, arrays: Sequence[Array], with_shapes: bool = False) -> Outline:
        return Outline(*self.then(recipes.outline, with_shapes).compiled(template, *arrays))

    def flat(self, template: Any, written: Places = ()) -> Flat:
        return Flat(self.then(recipes.flat, written), template)


@dataclass(frozen=True, eq=False, repr=False)
class Flat:
    stage: Stage
    template: Any

    def __repr__(self) -> str:
        return str(self.stage.compiled.__name__)

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        """The arrays are used where they lie, and only read."""
        views = [x.view() for x in arrays]
        for view in views:
            view.flags.writeable = False
        results: tuple[Array, ...] = self.stage.then(recipes.entry).compiled(True, self.template, *views)
        return results

    def compile(self, types: Sequence[ArrayType]) -> None:
        with contextlib.suppress(InterruptedError):
            self.stage.then(recipes.entry).compiled(False, self.template, *(stand_in(*x) for x in types))

    def then(self, recipe: Callable[..., Any], *first: Any) -> Flat:
        return Flat(self.stage.then(recipe, *first), self.template)
