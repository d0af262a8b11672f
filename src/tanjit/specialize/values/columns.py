"""A long list of like numbers, or of like tuples of numbers, comes in as a run-time list.

So neither its length nor its compile time is part of the signature. Each call turns it into one array for each field.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.types import List, Scalar
from tanjit.lib.values import dtype_of, is_number
from tanjit.specialize.values.joins import Kind
from tanjit.specialize.values.objects import Growing

LONG = 32


@dataclass(frozen=True)
class Columns:
    """Gives the arrays for a list whose items are like those that it was made for, and None for any other."""

    row: type | None
    fields: tuple[type, ...]

    @staticmethod
    def like(items: list[Any]) -> Columns | None:
        if len(items) <= LONG:
            return None
        row = type(items[0]) if isinstance(items[0], tuple) else None
        fields = items[0] if row else items[:1]
        columns = Columns(row, tuple(map(type, fields)))
        return columns if fields and all(map(is_number, fields)) and columns(items) else None

    def __call__(self, items: list[Any]) -> tuple[Any, ...] | None:
        if self.row and (set(map(type, items)) != {self.row} or set(map(len, items)) != {len(self.fields)}):
            return None
        columns = list(zip(*items)) if self.row else [items]
        if any(set(map(type, column)) != {kind} for column, kind in zip(columns, self.fields)):
            return None
        try:
            return tuple(np.array(column, dtype_of(column[0])) for column in columns)
        except OverflowError:
            return None


def as_list(b: Builder, columns: Sequence[Value], element: Kind) -> Growing:
    items = b.emit(ops.LIST, type=List(tuple(Scalar(column.dtype) for column in columns)))
    b.repeat(b.shape(columns[0])[0], lambda i: b.perform(ops.PUSH, items, *(b.read(column, i) for column in columns)))
    return Growing(items, element)


def as_columns(b: Builder, items: Value) -> list[Value]:
    """For a list whose fields are all numbers."""
    length = b.emit(ops.LENGTH, items)
    columns = [b.alloc([length], field.dtype) for field in items.fields if isinstance(field, Scalar)]

    def copy(i: Value) -> None:
        for column, x in zip(columns, b.perform(ops.GET, items, i), strict=True):
            b.write(column, x, i)

    b.repeat(length, copy)
    return columns
