"""Norms, ranks and condition numbers. A norm of zero has a gradient of zero."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value
from tanjit.core.types import FLOAT, INT, c_order, real_dtype
from tanjit.lib import arrays, layouts, releases
from tanjit.lib.conversions import constant, flag, scalar
from tanjit.lib.numpy.linalg import decompositions, solving
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.linalg.stacks import for_each_matrix, matrices, result_dtype, squares
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.numpy.math.reductions import NO_IDENTITY
from tanjit.lib.registry import emits, emitter_of
from tanjit.lib.values import Arg, Array, Data, Number, Throw, is_number, number


def _extreme(x: Formula, largest: bool, *axes: int) -> Formula:
    """Of numbers that are not negative."""
    size = x.of(arrays.size_of(x.b, [x.shape[axis] for axis in axes]))
    if largest and releases.NORM_TAKES_NOTHING:
        return size.equals(0).choose(0, x.reduce("maximum", *axes))
    name = "maximum" if largest else "minimum"
    x.b.check((size > 0).value, ValueError, NO_IDENTITY.format(name))
    return x.reduce(name, *axes)


def _length(x: Formula, axes: Sequence[int]) -> Formula:
    return x.squared_magnitude().sum(*axes).apply(ew.SQRT)


def _power_norm(x: Formula, p: Formula | float, axes: Sequence[int]) -> Formula:
    return abs(x).apply(ew.POWER, p).sum(*axes).apply(ew.POWER, 1 / p)


def _vector_norm(x: Formula, order: Arg, axes: Sequence[int]) -> Formula:
    if isinstance(order, Number):
        return _varying_norm(x.of(x.ref), x.of(scalar(x.b, order, real_dtype(x.dtype))), axes, (math.inf, -math.inf, 0))
    if order is not None and not is_number(order):
        raise Throw(ValueError(f"a vector has no norm of order '{order}'"))
    if order in (None, 2):
        return _length(x, axes)
    order = cast(float, order)
    if order in (math.inf, -math.inf):
        return _extreme(abs(x), order > 0, *axes)
    if order == 0:
        return (~x.equals(0)).count(*axes).to(real_dtype(x.dtype))
    return abs(x).sum(*axes) if order == 1 else _power_norm(x, float(order), axes)


def _varying_norm(x: Formula, p: Formula, axes: Sequence[int], special: Sequence[float]) -> Formula:
    if not special:
        return _power_norm(x, p, axes)

    def stored(y: Formula) -> list[Value]:
        return [x.b.new(y.value) if y.held.rank else y.value]

    (norm,) = x.b.branch(
        p.equals(special[0]).value,
        lambda: stored(_vector_norm(x, special[0], axes)),
        lambda: stored(_varying_norm(x, p, axes, special[1:])),
    )
    return x.of(norm)


def _matrix_norm(x: Formula, order: Arg, rows: int, columns: int) -> Formula:
    b, order = x.b, constant(x.b, order, "the order of a matrix norm")
    if order in (None, "fro", "f"):
        return _length(x, sorted((rows, columns)))
    largest = order in (1, 2, math.inf)
    if order in (1, -1, math.inf, -math.inf):
        summed, other = (rows, columns) if order in (1, -1) else (columns, rows)
        return _extreme(abs(x).sum(summed), largest, other - (other > summed))
    if order not in (2, -2, "nuc"):
        raise Throw(ValueError("a matrix has no norm of this order"))
    batch = [axis for axis in range(x.held.rank) if axis not in (rows, columns)]
    s = x.of(decompositions.singular_values(b, shaping.permuted(b, Array(x.ref), [*batch, rows, columns])).ref)
    norm = s.sum(len(batch)) if order == "nuc" else _extreme(s, largest, len(batch))
    return s.sum(len(batch)).equals(0).choose(0, norm)


def _inexact(b: Builder, x: Arg) -> Formula:
    ref = arrays.as_array(b, x).ref
    return Formula(b, ref).to(ref.dtype if ref.dtype.kind in "fc" else FLOAT)


def _delivered(x: Formula, norm: Formula, axes: Sequence[int], keepdims: Arg) -> Data:
    if flag(x.b, keepdims, "keepdims") and axes:
        shape = [ONE if axis in axes else n for axis, n in enumerate(x.shape)]
        norm = norm.expand(shape, *(axis for axis in range(len(shape)) if axis not in axes))
    return arrays.result(x.b, norm.value)


@emits(np.linalg.norm)
def norm(b: Builder, x: Arg, ord: Arg = None, axis: Arg = None, keepdims: Arg = False) -> Data:
    a = _inexact(b, x)
    axes = arrays.as_axes(b, axis, a.held.rank)
    if axis is None and ord is None:
        return _delivered(a, _length(a, axes), axes, keepdims)
    if len(axes) not in (1, 2):
        raise Throw(ValueError("a norm is taken over one axis or two"))
    return _delivered(a, _vector_norm(a, ord, axes) if len(axes) == 1 else _matrix_norm(a, ord, *axes), axes, keepdims)


@emits(np.linalg.vector_norm)
def _named_vector_norm(b: Builder, x: Arg, /, *, axis: Arg = None, keepdims: Arg = False, ord: Arg = 2) -> Data:
    a = _inexact(b, x)
    axes = sorted(arrays.as_axes(b, axis, a.held.rank))
    if a.held.rank and not axes:
        return arrays.result(
            b, _vector_norm(a.expand([*a.shape, ONE], *c_order(a.held.rank)), ord, [a.held.rank]).value
        )
    return _delivered(a, _vector_norm(a, ord, axes), axes, keepdims)


@emits(np.linalg.matrix_norm)
def _named_matrix_norm(b: Builder, x: Arg, /, *, keepdims: Arg = False, ord: Arg = "fro") -> Data:
    return norm(b, x, ord, (-2, -1), keepdims)


@emits(np.linalg.matrix_rank)
def _matrix_rank(b: Builder, A: Arg, tol: Arg = None, hermitian: Arg = False, *, rtol: Arg = None) -> Data:
    if tol is not None and rtol is not None:
        raise Throw(ValueError("give `tol` or `rtol`, not both"))
    a = Formula(b, arrays.as_array(b, A).ref)
    if a.held.rank < 2:
        return number((~a.equals(0).all()).to(INT).value, weak=True)
    decompositions.refuse_hermitian(b, hermitian)
    s, last = a.of(decompositions.singular_values(b, Array(a.ref)).ref), a.held.rank - 2
    if tol is None:
        if not releases.RANK_TAKES_NOTHING:
            b.check(b.emit(ew.LESS, ZERO, s.shape[-1]), ValueError, NO_IDENTITY.format("maximum"))
        longest = a.of(b.emit(ew.MAXIMUM, *a.shape[-2:])).to(FLOAT)
        rtol = number((longest * float(np.finfo(s.dtype).eps)).value) if rtol is None else rtol
        tol = emitter_of(np.multiply)(b, arrays.result(b, s.reduce("maximum", last).value), rtol)
    above = cast(Array, emitter_of(np.greater)(b, Array(s.ref), emitter_of(np.expand_dims)(b, tol, -1)))
    return arrays.result(b, a.of(above.ref).count(above.ref.rank - 1).value)


@emits(np.linalg.cond)
def _cond(b: Builder, x: Arg, p: Arg = None) -> Data:
    order = constant(b, p, "`p`")
    ref = matrices(b, x) if order in (None, 2, -2) else squares(b, x)
    some = b.emit(ew.LESS, ZERO, b.emit(ew.MINIMUM, *b.shape(ref)[-2:]))
    b.check(some, np.linalg.LinAlgError, "an empty matrix has no condition number")

    def condition(a: Formula) -> list[Formula]:
        if order in (None, 2, -2):
            taken = a.equals(a).all().choose(a, 0) if releases.COND_TAKES_NAN else a
            s = a.of(decompositions.singular_values(b, Array(taken.ref)).ref)
            ends = [a.of(b.read(s.ref, k)) for k in (ZERO, b.subtract(s.shape[0], ONE))]
            ratio = ends[1] / ends[0] if order == -2 else ends[0] / ends[1]
        else:
            factored, info = solving.factor(a)
            inverse = info.equals(0).choose(factored.inverse(), math.nan)
            ratio = _matrix_norm(a, order, 0, 1) * _matrix_norm(inverse, order, 0, 1)
        return [ratio.equals(ratio).choose(ratio, a.equals(a).all().choose(math.inf, math.nan))]

    return for_each_matrix(b, [ref], [(real_dtype(result_dtype(ref)), ())], condition)[0]


layouts.follow_originals(np.linalg.norm, np.linalg.vector_norm, np.linalg.matrix_norm)
