"""The transforms of `np.fft`."""

from __future__ import annotations

from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import HloValue, emit
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.text import integers
from tanjit.core.nodes import Value
from tanjit.core.routines.fourier import Fourier
from tanjit.errors import CompileError


def transform(routine: Fourier, x: Padded, count: HloValue, result: Value) -> Padded:
    for k, axis in enumerate(routine.axes):
        x = _along(routine.kind, axis, routine.power, x, x.extents[axis] if k else count, result)
    return x


def _along(kind: str, axis: int, power: float, x: Padded, count: HloValue, result: Value) -> Padded:
    if count.known is None or x.extents[axis].known is None:
        raise CompileError("on XLA, the length of a Fourier transform can't depend on data", "Use the CPU back end.")
    n, rank = count.low, x.data.rank
    order = [*(k for k in range(rank) if k != axis), axis]
    taken, given = (n // 2 + 1 if kind == name else n for name in ("irfft", "rfft"))
    z = shapes.transpose(x.data, order)
    z = shapes.cut(z, [0] * rank, [*z.shape[:-1], min(taken, z.shape[-1])])
    z = shapes.pad(z, [0] * rank, [*[0] * (rank - 1), taken - z.shape[-1]])
    attributes = f"fft_type = #stablehlo<fft_type {kind.upper()}>, fft_length = {integers([n])}"
    y = emit("fft", [z], result.dtype, [*z.shape[:-1], given], attributes)
    power = kind.startswith("i") - power  # XLA divides an inverse transform by its length
    y = shapes.transpose(y * n**power if power else y, [order.index(k) for k in range(rank)])
    return Padded(y, tuple(count.like(given) if k == axis else m for k, m in enumerate(x.extents)))
