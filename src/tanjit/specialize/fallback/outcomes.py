"""The ways in which a call into Python can end, as compiled code tells them apart."""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from tanjit.core.boundary.interface import Fixed
from tanjit.core.types import DTYPES, STATIC_EXTENT, DType, is_writable

LARGE = STATIC_EXTENT + 1
_LONGEST_TUPLE = 24
_LONGEST_NAME = 40
_MOST_EXACT = 3
_MOST_OUTCOMES = 5


class Unknown:
    """The class of an opaque object that may be of any class."""


class Elements(NamedTuple):
    dtype: DType
    extents: tuple[int | None, ...]
    """As for an argument, a small one is exact and any other is `LARGE`. None is for one that has varied."""
    writable: bool


class Outcome(NamedTuple):
    form: Literal["number", "array", "borrowed", "constant", "operand", "method", "tuple", "opaque", "error"]
    """An array is borrowed if Python can still reach its memory. A method is bound to the first operand."""
    kind: type
    detail: Any = None
    """An array's `Elements`; a constant; an operand's number; a function; or the parts."""

    def opaque_in(self, forms: Sequence[str]) -> Outcome:
        """With opaque arrays in place of those of these forms."""
        if self.form == "tuple":
            return self._replace(detail=tuple(part.opaque_in(forms) for part in self.detail))
        return Outcome("opaque", np.ndarray) if self.form in forms else self


_NUMBER_TYPES: list[type] = [bool, int, float, complex, *(dtype.type for dtype in DTYPES)]
NUMBERS = {kind: Outcome("number", kind) for kind in _NUMBER_TYPES}
NOTHING = Outcome("constant", type(None), Fixed(None))
ANYTHING = Outcome("opaque", Unknown)


def observed(holder: Sequence[Any], k: int, operands: Sequence[Any], is_new: bool = True) -> Outcome:
    """The narrowest outcome for `holder[k]`. It is given so, since a name for it would count as a reference."""
    is_new = is_new and sys.getrefcount(holder[k]) == 2
    x = holder[k]
    kind = type(x)
    if x is None:
        return NOTHING
    if kind in NUMBERS and (kind is not int or -(2**63) <= x < 2**63):
        return NUMBERS[kind]
    if kind is str:
        return Outcome("constant", str, x) if len(x) <= _LONGEST_NAME else Outcome("opaque", str)
    for j, operand in enumerate(operands):
        if operand is x and kind not in (bytes, int, tuple):
            return Outcome("operand", object, j)
    if kind is np.ndarray and x.dtype in DTYPES:
        form: Any = "array" if is_new and _owns_memory(x) else "borrowed"
        return Outcome(form, kind, Elements(x.dtype, tuple([min(n, LARGE) for n in x.shape]), is_writable(x)))
    if (kind is tuple or _is_record(kind)) and len(x) <= _LONGEST_TUPLE:
        return Outcome("tuple", kind, tuple([observed(x, j, operands, is_new) for j in range(len(x))]))
    if kind is MethodType and operands and x.__self__ is operands[0] and type(x.__func__) is FunctionType:
        return Outcome("method", kind, Fixed(x.__func__))
    return Outcome("constant", kind, Fixed(x)) if _is_lasting(x) else Outcome("opaque", kind)


def _owns_memory(x: np.ndarray[Any, Any]) -> bool:
    return x.base is None or (type(x.base) is np.ndarray and sys.getrefcount(x.base) == 2 and x.base.base is None)


def _is_record(kind: type) -> bool:
    return kind.__bases__ == (tuple,) and "_fields" in vars(kind) and not kind.__dictoffset__


def _is_lasting(x: object) -> bool:
    """Whether a later call is likely to give the very same object."""
    if isinstance(x, FunctionType | type):
        return "<locals>" not in x.__qualname__
    if isinstance(x, BuiltinFunctionType):
        return isinstance(x.__self__, ModuleType)
    if isinstance(x, np.dtype):
        return x.isbuiltin == 1
    return isinstance(x, ModuleType | enum.Enum | np.ufunc) or x is ... or x is NotImplemented


def covers(option: Outcome, seen: Outcome) -> bool:
    if option.form == seen.form == "tuple" and option.kind is seen.kind and len(option.detail) == len(seen.detail):
        return all(map(covers, option.detail, seen.detail))
    if option.form == "opaque" and seen.form != "error":
        return option.kind in (Unknown, seen.kind)
    if _are_like_arrays(option, seen):
        return all(m is None or m == n for m, n in zip(option.detail.extents, seen.detail.extents))
    return option == seen


def _are_like_arrays(x: Outcome, y: Outcome) -> bool:
    if x.form != y.form or not isinstance(x.detail, Elements):
        return False
    a, b = x.detail, y.detail
    return (a.dtype, len(a.extents), a.writable) == (b.dtype, len(b.extents), b.writable)


def generalised(seen: Outcome, known: Sequence[Outcome]) -> Outcome:
    """The outcome to add to those `known`. It is the wider the more there are, so that the learning ends."""
    results = [x for x in known if x.form != "error"]
    if seen.form == "error" or not results:
        return seen
    if len(results) >= _MOST_OUTCOMES:
        return Outcome("opaque", seen.kind) if len(results) == _MOST_OUTCOMES and seen.form != "operand" else ANYTHING
    alike = [x for x in results if x.kind is seen.kind]
    if any(_are_like_arrays(x, seen) for x in alike):
        return widened(seen, alike)
    if seen.form == "constant" and len(alike) >= (1 if seen.kind is str else _MOST_EXACT):
        return Outcome("opaque", seen.kind)
    alike = [x for x in alike if x.form == "tuple" == seen.form and len(x.detail) == len(seen.detail)]
    if not alike:
        return seen
    columns = zip(seen.detail, zip(*(x.detail for x in alike)))
    parts = (
        next((x for x in column if covers(x, part)), None) or generalised(part, column) for part, column in columns
    )
    return seen._replace(detail=tuple(parts))


def widened(option: Outcome, others: Sequence[Outcome]) -> Outcome:
    """With only the extents that it has in common with the `others` that are like it."""
    if option.form == "tuple":
        alike = [x.detail for x in others if x.form == "tuple" and len(x.detail) == len(option.detail)]
        return option._replace(detail=tuple(map(widened, option.detail, zip(option.detail, *alike))))
    if not isinstance(option.detail, Elements):
        return option
    columns = zip(option.detail.extents, *(x.detail.extents for x in others if _are_like_arrays(x, option)))
    extents = tuple(n if all(m == n for m in rest) else None for n, *rest in columns)
    return option._replace(detail=option.detail._replace(extents=extents))


def leaves(option: Outcome) -> list[Outcome]:
    """The parts of it that have a value at run time."""
    if option.form == "tuple":
        return [leaf for part in option.detail for leaf in leaves(part)]
    if option.form == "borrowed":
        return [option, Outcome("opaque", np.ndarray)]  # a copy, and the array itself
    return [] if option.form in ("constant", "operand", "method") else [option]


def matched(option: Outcome, x: Any) -> Iterator[tuple[Outcome, Any]]:
    """Each part of the outcome that is no tuple, with its part of `x`."""
    if option.form == "tuple":
        for part, item in zip(option.detail, x):
            yield from matched(part, item)
    else:
        yield option, x
