"""What Core leaves to LAPACK or to Python, where StableHLO can do it: LU, Cholesky, triangular solves and the FFT.

A padded matrix is completed with an identity, which changes nothing about the part that counts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tanjit.backends.stablehlo import shapes, tensors
from tanjit.backends.stablehlo.arrays import Array, broadcast, constant, emit, select
from tanjit.backends.stablehlo.elementwise import imag, make_complex, real
from tanjit.backends.stablehlo.state import State
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.text import integers
from tanjit.core.lapack import Fortran
from tanjit.core.nodes import Statement, Value
from tanjit.core.routines import Python
from tanjit.core.types import COMPLEX, FLOAT, INT
from tanjit.errors import CompileError


def results(state: State, s: Statement, tensor: Callable[[Value], Padded]) -> Sequence[Padded]:
    routine = s["routine"]
    if isinstance(routine, Python) and routine.fourier:
        return [_fourier(*routine.fourier, tensor(s.operands[0]), tensor(s.operands[1]).data, s.result)]
    if not isinstance(routine, Fortran):
        raise CompileError(f"XLA can't call Python, to run `{routine.name}`", "Call it outside the compiled function.")
    rule = _LAPACK.get(routine.symbol[1:]) if routine.symbol else lambda: None
    if rule is None:
        raise CompileError(f"XLA has no counterpart of LAPACK's `{routine.name}`", "Use the CPU back end.")
    outputs = []
    for gives, start in zip(routine.gives, routine.starts):
        if start is None:
            extents = tuple(state.bounded(tensor(s.operands[k or 0]).data) for k in gives.extents or ())
            outputs.append(
                _Argument(Padded(constant(state.w, 0, gives.dtype, tuple(n.high for n in extents)), extents))
            )
        else:
            outputs.append(_Argument(tensor(s.operands[start])))
    rule(
        *(
            x if isinstance(x, str) else outputs[x.index] if x.is_result else _Argument(tensor(s.operands[x.index]))
            for x in routine.arguments
        )
    )
    return [Padded(x.data, x.extents) for x in outputs]


class _Argument:
    """Passed by reference, as in Fortran."""

    def __init__(self, x: Padded) -> None:
        self.data, self.extents = x.data, x.extents

    def completed(self, shape: Sequence[int] = ()) -> Array:
        x = shapes.resize(self.data, shape or self.data.shape)
        inside = tensors.mask(x.w, x.shape, dict(enumerate(self.extents)))
        return select(inside, x, _index(x, 0).eq(_index(x, 1)).to(x.dtype))

    def zero_padded(self) -> Array:
        return Padded(self.data, self.extents).masked("add", [0, 1])

    def store(self, x: Array) -> None:
        self.data = shapes.resize(x, self.data.shape).to(self.data.dtype)


def _index(x: Array, axis: int) -> Array:
    return shapes.iota(x.w, x.shape, axis)


def _first(flags: Array, otherwise: int) -> Array:
    return shapes.reduce(select(flags, _index(flags, 0), otherwise), "minimum", range(flags.rank)).within(0, otherwise)


def _status(bad: Array) -> Array:
    """The first row that is marked on the diagonal, counting from 1, or else 0."""
    rows = bad.shape[0]
    first = _first(bad & _index(bad, 0).eq(_index(bad, 1)), rows)
    return select(first < rows, first + 1, 0) if math.prod(bad.shape) else constant(bad.w, 0)


def _row(x: Array, i: Array) -> Array:
    return shapes.block(x, [i, i.like(0)], [1, x.shape[1]])


def _swapped(x: Array, i: Array, j: Array) -> Array:
    return shapes.update(shapes.update(x, _row(x, j), [i, i.like(0)]), _row(x, i), [j, j.like(0)])


def _getrf(_m: Any, _n: Any, a: _Argument, _leading: Any, pivots: _Argument, status: _Argument) -> None:
    (m, n), count = a.data.shape, min(a.data.shape)

    def eliminate(k: Array, x: Array, swaps: Array) -> list[Array]:
        column = shapes.block(x, [k.like(0), k], [m, 1])
        size = abs(real(column)) + abs(imag(column)) if x.dtype.kind == "c" else abs(column)
        size = select((_index(size, 0) >= k) & size.eq(size), size, -1)
        best = _first(size.eq(shapes.reduce(size, "maximum", [0, 1])), m)
        best = select(best < k, k, best)
        x = _swapped(x, k, best)
        pivot, column = shapes.gather(x, [k, k], ()), shapes.block(x, [k.like(0), k], [m, 1])
        factors = broadcast(column / select(pivot.eq(0), 1, pivot), (m, n), (0, 1))
        reduced = select(_index(x, 1).eq(k), factors, x - factors * broadcast(_row(x, k), (m, n), (0, 1)))
        below = (_index(x, 0) > k) & (_index(x, 1) >= k)
        return [select(below, reduced, x), shapes.update(swaps, shapes.reshape(best + 1, [1]), [k])]

    square = a.extents[0] is a.extents[1] or m == n
    start = a.completed() if square else a.zero_padded()
    lu, swaps = shapes.repeat(count, eliminate, start, constant(start.w, 0, INT, (count,)))
    a.store(lu)
    pivots.store(swaps)
    status.store(_status(lu.eq(0) & tensors.mask(lu.w, lu.shape, dict(enumerate(a.extents)))))


def _permuted(x: Array, pivots: _Argument, back: bool) -> Array:
    (count,), (rows, _) = pivots.data.shape, x.shape

    def swap(step: Array, order: Array) -> list[Array]:
        k = step.like(count - 1) - step if back else step
        other = shapes.gather(pivots.data, [k], ()).to(INT) - 1
        return [_swapped(order, k, select(k < pivots.extents[0], other, k))]

    (order,) = shapes.repeat(min(count, rows) and count, swap, shapes.iota(x.w, (rows, 1), 0))
    return shapes.gather(x, [broadcast(order, x.shape, (0, 1)), _index(x, 1)], x.shape)


def _laswp(_n: Any, x: _Argument, _leading: Any, _first: Any, _last: Any, pivots: _Argument, step: _Argument) -> None:
    x.store(_permuted(x.data, pivots, back=step.data.equals(-1)))


def _solved(a: _Argument, rhs: Array, lower: bool, adjoint: bool, unit: bool) -> Array:
    form = (
        f"left_side = true, lower = {str(lower).lower()}, unit_diagonal = {str(unit).lower()}, "
        f"transpose_a = #stablehlo<transpose {'ADJOINT' if adjoint else 'NO_TRANSPOSE'}>"
    )
    return emit("triangular_solve", [a.completed([rhs.shape[0]] * 2), rhs], rhs.dtype, rhs.shape, form)


def _getrs(form: str, _n: Any, _k: Any, lu: _Argument, _leading: Any, pivots: _Argument, x: _Argument, *_: Any) -> None:
    if form == "N":
        lower = _solved(lu, _permuted(x.zero_padded(), pivots, back=False), lower=True, adjoint=False, unit=True)
        x.store(_solved(lu, lower, lower=False, adjoint=False, unit=False))
    else:
        upper = _solved(lu, x.zero_padded(), lower=False, adjoint=True, unit=False)
        x.store(_permuted(_solved(lu, upper, lower=True, adjoint=True, unit=True), pivots, back=True))


def _trsm(_side: str, triangle: str, form: str, diagonal: str, *rest: _Argument) -> None:
    _, _, _, a, _, x, _ = rest
    x.store(_solved(a, x.zero_padded(), triangle == "L", form == "C", diagonal == "U"))


def _potrf(_triangle: str, _n: Any, a: _Argument, _leading: Any, status: _Argument) -> None:
    x = a.completed([min(a.data.shape)] * 2)
    root = emit("cholesky", [x], x.dtype, x.shape, "lower = true")
    a.store(root)
    status.store(_status(~((real(root) if x.dtype.kind == "c" else root) > 0)))


_LAPACK: dict[str, Callable[..., None]] = {
    "getrf": _getrf,
    "getrs": _getrs,
    "laswp": _laswp,
    "trsm": _trsm,
    "potrf": _potrf,
}


def _fourier(kind: str, axis: int, norm: str | None, x: Padded, count: Array, result: Value) -> Padded:
    if count.known is None or x.extents[axis].known is None:
        raise CompileError("on XLA, the length of a Fourier transform can't depend on data", "Use the CPU back end.")
    n, rank = count.low, x.data.rank
    order = [*(k for k in range(rank) if k != axis), axis]
    taken, given = (n // 2 + 1 if kind == name else n for name in ("irfft", "rfft"))
    wide = np.result_type(result.dtype, np.complex64)
    z = shapes.transpose(x.data, order)
    z = shapes.cut(z, [0] * rank, [*z.shape[:-1], min(taken, z.shape[-1])])
    z = shapes.pad(z, [0] * rank, [*[0] * (rank - 1), taken - z.shape[-1]])
    part = np.dtype(np.float32) if wide != COMPLEX else FLOAT
    z = (
        z.to(part)
        if kind == "rfft"
        else z.to(wide)
        if z.dtype.kind == "c"
        else make_complex(z.to(part), z.to(part).like(0))
    )
    attributes = f"fft_type = #stablehlo<fft_type {kind.upper()}>, fft_length = {integers([n])}"
    y = emit("fft", [z], part if kind == "irfft" else wide, [*z.shape[:-1], given], attributes)
    power = {"ortho": 0.5, "forward": 1}.get(norm or "", 0) * (1 if kind.startswith("i") else -1)
    y = shapes.transpose(y * n**power if power else y, [order.index(k) for k in range(rank)])
    return Padded(y.to(result.dtype), tuple(count.like(given) if k == axis else m for k, m in enumerate(x.extents)))
