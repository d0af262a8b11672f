"""The types that typed IR declares. Each prints as the parser reads it, and knows which values have it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

_PYTHON = {"bool": bool, "int64": int, "float64": float, "complex128": complex}
DTYPES = frozenset([*_PYTHON, "int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64",
                    "float16", "float32", "complex64"])  # fmt: skip
"""The dtypes that text can name. Each means the same on every platform."""


def dtype_named(name: str) -> np.dtype[Any] | None:
    name = next((full for full, python in _PYTHON.items() if python.__name__ == name), name)
    return np.dtype(name) if name in DTYPES else None


def _name(dtype: np.dtype[Any]) -> str:
    return _PYTHON[dtype.name].__name__ if dtype.name in _PYTHON else dtype.name


@dataclass(frozen=True)
class ScalarType:
    """A NumPy scalar of this dtype, or the Python scalar that corresponds to it."""

    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    def __str__(self) -> str:
        return _name(self.dtype)

    def admits(self, value: Any) -> bool:
        if isinstance(value, np.generic):
            return bool(value.dtype == self.dtype)
        if type(value) is not _PYTHON.get(self.dtype.name):
            return False
        return type(value) is not int or -(2**63) <= value < 2**63


@dataclass(frozen=True)
class ArrayType:
    """An array. An extent of `None` may be any."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    def __str__(self) -> str:
        return f"{_name(self.dtype)}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"

    def admits(self, value: Any) -> bool:
        if not isinstance(value, np.ndarray) or value.dtype != self.dtype or value.ndim != len(self.shape):
            return False
        return all(declared in (None, actual) for declared, actual in zip(self.shape, value.shape))


@dataclass(frozen=True)
class TupleType:
    """A tuple with items of these types."""

    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.items))}]"

    def admits(self, value: Any) -> bool:
        if not isinstance(value, tuple) or len(value) != len(self.items):
            return False
        return all(item.admits(x) for item, x in zip(self.items, value))


@dataclass(frozen=True)
class ListType:
    """A list of tuples with these fields. Where there is one field, an item may also be the bare value."""

    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return f"list[{', '.join(map(str, self.fields))}]"

    def admits(self, value: Any) -> bool:
        row, single = TupleType(self.fields), len(self.fields) == 1
        return isinstance(value, list) and all(row.admits(x) or (single and self.fields[0].admits(x)) for x in value)


Type = ScalarType | ArrayType | TupleType | ListType
