"""Pick out the draws that need no Python, and check their parameters as NumPy would have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ZERO, Value, const
from tanjit.core.routines.draws import Draw, is_native
from tanjit.core.types import FLOAT, INT, DType
from tanjit.lib import arrays
from tanjit.lib.conversions import scalar
from tanjit.lib.numpy.random.streams import RandomState, Stream, draw, integer_dtype
from tanjit.lib.values import Arg, Array, Data, Num, Number, dtype_of, is_number

_STANDARD = {"normal": "standard_normal", "exponential": "standard_exponential", "gamma": "standard_gamma"}
"""`sampling.py` asks for these only at location 0 and scale 1."""
_PARAMETERS = {"integers": ("low", "high"), "poisson": ("lam",), "standard_gamma": ("shape",)}
_LARGEST_RATE = float(np.iinfo(INT).max - 10 * np.sqrt(np.iinfo(INT).max))


def drawn(
    b: Builder, stream: Stream, method: str, given: dict[str, Arg], shape: Sequence[Value] | None, like: Any
) -> Data | None:
    """The draw, or None if Python has to make it."""
    name = "integers" if method == "randint" else _STANDARD.get(method, method)
    legacy = stream.stands_for is RandomState
    given = {key: x for key, x in given.items() if key != "size" and not (key == "high" and x is None)}
    if not is_native(name, legacy=legacy) or (legacy and isinstance(stream.held, Array)) or shape == []:
        return None
    numbers = [x for x in given.values() if _fits(x, name)]
    if tuple(given) not in (_PARAMETERS.get(name, ()), ("low",)) or len(numbers) < len(given):
        return None
    parameters = _checked(b, name, [scalar(b, x, INT if name == "integers" else FLOAT) for x in numbers], shape)
    if name == "integers" and (dtype := integer_dtype(stream)) != INT:
        _check_range(b, parameters[0], parameters[1], dtype, shape)
    count, method = len(parameters), method if name == "integers" else name

    def take(source: Any, *numbers: Any) -> Any:
        return getattr(source, method)(*numbers[:count], size=numbers[count:] or None)

    args = [Number(x, weak=False) for x in (*parameters, *(shape or ()))]
    routine = functools.partial(Draw, distribution=name, legacy=legacy)
    return cast(Data, draw(b, stream, method, take, args, like, shape, routine))


def _fits(x: Arg, name: str) -> TypeGuard[Num]:
    if not is_number(x) or (type(x) is int and not -(2**63) <= x < 2**63):
        return False
    return dtype_of(x).kind in ("i" if name == "integers" else "if")


def _check_range(b: Builder, low: Value, high: Value, dtype: DType, shape: Sequence[Value] | None) -> None:
    none, limits = arrays.is_empty(b, shape or ()), np.iinfo(dtype)
    for name, ordered in ("low", (const(limits.min), low)), ("high", (high, const(limits.max + 1))):
        b.check(
            b.emit(ew.OR, b.emit(ew.LESS_EQUAL, *ordered), none), ValueError, f"{name} is out of bounds for {dtype}"
        )


def _checked(b: Builder, name: str, parameters: list[Value], shape: Sequence[Value] | None) -> list[Value]:
    if name == "integers":
        low, high = [ZERO, *parameters][-2:]
        none = arrays.is_empty(b, shape or ())
        b.check(
            b.emit(ew.OR, b.emit(ew.LESS, low, high), none), ValueError, "high <= 0" if low is ZERO else "low >= high"
        )
        return [low, high]
    for x in parameters:
        if name == "poisson":
            b.check(b.emit(ew.LESS_EQUAL, const(0, FLOAT), x), ValueError, "lam < 0 or lam is NaN")
            b.check(b.emit(ew.LESS_EQUAL, x, const(_LARGEST_RATE, FLOAT)), ValueError, "lam value too large")
        else:
            negative = b.emit(ew.AND, b.emit(ew.SIGNBIT, x), b.emit(ew.EQUAL, x, x))
            b.check(b.emit(ew.NOT, negative), ValueError, "shape < 0")
    return parameters
