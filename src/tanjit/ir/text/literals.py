"""Constants as text. What has a literal reads back with the same class and value, signs of zero and NaN included."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.ir.intrinsics import UNDEFINED
from tanjit.ir.types import DTYPES, ArrayType, Type

MAX_ARRAY = 4096
"""An array with more elements than this is named, not written out."""


def literal(value: Any, item: Callable[[Any], str]) -> str | None:
    """The literal for `value`, if it has one. `item` writes what a container holds."""
    kind = type(value)
    if value is None or value is UNDEFINED or kind in (bool, str, bytes):
        return repr(value)
    if value is Ellipsis:
        return "..."
    if kind is int:
        return str(value) if value.bit_length() <= 256 else hex(value)  # Python limits long decimals
    if kind is float:
        return _float(value)
    if kind is complex:
        plain = _float(value.real) == "0.0" and _float(value.imag)[0].isdigit()
        return f"{_float(value.imag)}j" if plain else f"complex{{{_float(value.real)}, {_float(value.imag)}}}"
    if kind is tuple:
        return f"({', '.join(map(item, value))}{',' if len(value) == 1 else ''})"
    if kind in (slice, range):
        return f"{kind.__name__}{{{item(value.start)}, {item(value.stop)}, {item(value.step)}}}"
    if isinstance(value, Type):
        return f"type{{{value}}}"
    if isinstance(value, np.dtype) and _portable(value):
        return f"dtype{{{value.name}}}"
    if isinstance(value, np.generic) and _portable(value.dtype):
        return f"{value.dtype.name}{{{_element(value)}}}"
    if kind is np.ndarray and _portable(value.dtype) and value.size <= MAX_ARRAY:
        return f"array{{{', '.join([str(ArrayType(value.dtype, value.shape)), *map(_element, value.flat)])}}}"
    return None


def _portable(dtype: np.dtype[Any]) -> bool:
    return dtype.name in DTYPES and dtype.isnative


def _float(value: float) -> str:
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else repr(value)


def _element(value: Any) -> str:
    if value.dtype.kind == "c":
        return f"{_element(value.real)}, {_element(value.imag)}"
    if value.dtype.kind != "f":
        return repr(value.item())
    # The shortest digits of a narrow float are read through a double, which can round them a second time.
    short = float(np.format_float_scientific(value, unique=True))
    return _float(short if type(value)(short) == value else float(value))
