"""A StableHLO program as plain data, with static shapes and no calls."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tanjit.core.types import DType
from tanjit.errors import CompileError, Line

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value, known by its identity."""

    dtype: DType
    shape: Shape
    maker: Op | None = field(default=None, repr=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def made_by(self, name: str) -> Op | None:
        return self.maker if self.maker and self.maker.name == name else None

    @property
    def number(self) -> Any:
        """The value of a scalar constant, or else None."""
        constant = self.made_by("stablehlo.constant")
        return constant["value"][()] if constant and not self.shape else None


@dataclass(eq=False)
class Op:
    name: str
    """Such as `stablehlo.add`. A custom call has the name of its target, after an `@`."""
    operands: tuple[Tensor, ...]
    attributes: Mapping[str, Any]
    regions: tuple[Block, ...]
    line: Line
    results: tuple[Tensor, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    @property
    def result(self) -> Tensor:
        (result,) = self.results
        return result

    @property
    def captures(self) -> list[Tensor]:
        return [x for region in self.regions for x in region.captures]

    def refusal(self, what: str = "", remedy: str = "") -> CompileError:
        cause = " ".join(filter(None, [f"`{self.name}`", what, "can't be imported"]))
        return CompileError(cause, remedy or "Compute it outside the module, and pass its result in.", (self.line,))


@dataclass(frozen=True, eq=False)
class Block:
    parameters: tuple[Tensor, ...]
    ops: tuple[Op, ...]
    yields: tuple[Tensor, ...]
    line: Line

    @functools.cached_property
    def last_uses(self) -> dict[Tensor, int]:
        """For each value that is used, the number of the last op that needs it. The yields come after every op."""
        uses = {x: k for k, op in enumerate(self.ops) for x in (*op.operands, *op.captures)}
        return uses | dict.fromkeys(self.yields, len(self.ops))

    @functools.cached_property
    def captures(self) -> list[Tensor]:
        """What it uses of the blocks around it."""
        own = {*self.parameters, *(x for op in self.ops for x in op.results)}
        return [x for x in self.last_uses if x not in own]

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def substituted(self, values: Mapping[Tensor, Tensor]) -> Block:
        """The block with other values in place of those that it uses. Its ops are edited, so the old block is spent."""
        for op in self.ops:
            op.operands = tuple(values.get(x, x) for x in op.operands)
            op.regions = tuple(region.substituted(values) for region in op.regions)
        return replace(self, yields=tuple(values.get(x, x) for x in self.yields))


@dataclass(frozen=True)
class Module:
    name: str
    main: Block
    is_exported: bool
    """By `jax.export`, which keeps to older ops than JAX uses for itself."""
