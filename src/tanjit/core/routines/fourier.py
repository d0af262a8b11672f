"""NumPy's own Fourier transforms, from the inner loops of the generalised ufuncs behind `np.fft`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.core.nodes import Value
from tanjit.core.routines import Routine
from tanjit.core.routines.inner_loops import inner_loop

POWERS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""A forward transform is divided by this power of its length, and an inverse one by the rest."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fourier(Routine):
    """The operands are an array, the transform's length along the first of `axes`, and the result's extents.

    The array has the precision of the result, and is complex but for `rfft`. Every length is positive.
    """

    kind: str
    """`fft`, `ifft`, `rfft` or `irfft`."""
    axes: tuple[int, ...]
    """In the order in which they are taken. Only the first is cut or padded, and a real transform has no other."""
    norm: str
    varies_with: tuple[int, ...] | None = (0,)
    may_raise: bool = False

    @property
    def power(self) -> float:
        return 1 - POWERS[self.norm] if self.kind.startswith("i") else POWERS[self.norm]

    def takes_threads(self, results: Sequence[Value]) -> str | None:
        return "a Fourier transform" if results[0].rank > 1 else None

    def run(self, *operands: Any) -> Sequence[Any]:
        x, n = operands[:2]
        for axis in self.axes:
            if not x.shape[axis]:  # NumPy's `irfft` reads a first element even so
                x = np.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype)
            x, n = getattr(np.fft, self.kind)(x, n, axis, self.norm), None
        return [np.ascontiguousarray(x)]


@functools.cache
def address(symbol: str) -> int:
    """Of a loop for one dtype, as `function.irfft.D`, or of the last argument that it takes, as `data.ifft.F`."""
    from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]

    table, name, code = symbol.split(".")
    return int(getattr(inner_loop(getattr(_pocketfft_umath, name), code), table))
