"""The routines of `core/routines/patterns.py` for compiled Python, and the gathers that trust what they give."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value, const
from tanjit.core.routines import Gives, Python, Routine, patterns, sorts
from tanjit.core.types import BOOL, INT, DType
from tanjit.lib import arrays
from tanjit.lib.conversions import index
from tanjit.lib.registry import kernel
from tanjit.lib.values import Arg, Array, Num

UNSOUND = "the indices of a sparse matrix are out of range, do not fit its values, or number 2**31 or more"
_INT32 = np.dtype(np.int32)


def _run(b: Builder, function: Callable[..., patterns.Found], dtypes: list[DType], *given: Arg) -> list[Value]:
    def operand(x: Arg) -> Value:
        if not isinstance(x, Array):
            return index(b, x)
        b.check(const(x.ref.rank == 1, BOOL), ValueError, UNSOUND)
        return x.ref if x.ref.dtype in (BOOL, _INT32) else b.converted(x.ref, INT)

    name, gives = f"sparse.{function.__name__}", (*(Gives(dtype, (None,)) for dtype in dtypes), Gives(BOOL))
    routine: Routine = patterns.Pattern(name=name, gives=gives, function=function)
    if not (b.target.numpy_sorts and sorts.is_available(INT)):
        routine = Python(name=name, gives=gives, function=routine.run, may_raise=False)
    *vectors, is_sound = b.perform(ops.EXTERN, *map(operand, given), routine=routine)
    b.check(is_sound, ValueError, UNSOUND)
    return vectors


def _like(b: Builder, x: Value, like: Value) -> Array:
    return Array(b.with_extents(x, b.shape(like)))


@kernel
def compress(b: Builder, major: Array, minor: Array, m: Num, n: Num, dtype: Arg) -> tuple[Array, ...]:
    kind = arrays.as_dtype(dtype)
    indptr, indices, slots = _run(b, patterns.compress, [kind, kind, _INT32], major, minor, m, n)
    return Array(indptr), Array(indices), _like(b, slots, major.ref)


@kernel
def spans(b: Builder, starts: Array, stops: Array, limit: Num) -> tuple[Array, ...]:
    owners, places = _run(b, patterns.spans, [_INT32, _INT32], starts, stops, limit)
    return Array(owners), _like(b, places, owners)


@kernel
def select(b: Builder, indptr: Array, indices: Array, keep: Array) -> tuple[Array, ...]:
    kinds = [indptr.ref.dtype, indices.ref.dtype, _INT32]
    starts, kept, places = _run(b, patterns.select, kinds, indptr, indices, keep)
    return _like(b, starts, indptr.ref), Array(kept), _like(b, places, kept)


@kernel
def match(b: Builder, keys: Array, chosen: Array) -> tuple[Array, ...]:
    places, positions = _run(b, patterns.match, [_INT32, _INT32], keys, chosen)
    return Array(places), _like(b, positions, places)


def multiply(b: Builder, left: tuple[Array, Array], right: tuple[Array, Array], n: Num, dtype: DType) -> list[Value]:
    return _run(b, patterns.multiply, [dtype, dtype], *left, *right, n)


@kernel
def alike(b: Builder, x: Array, like: Array) -> Array:
    """`x`, which must be a vector as long as `like`. Arithmetic on the two then needs no test of broadcasting."""
    if x.ref.rank != 1 or like.ref.rank != 1:
        b.check(const(False, BOOL), ValueError, UNSOUND)
        return x
    b.check(b.emit(ew.EQUAL, b.shape(x.ref)[0], b.shape(like.ref)[0]), ValueError, UNSOUND)
    return Array(_like(b, x.ref, like.ref).ref, x.writable)


@kernel
def taken(b: Builder, x: Array, places: Array) -> Array:
    """`x[places]`, for places that are known to be in range."""
    return Array(b.new(b.read(x.ref, b.cast(b.read(places.ref), INT))))


def summable(dtype: DType) -> DType:
    """Bools are counted, and then compared with zero."""
    return INT if dtype == BOOL else dtype


@kernel
def added_at(b: Builder, values: Array, slots: Array, like: Array) -> Array:
    """The total of the values for each element of `like`. There is a slot for each value, known to be in range."""
    dtype = summable(values.ref.dtype)
    totals = b.alloc(b.shape(like.ref), dtype)
    b.write(totals, const(0, dtype))
    terms = b.cast(b.read(_like(b, values.ref, slots.ref).ref), dtype)
    b.accumulate(totals, terms, b.cast(b.read(slots.ref), INT))
    return Array(b.converted(totals, values.ref.dtype))
