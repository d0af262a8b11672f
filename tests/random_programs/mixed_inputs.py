"""Arguments for the programs of `mixed`: every dtype and layout, empty axes, overlaps, NaN and infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

PARAMETERS = "x, y, z, s, a, k, picks, state"
"""Three arrays, a NumPy number, a float, an int, an array of indices, and an object."""

PRELUDE = """\
import numpy as np
class Trouble(ValueError):
    pass
class State:
    def __init__(self, field, total):
        self.field, self.total, self.log, self.sum = field, total, [0.5], 0.0
    def add(self, amount):
        self.sum += amount
"""

DTYPES = [
    *"bool_ int8 uint8 int16 uint16 int32 uint32 uint64 float16 complex64 complex128".split(),
    *["int64", "float32", "float64", "float64"] * 2,
]
_SHAPES = ["N", "N", "N", "MN", "MN", "M1", "1N", "NN", "1", "", "2MN"]


@dataclass(frozen=True)
class MixedCall:
    """A recipe. The dtypes and ranks come from the program's seed, and the values and layouts from the call's."""

    program: int
    seed: int
    m: int
    n: int
    extreme: bool = False
    """Whether there are NaNs, infinities, the ends of the integers, odd layouts and overlaps."""

    def arguments(self, state: type) -> list[Any]:
        types, random = np.random.default_rng(self.program), np.random.default_rng([self.seed, self.m, self.n])
        dtypes = [np.dtype(getattr(np, name)) for name in types.choice(DTYPES, 6)]
        dtypes = [dtypes[0] if types.random() < 0.35 else dtype for dtype in dtypes]
        sizes = {"M": self.m, "N": self.n, "1": 1, "2": 2}
        shapes = [tuple(sizes[symbol] for symbol in shape) for shape in types.choice(_SHAPES, 4)]
        x, y, z, field = (self._array(random, shape, dtype) for shape, dtype in zip(shapes, dtypes))
        if self.extreme and (x.dtype, x.ndim) == (y.dtype, y.ndim) and x.ndim:
            y = x[::-1] if random.random() < 0.5 else x
        s, total = (self._numbers(random, (), dtype)[()] for dtype in dtypes[4:])
        a, k = float(self._numbers(random, (), np.dtype(float))), int(random.integers(-self.extreme, 3))
        return [x, y, z, s, a, k, random.integers(-1, max(self.n, 1), self.n), state(field, total)]

    def _array(self, random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        match random.integers(4) if self.extreme and shape else 0:
            case 1:
                array = np.empty(shape, dtype, "F")
            case 2:
                array = np.empty((*shape[:-1], 2 * shape[-1]), dtype)[..., ::-2]
            case _:
                array = np.empty(shape, dtype)
        array[...] = self._numbers(random, shape, dtype)
        return array

    def _numbers(self, random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        small = np.array(random.integers(0 if dtype.kind in "bu" else -6, 2 if dtype.kind == "b" else 7, shape))
        if dtype.kind == "c":
            return np.array(small / 2 + 1j * random.integers(-3, 4, shape), dtype)
        numbers = np.array(small / 4 if dtype.kind == "f" else small, dtype)
        if not self.extreme or dtype.kind == "b":
            return numbers
        ends = [np.nan, np.inf, -np.inf, -0.0] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        return np.where(random.random(shape) < 0.15, random.choice(np.array(ends, dtype), shape), numbers)


def calls(seed: int) -> list[MixedCall]:
    """The second may take the first one's code, on lanes and with extreme values. The third has degenerate axes."""
    random = np.random.default_rng(seed + 1)
    m, n = ((0, 4), (3, 0), (1, 4), (3, 1), (1, 1), (0, 0), (2, 2))[random.integers(7)]
    long = int(random.choice([4, 9, 19, 37]))
    return [MixedCall(seed, seed, 3, 4), MixedCall(seed, 1, 5, long, True), MixedCall(seed, 2, m, n, seed % 2 == 0)]
