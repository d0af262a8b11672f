"""The transforms of `np.fft`, along one axis."""

from __future__ import annotations

import numpy as np

from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import HloValue, emit
from tanjit.backends.stablehlo.elementwise import elementwise
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.text import integers
from tanjit.core import elementwise as ew
from tanjit.core.nodes import Value
from tanjit.core.types import real_dtype
from tanjit.errors import CompileError


def transform(kind: str, axis: int, norm: str | None, x: Padded, count: HloValue, result: Value) -> Padded:
    if count.known is None or x.extents[axis].known is None:
        raise CompileError("on XLA, the length of a Fourier transform can't depend on data", "Use the CPU back end.")
    n, rank = count.low, x.data.rank
    order = [*(k for k in range(rank) if k != axis), axis]
    taken, given = (n // 2 + 1 if kind == name else n for name in ("irfft", "rfft"))
    wide = np.result_type(result.dtype, np.complex64)
    z = shapes.transpose(x.data, order)
    z = shapes.cut(z, [0] * rank, [*z.shape[:-1], min(taken, z.shape[-1])])
    z = shapes.pad(z, [0] * rank, [*[0] * (rank - 1), taken - z.shape[-1]])
    part = real_dtype(wide)
    z = elementwise(ew.CAST, [z], dtype := part if kind == "rfft" else wide, {"dtype": dtype})
    attributes = f"fft_type = #stablehlo<fft_type {kind.upper()}>, fft_length = {integers([n])}"
    y = emit("fft", [z], part if kind == "irfft" else wide, [*z.shape[:-1], given], attributes)
    power = {"ortho": 0.5, "forward": 1}.get(norm or "", 0) * (1 if kind.startswith("i") else -1)
    y = shapes.transpose(y * n**power if power else y, [order.index(k) for k in range(rank)])
    return Padded(y.to(result.dtype), tuple(count.like(given) if k == axis else m for k, m in enumerate(x.extents)))
