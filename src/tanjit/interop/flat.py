"""The user's function as the bridges see it: from arrays to new arrays, and closed under derivatives and `vmap`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tanjit.api.compiled import Call, Compiled
from tanjit.api.transforms import options_of
from tanjit.backends.cpu.engine import LOCK
from tanjit.core.boundary import dlpack
from tanjit.core.boundary.results import read_only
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
        self._compiled: dict[str, Compiled] = {}
        self.options = replace(
            options_of(original),
            static_argnums=(),
            static_argnames=(),
            in_shardings=None,
            out_shardings=None,
        )

    def then(self, recipe: Callable[..., Any], *first: Any) -> Stage:
        if (key := (recipe, *first)) not in self._stages:
            self._stages[key] = Stage(functools.partial(recipe, self._function, *first), self._original)
        return self._stages[key]

    def compiled(self, backend: str = "cpu") -> Compiled:
        if backend not in self._compiled:
            self._compiled[backend] = Compiled(self._function, self._original, replace(self.options, backend=backend))
        return self._compiled[backend]

    def outline(self, template: Any, arrays: Sequence[Array], with_shapes: bool = False) -> Outline:
        return Outline(*self.then(recipes.outline, with_shapes).compiled()(template, *arrays))

    def flat(self, template: Any, written: Places = ()) -> Flat:
        return Flat(self.then(recipes.flat, written), template)


@dataclass(frozen=True, eq=False, repr=False)
class Flat:
    stage: Stage
    template: Any

    def __repr__(self) -> str:
        return str(self.stage.compiled().__name__)

    @property
    def is_cuda(self) -> bool:
        return self.stage.options.backend == "cuda"

    def takes_on_device(self, x: Any) -> bool:
        """Whether it is another library's array on a GPU, and the function runs there."""
        return self.stage.options.backend in ("cuda", "xla") and dlpack.is_on_gpu(x)

    def _compiled(self, recipe: Callable[..., Any], arrays: Sequence[Any] = ()) -> Compiled:
        on_device = self.is_cuda or any(map(self.takes_on_device, arrays))
        return self.stage.then(recipe).compiled(self.stage.options.backend if on_device else "cpu")

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        """The arrays are used where they lie, and only read. If any is on a GPU, so are the results."""
        views = [read_only(x) for x in arrays]
        results: tuple[Any, ...] = self._compiled(recipes.entry, arrays)(True, self.template, *views)
        return results

    def fill(self, targets: Sequence[Any], arrays: Sequence[Any]) -> None:
        self._compiled(recipes.filling, arrays)(tuple(targets), self.template, *arrays)

    def compile(self, types: Sequence[ArrayType]) -> None:
        """For CUDA only as far as its refusals: a run would send the stand-ins to the device."""
        compiled, args = self._compiled(recipes.entry), (False, self.template, *(stand_in(*x) for x in types))
        if self.is_cuda:
            with LOCK:
                Call(compiled, args, {}).specialize()
            return
        with contextlib.suppress(InterruptedError):
            compiled(*args)

    def then(self, recipe: Callable[..., Any], *first: Any) -> Flat:
        return Flat(self.stage.then(recipe, *first), self.template)
