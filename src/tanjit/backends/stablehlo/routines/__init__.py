"""What Core leaves to LAPACK or to Python, where XLA can do it.

LU, Cholesky and triangular solves can be written in StableHLO. A module that JAX will run calls JAX's own routines,
which are the device's library, and so has QR and the Hermitian eigenvalue and singular value problems too.
A padded matrix is completed with an identity, which changes nothing about the part that counts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tanjit.backends.stablehlo import shapes, tensors
from tanjit.backends.stablehlo.arrays import HloValue, anything, bounds_of, broadcast, constant, emit, operation, select
from tanjit.backends.stablehlo.elementwise import conjugate, elementwise, imag, real
from tanjit.backends.stablehlo.routines import fourier
from tanjit.backends.stablehlo.state import State
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.core import elementwise as ew
from tanjit.core.nodes import Statement, Value
from tanjit.core.routines.fourier import Fourier
from tanjit.core.routines.lapack import Fortran
from tanjit.core.routines.sorts import Sort
from tanjit.core.types import FLOAT, INT
from tanjit.errors import CompileError

JAX_CALL = "tanjit.linalg"


def results(state: State, s: Statement, tensor: Callable[[Value], Padded]) -> Sequence[Padded]:
    routine = s["routine"]
    if isinstance(routine, Fourier):
        return [fourier.transform(routine, tensor(s.operands[0]), tensor(s.operands[1]).data, s.result)]
    if isinstance(routine, Sort) and routine.indices:
        return [tensors.sorting_indices(tensor(s.operands[0]))]
    if not isinstance(routine, Fortran):
        raise CompileError(f"XLA can't call Python, to run `{routine.name}`", "Call it outside the compiled function.")
    known = _LAPACK if state.standalone else _LAPACK | _ONLY_FROM_JAX
    rule = known.get(routine.symbol[1:]) if routine.symbol else lambda: None
    if rule is None:
        raise CompileError(f"StableHLO has no counterpart of LAPACK's `{routine.name}`", "Use the CPU back end.")
    outputs, argument = [], functools.partial(_Argument, not state.standalone)
    for gives, start in zip(routine.gives, routine.starts):
        if start is None:
            extents = tuple(state.bounded(tensor(s.operands[k or 0]).data) for k in gives.extents or ())
            outputs.append(argument(Padded(constant(state.w, 0, gives.dtype, bounds_of(extents)), extents)))
        else:
            outputs.append(argument(tensor(s.operands[start])))
    rule(*routine.bind(lambda k: argument(tensor(s.operands[k])), outputs))
    return [Padded(x.data, x.extents) for x in outputs]


class _Argument:
    """Passed by reference, as in Fortran."""

    def __init__(self, has_jax: bool, x: Padded) -> None:
        self.has_jax, self.data, self.extents = has_jax, x.data, x.extents

    def unpadded(self) -> HloValue:
        if any(n.known is None for n in self.extents):
            raise CompileError("on XLA, the size of this matrix must be a constant", "Use the CPU back end.")
        return self.data

    def completed(self, shape: Sequence[int] = ()) -> HloValue:
        x = shapes.resize(self.data, shape or self.data.shape)
        inside = tensors.mask(x.w, x.shape, dict(enumerate(self.extents)))
        return select(inside, x, _index(x, 0).eq(_index(x, 1)).to(x.dtype))

    def zero_padded(self) -> HloValue:
        return Padded(self.data, self.extents).masked("add", [0, 1])

    def store(self, x: HloValue) -> None:
        self.data = elementwise(
            ew.CAST, [shapes.resize(x, self.data.shape)], self.data.dtype, {"dtype": self.data.dtype}
        )


def _from_jax(name: str, operands: Sequence[HloValue], results: Sequence[HloValue], **options: bool) -> list[HloValue]:
    """`pjrt` puts the routine in the place of this call. Of `results`, only the types count."""
    if not math.prod(operands[-1].shape):
        return [constant(x.w, 0, x.dtype, x.shape) for x in results]
    target = " ".join([JAX_CALL, name, *(option for option, given in options.items() if given)])
    return operation(
        operands[0].w, "custom_call", operands, list(map(anything, results)), f'call_target_name = "{target}"'
    )


def _index(x: HloValue, axis: int) -> HloValue:
    return shapes.iota(x.w, x.shape, axis)


def _first(flags: HloValue, otherwise: int) -> HloValue:
    return shapes.reduce(select(flags, _index(flags, 0), otherwise), "minimum", range(flags.rank)).within(0, otherwise)


def _status(bad: HloValue) -> HloValue:
    """The first row that is marked on the diagonal, counting from 1, or else 0."""
    rows = bad.shape[0]
    first = _first(bad & _index(bad, 0).eq(_index(bad, 1)), rows)
    return select(first < rows, first + 1, 0) if math.prod(bad.shape) else constant(bad.w, 0)


def _row(x: HloValue, i: HloValue) -> HloValue:
    return shapes.block(x, [i, i.like(0)], [1, x.shape[1]])


def _swapped(x: HloValue, i: HloValue, j: HloValue) -> HloValue:
    return shapes.update(shapes.update(x, _row(x, j), [i, i.like(0)]), _row(x, i), [j, j.like(0)])


def _getrf(_m: Any, _n: Any, a: _Argument, _leading: Any, pivots: _Argument, status: _Argument) -> None:
    (m, n), count = a.data.shape, min(a.data.shape)

    def eliminate(k: HloValue, x: HloValue, swaps: HloValue) -> list[HloValue]:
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

    first = a.zero_padded(), constant(a.data.w, 0, INT, (count,))
    lu, swaps = _from_jax("lu", first[:1], first) if a.has_jax else shapes.repeat(count, eliminate, *first)
    a.store(lu)
    pivots.store(swaps)
    status.store(_status(lu.eq(0) & tensors.mask(lu.w, lu.shape, dict(enumerate(a.extents)))))


def _permuted(x: HloValue, pivots: _Argument, back: bool) -> HloValue:
    (count,), (rows, _) = pivots.data.shape, x.shape

    def swap(step: HloValue, order: HloValue) -> list[HloValue]:
        k = step.like(count - 1) - step if back else step
        other = shapes.gather(pivots.data, [k], ()).to(INT) - 1
        return [_swapped(order, k, select(k < pivots.extents[0], other, k))]

    (order,) = shapes.repeat(min(count, rows) and count, swap, shapes.iota(x.w, (rows, 1), 0))
    return shapes.gather(x, [broadcast(order, x.shape, (0, 1)), _index(x, 1)], x.shape)


def _laswp(_n: Any, x: _Argument, _leading: Any, _first: Any, _last: Any, pivots: _Argument, step: _Argument) -> None:
    x.store(_permuted(x.data, pivots, back=step.data.equals(-1)))


def _solved(a: _Argument, rhs: HloValue, lower: bool, adjoint: bool, unit: bool) -> HloValue:
    operands = [a.completed([rhs.shape[0]] * 2), rhs]
    if a.has_jax:
        return _from_jax("solve", operands, [rhs], lower=lower, adjoint=adjoint, unit=unit)[0]
    form = (
        f"left_side = true, lower = {str(lower).lower()}, unit_diagonal = {str(unit).lower()}, "
        f"transpose_a = #stablehlo<transpose {'ADJOINT' if adjoint else 'NO_TRANSPOSE'}>"
    )
    return emit("triangular_solve", operands, rhs.dtype, rhs.shape, form)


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
    """A NaN is no failure, as in NumPy. But NaN is how XLA reports one, so it factors only the rows above the first."""
    n = min(a.data.shape)
    x = a.completed([n, n])
    row, column = _index(x, 0), _index(x, 1)
    is_nan = x.ne(x) & (column <= row)
    clean_rows = _first(is_nan, n)
    clean = select((row < clean_rows) & (column < clean_rows), x, row.eq(column).to(x.dtype))
    root = (
        _from_jax("cholesky", [clean], [x])[0]
        if a.has_jax
        else emit("cholesky", [clean], x.dtype, x.shape, "lower = true")
    )
    status.store(_status(~((real(root) if x.dtype.kind == "c" else root) > 0)))

    def other_rows(pending: HloValue, root: HloValue) -> list[HloValue]:
        """Each has numbers up to its own first NaN, or to the first pivot that is one."""
        factor = _Argument(a.has_jax, Padded(root, a.extents))
        solved = _adjoint(_solved(factor, _adjoint(select(is_nan, 0, x)), lower=True, adjoint=False, unit=False))
        own = broadcast(shapes.reduce(select(is_nan, column, n), "minimum", [1]), x.shape, (0,))
        nan = complex(math.nan, math.nan) if x.dtype.kind == "c" else math.nan
        rest = select((column < own) & (column < clean_rows), solved, nan)
        return [~pending, select((row >= clean_rows) & (column <= row), rest, root)]

    a.store(shapes.iterate(lambda pending, _: pending, other_rows, clean_rows < n, root)[1] if n else root)


def _adjoint(x: HloValue) -> HloValue:
    return conjugate(shapes.transpose(x, [1, 0]))


def _fill(outputs: Sequence[_Argument], name: str, *inputs: _Argument, **options: bool) -> None:
    found = _from_jax(name, [x.unpadded() for x in inputs], [x.data for x in outputs], **options)
    for output, x in zip(outputs, found):
        output.store(x)


def _has_nan(values: _Argument) -> HloValue:
    """JAX's sign that a routine did not converge."""
    return shapes.reduce(values.data.ne(values.data), "maximum", [0])


