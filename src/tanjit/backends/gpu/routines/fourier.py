"""Fourier transforms in Stockham's order: a launch for each factor of a length, and a work-item for each element.

The factors are constants, so the version holds for one length. One with a large prime factor is left to the CPU.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tanjit.backends.gpu.spreading.copies import Emit, for_all
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import FLOAT, DType, real_dtype

_RADIX, _LARGEST_PRIME = 16, 61
Load = Callable[[Sequence[Value]], Value]


def lowered(s: Statement, facts: Facts) -> Emit | None:
    forms = [s.operands[1].form, *(s.result.extents[axis] for axis in s["routine"].axes[1:])]
    lengths = [form.example or 0 for form in forms]
    if not all(n > 0 and _factors(n) for n in lengths):
        return None
    pinned = [goal for form, n in zip(forms, lengths) for goal in (form - n, -form + n)]
    return functools.partial(_emit, s, lengths) if facts.prove(pinned, speculate=True) else None


def _factors(n: int) -> list[int] | None:
    candidates = (*range(_RADIX, 1, -1), *range(_RADIX + 1, _LARGEST_PRIME + 1))
    if not (radix := next((r for r in candidates if n % r == 0), None)):
        return [1] if n == 1 else None
    rest = _factors(n // radix) if radix < n else []
    return None if rest is None else [radix, *rest]


def _emit(s: Statement, lengths: list[int], new: Rewriter) -> Sequence[Value]:
    b, routine, (x, _, *extents) = new.b, s["routine"], new.all(s.operands)
    dtype = np.result_type(s.result.dtype, np.complex64)
    load: Load = functools.partial(_source, b, x, routine.axes[0], lengths[0], dtype, routine.kind == "irfft")
    for axis, n in zip(routine.axes, lengths):
        twiddles, radices, done = _twiddles(b, n, dtype, routine.kind.startswith("i")), _factors(n) or [], 1
        for k, radix in enumerate(radices):
            is_last = k == len(radices) - 1
            shape = extents if is_last else [*extents[:axis], const(n), *extents[axis + 1 :]]
            out = b.alloc(shape, s.result.dtype if is_last else dtype)
            scale = n**-routine.power if is_last else 1.0
            for_all(b, shape, functools.partial(_element, b, out, load, twiddles, (axis, n, radix, done), scale))
            load, done = functools.partial(_read, b, out), done * radix
    return [out]


def _read(b: Builder, ref: Value, at: Sequence[Value]) -> Value:
    return b.read(ref, *at)


def _source(b: Builder, x: Value, axis: int, n: int, dtype: DType, is_half: bool, at: Sequence[Value]) -> Value:
    """Padded with zeros. Half a spectrum is completed by its conjugates."""
    is_mirrored = b.emit(ew.LESS, const(n // 2 if is_half else n), at[axis])
    k = b.where(is_mirrored, b.subtract(const(n), at[axis]), at[axis])
    is_there = b.emit(ew.WITHIN, k, b.shape(x)[axis])
    z = b.cast(b.emit(ops.READ_IF, x, is_there, *at[:axis], k, *at[axis + 1 :]), dtype)
    return b.where(is_mirrored, b.conjugate(z), z)


def _twiddles(b: Builder, n: int, dtype: DType, is_inverse: bool) -> Value:
    """The roots of unity. Those on the axes are exact."""
    table = b.alloc([const(n)], dtype)

    def fill(k: Value) -> None:
        angle = b.multiply(b.cast(k, FLOAT), const((2 if is_inverse else -2) * math.pi / n, FLOAT))
        is_exact = b.emit(ew.EQUAL, b.emit(ew.REMAINDER, b.multiply(k, const(4)), const(n)), const(0))
        parts = [b.where(is_exact, b.emit(ew.RINT, y), y) for y in (b.emit(ew.COS, angle), b.emit(ew.SIN, angle))]
        b.write(table, b.cast(b.emit(ew.MAKE_COMPLEX, *parts), dtype), k)

    for_all(b, [const(n)], fill)
    return table


def _element(
    b: Builder, out: Value, load: Load, twiddles: Value, stage: tuple[int, int, int, int], scale: float, *at: Value
) -> None:
    """`done` is the length of the transforms that the earlier stages have made."""
    (axis, n, radix, done), k = stage, at[stage[0]]
    span = const(done * radix)
    first = b.add(b.multiply(b.emit(ew.FLOOR_DIVIDE, k, span), const(done)), b.emit(ew.REMAINDER, k, const(done)))
    step = b.multiply(b.emit(ew.REMAINDER, k, span), const(n // (done * radix)))

    def add(q: Value, total: Value) -> list[Value]:
        z = load([*at[:axis], b.add(first, b.multiply(q, const(n // radix))), *at[axis + 1 :]])
        return [b.add(total, b.multiply(z, b.read(twiddles, b.emit(ew.REMAINDER, b.multiply(q, step), const(n)))))]

    (total,) = b.repeat(const(radix), add, const(0, twiddles.dtype))
    factor = const(scale, real_dtype(twiddles.dtype))
    real, imag = (b.multiply(b.emit(part, total), factor) for part in (ew.REAL_PART, ew.IMAG_PART))
    b.write(out, b.emit(ew.MAKE_COMPLEX, real, imag) if out.dtype.kind == "c" else real, *at)
