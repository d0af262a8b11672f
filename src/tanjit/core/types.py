"""The types of Core. A shape holds the extents that are constant; the rest are symbolic, and live on the value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
DType = np.dtype[Any]
Shape = tuple[int | None, ...]

BOOL, INT, FLOAT, COMPLEX = (np.dtype(name) for name in ("bool", "int64", "float64", "complex128"))
DTYPES = frozenset(np.dtype(code) for code in "?bhiqBHIQefdFD")
STATIC_EXTENT = 4
"""Extents up to this are part of the signature."""


@dataclass(frozen=True)
class Scalar:
    dtype: DType

    @property
    def shape(self) -> Shape:
        return ()


@dataclass(frozen=True)
class Tensor:
    """An immutable array of rank 1 or more. It never leaves its region, so fusion is free to never store it."""

    dtype: DType
    shape: Shape


@dataclass(frozen=True)
class Layout:
    order: tuple[int, ...] | None
    """The axes from the largest stride to the smallest, if known."""
    unit: bool
    """The last axis of `order` has the stride of one element."""
    dense: bool
    """It is contiguous: the strides follow from the extents."""

    @staticmethod
    def packed(order: tuple[int, ...]) -> Layout:
        return Layout(order, unit=True, dense=True)


@dataclass(frozen=True)
class Ref:
    """A mutable array: a strided window on a buffer."""

    dtype: DType
    shape: Shape
    layout: Layout

    @property
    def order(self) -> tuple[int, ...]:
        return self.layout.order or c_order(len(self.shape))


@dataclass(frozen=True)
class List:
    """A mutable list of records of scalars, refs and lists."""

    fields: tuple[Type, ...]


Type = Scalar | Tensor | Ref | List


def c_order(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


def without(items: Sequence[T], axis: int) -> tuple[T, ...]:
    return (*items[:axis], *items[axis + 1 :])


def order_without(order: Sequence[int], axis: int) -> tuple[int, ...]:
    """That of the other axes, once this one is dropped."""
    return tuple(k - (k > axis) for k in order if k != axis)


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def is_inexact(type: Type) -> bool:
    return any(map(is_inexact, type.fields)) if isinstance(type, List) else type.dtype.kind in "fc"


def static_size(shape: Shape) -> int | None:
    known = [extent for extent in shape if extent is not None]
    return math.prod(known) if len(known) == len(shape) else None


def join(a: Type, b: Type) -> Type | None:
    """The most exact type that holds both, if there is one."""
    if a == b:
        return a
    if isinstance(a, Ref) and isinstance(b, Ref) and a.dtype == b.dtype and len(a.shape) == len(b.shape):
        x, y = a.layout, b.layout
        same = x.order == y.order
        layout = Layout(x.order if same else None, same and x.unit and y.unit, same and x.dense and y.dense)
        return Ref(a.dtype, tuple(m if m == n else None for m, n in zip(a.shape, b.shape)), layout)
    return None


def copied(type: Type) -> Type:
    """The type of a copy: a ref keeps its order and becomes contiguous."""
    return Ref(type.dtype, type.shape, Layout.packed(type.order)) if isinstance(type, Ref) else type


def fits(given: Type, declared: Type) -> bool:
    return join(given, declared) == declared


def is_writable(x: np.ndarray[Any, Any]) -> bool:
    """Every pass takes an array's elements to be distinct, so one whose strides may let them meet is only read."""
    reach = x.itemsize
    for span, n in sorted(zip(map(abs, x.strides), x.shape)) if x.size else ():
        if n > 1 and span < reach:
            return False
        reach += span * (n - 1)
    return bool(x.flags.writeable)