def _syevd(_job: str, triangle: str, _n: Any, a: _Argument, _leading: Any, w: _Argument, *rest: _Argument) -> None:
    _fill([a, w], "eigh", a, lower=triangle == "L")
    rest[-1].store(_has_nan(w))


def _gesdd(job: str, *arguments: _Argument) -> None:
    _, _, a, _, s, u, _, vh, *_, status = arguments
    _fill([s] if job == "N" else [u, s, vh], "svd", a, full=job == "A", vectors=job != "N")
    status.store(_has_nan(s))


def _geqrf(_m: Any, _n: Any, a: _Argument, _leading: Any, scales: _Argument, *_: Any) -> None:
    _fill([a, scales], "reflectors", a)


def _orgqr(_m: Any, _n: Any, _k: Any, a: _Argument, _leading: Any, scales: _Argument, *_: Any) -> None:
    if scales.unpadded().shape == (0,):
        a.store(_index(a.unpadded(), 0).eq(_index(a.data, 1)).to(FLOAT))
    else:
        _fill([a], "product", a, scales)


_LAPACK: dict[str, Callable[..., None]] = {
    "getrf": _getrf,
    "getrs": _getrs,
    "laswp": _laswp,
    "trsm": _trsm,
    "potrf": _potrf,
}
_ONLY_FROM_JAX: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("syevd", "heevd"), _syevd),
    "gesdd": _gesdd,
    "geqrf": _geqrf,
    **dict.fromkeys(("orgqr", "ungqr"), _orgqr),
}
