"""Functions whose code is IR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import CellType
from typing import Any

from tanjit.ir.nodes import IR, Definition


@dataclass(frozen=True, eq=False)
class Closure:
    """What `def` or `lambda` makes inside IR. Its code gets the closure as %1."""

    definition: Definition
    defaults: Mapping[str, Any]
    cells: Mapping[str, CellType]


def closure(definition: Definition, *cells: CellType, **defaults: Any) -> Closure:
    return Closure(definition, defaults, dict(zip(definition.captures, cells, strict=True)))


@dataclass(frozen=True, eq=False)
class IRFunction:
    """What `func` makes: a function that takes every argument of its IR, %1 too."""

    ir: IR
