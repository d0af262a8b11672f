"""Functions whose code is IR, and the way from a Python function to its code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from types import CellType, MethodType
from typing import Any

from tanjit.ir.evaluate import bind, evalir, run, signature_of
from tanjit.ir.nodes import IR, Definition, IRError


@dataclass(frozen=True, eq=False, repr=False)
class Closure:
    """What `def` or `lambda` makes inside IR. Its code gets the closure as %1."""

    definition: Definition
    defaults: Mapping[str, Any]
    cells: Mapping[str, CellType]

    def __post_init__(self) -> None:
        object.__setattr__(self, "__name__", self.definition.name)

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self.definition, self.defaults)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return run(self.definition.ir, [self, *bind(self.__signature__, args, keywords)])

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<closure {self.definition.name}>"


def closure(definition: Definition, /, *cells: CellType, **defaults: Any) -> Closure:
    if not isinstance(definition, Definition):
        raise IRError(f"a closure is made of a definition, not of a {type(definition).__name__}")
    return Closure(definition, defaults, dict(zip(definition.captures, cells, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class IRFunction:
    """What `func` makes: a function that takes every argument of its IR, %1 too."""

    ir: IR
    name: str = "func"

    def __post_init__(self) -> None:
        object.__setattr__(self, "__name__", self.name)

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        count = len(self.ir.arguments)
        return inspect.Signature(
            [inspect.Parameter(f"arg{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(count)]
        )

    @functools.cached_property
    def definition(self) -> Definition:
        """The code, with a parameter for each argument after %1."""
        return Definition(self.name, self.ir, tuple(self.__signature__.parameters.values())[1:])

    def __call__(self, *args: Any) -> Any:
        return evalir(self.ir, *args)

    def __repr__(self) -> str:
        return f"<IR function {self.name}>"


def func(ir: IR, name: str = "func") -> IRFunction:
    """A function that runs `ir` as it is now: later edits don't reach it. It is verified when it is called."""
    if not isinstance(ir, IR):
        raise IRError(f"expected IR, and got a {type(ir).__name__}")
    return IRFunction(ir.copy(), name)
