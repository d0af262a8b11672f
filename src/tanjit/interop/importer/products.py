"""Contractions and convolutions, as matrix products, and Fourier transforms."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import numpy as np

from tanjit.interop.importer import primitives
from tanjit.interop.importer.code import Operand, Operands
from tanjit.interop.importer.elementwise import convert
from tanjit.interop.importer.module import Op, Shape, Tensor
from tanjit.interop.importer.scope import Scope, rule
from tanjit.interop.importer.shapes import padded, reshaped

Axes = Sequence[int]


def _factors(s: Scope, op: Op, *xs: Operand) -> tuple[list[Operand], np.dtype[np.generic]]:
    """The operands in a dtype that holds both and the result, and that dtype."""
    dtypes = [x.dtype for x in (*op.operands, op.result)]
    whole = all(dtype.kind in "iu" for dtype in dtypes)  # these wrap around alike in any width
    dtype = op.result.dtype if whole else np.result_type(*dtypes)
    return [convert(s, x, given, dtype) for x, given in zip(xs, dtypes)], dtype


def _grouped(s: Scope, x: Operand, shape: Shape, *groups: Axes) -> Operand:
    """`x` with one axis for each group of its axes."""
    order = [k for group in groups for k in group]
    merged = tuple(math.prod(shape[k] for k in group) for group in groups)
    return reshaped(s, s.code.transposed(x, order), tuple(shape[k] for k in order), merged)


def _contract(s: Scope, op: Op, operands: Operands, batches: Sequence[Axes], summed: Sequence[Axes]) -> Operand:
    ((x, y), dtype), (left, right), result = _factors(s, op, *operands), op.operands, op.result
    if not left.size:
        return s.code.full(result.shape, result.dtype.type(0))
    rows, columns = ([k for k in range(t.rank) if k not in (*b, *c)] for t, b, c in zip(op.operands, batches, summed))
    if not summed[0]:
        x = _placed(s, x, left, result, [*batches[0], *rows])
        y = _placed(s, y, right, result, [*batches[1], *[-1] * len(rows), *columns])
        return convert(s, s.call(np.multiply, x, y), dtype, result.dtype)
    # Without a batch, a factor that has no free axis stays a vector.
    lefts, rights = (
        [group for group in groups if group or batches[0]]
        for groups in ((batches[0], rows, summed[0]), (batches[1], summed[1], columns))
    )
    product = s.call(np.matmul, _grouped(s, x, left.shape, *lefts), _grouped(s, y, right.shape, *rights))
    shape = [math.prod(left.shape[k] for k in group) for group in lefts[:-1]]
    shape += [math.prod(right.shape[k] for k in columns)] if columns or batches[0] else []
    return convert(s, reshaped(s, product, tuple(shape), result.shape), dtype, result.dtype)


def _placed(s: Scope, x: Operand, factor: Tensor, result: Tensor, order: list[int]) -> Operand:
    return s.call(primitives.expand, x, result.shape, tuple(map(order.index, range(factor.rank)))) if factor.rank else x


@rule("dot_general")
def _dot_general(s: Scope, op: Op, *operands: Operand) -> Operand:
    batches, summed = (
        [op[f"{side}_{role}_dimensions"] for side in ("lhs", "rhs")] for role in ("batching", "contracting")
    )
    return _contract(s, op, operands, batches, summed)


@rule("dot")
def _dot(s: Scope, op: Op, *operands: Operand) -> Operand:
    return _contract(s, op, operands, ([], []), ([op.operands[0].rank - 1], [0]))


@rule("convolution")
def _convolution(s: Scope, op: Op, *operands: Operand) -> Operand:
    """One matrix product for each group and each position in the kernel."""
    ((x, kernel), dtype), result = _factors(s, op, *operands), op.result
    if not all(factor.size for factor in op.operands):
        return s.code.full(result.shape, result.dtype.type(0))
    x_order, out_order = (
        [op[f"{role}_batch_dimension"], *op[f"{role}_spatial_dimensions"], op[f"{role}_feature_dimension"]]
        for role in ("input", "output")
    )
    kernel_order = [
        *op["kernel_spatial_dimensions"],
        *(op[f"kernel_{role}_feature_dimension"] for role in ("input", "output")),
    ]
    batch, *places, outputs = (result.shape[k] for k in out_order)
    *taps, inputs, _ = (op.operands[1].shape[k] for k in kernel_order)
    strides, x_steps, tap_steps = (
        op.attributes.get(name) or (1,) * len(taps) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    edges = [(0, 0), *(op.attributes.get("padding") or [(0, 0)] * len(taps)), (0, 0)]
    x_shape = tuple(op.operands[0].shape[k] for k in x_order)
    x = padded(s, s.code.transposed(x, x_order), x_shape, dtype.type(0), edges, (1, *x_steps, 1))
    kernel = s.code.transposed(kernel, kernel_order)
    if flipped := tuple(k for k, flip in enumerate(op.attributes.get("window_reversal", ())) if flip):
        kernel = s.call(np.flip, kernel, flipped)
    by_batch, by_feature = op["batch_group_count"], op["feature_group_count"]
    height, width = batch * math.prod(places), outputs // (by_batch * by_feature)
    total = s.code.full((height, outputs), dtype.type(0))

    def add(index: Operands) -> None:
        group, *tap = index
        factors = zip((group, *tap, group), (batch * (by_batch > 1), *tap_steps, inputs * (by_feature > 1)))
        starts, column = [s.call(operator.mul, *pair) for pair in factors], s.call(operator.mul, group, width)
        patch = s.code.copy(s.code.window(x, starts, (batch, *places, inputs), (1, *strides, 1)))
        weights = s.code.window(kernel, (*tap, 0, column), (*[None] * len(tap), inputs, width))
        product = s.call(np.matmul, s.call(np.reshape, patch, (height, inputs)), weights)
        s.call(operator.iadd, s.code.window(total, (0, column), (height, width)), product)

    s.code.nest((by_batch * by_feature, *taps), add)
    shaped = s.call(np.reshape, convert(s, total, dtype, result.dtype), (batch, *places, outputs))
    return s.code.transposed(shaped, [out_order.index(k) for k in range(result.rank)])


@rule("fft")
def _fft(s: Scope, op: Op, x: Operand) -> Operand:
    transforms = {"FFT": np.fft.fftn, "IFFT": np.fft.ifftn, "RFFT": np.fft.rfftn, "IRFFT": np.fft.irfftn}
    lengths, source = op["fft_length"], op.operands[0].dtype
    wide = s.call(np.astype, x, np.promote_types(source, np.float64).type)
    result = s.call(transforms[op["fft_type"]], wide, lengths, tuple(range(-len(lengths), 0)))
    return s.call(np.reshape, s.call(np.astype, result, op.result.dtype.type), op.result.shape)
