"""Join arrays and split them. A join allocates once and writes each part in place; a split gives views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.types import INT
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts, values
from tanjit.lib.conversions import index, known_index, known_int, spelled_out
from tanjit.lib.numpy import axis_slices, creation, indexing
from tanjit.lib.numpy.manipulation import rearranging, shaping
from tanjit.lib.python import operators
from tanjit.lib.registry import declare, emits
from tanjit.lib.values import Arg, Array, Data, Items, Throw, dtype_of, is_number, number, promote, rank_of, type_name

Parts = list[Array] | Items
_SPELLED = 16
"""Up to this length, a list that is given back is specialised on its length."""
_NO_ARRAYS = "there are no arrays to join"


def _parts(b: Builder, sequence: Arg, shaped: Callable[[Array], Array] = lambda part: part) -> Parts:
    """The items as arrays. There is at least one."""
    if isinstance(sequence, Array):
        sequence = indexing.rows(b, sequence)
    if isinstance(sequence, Items):
        axis_slices.require_positive(b, sequence.length, _NO_ARRAYS)
        return Items(sequence.length, lambda i: shaped(arrays.as_array(b, sequence.get(i))))
    if is_number(sequence):
        raise Throw(TypeError("the arrays to join must be a sequence"))
    if not isinstance(sequence, tuple | list):
        raise CompileError(f"joining the items of a `{type_name(sequence)}` can't be compiled", "Pass a list.")
    if not sequence:
        raise Throw(ValueError(_NO_ARRAYS))
    return [shaped(arrays.as_array(b, part)) for part in sequence]


def _samples(parts: Parts) -> list[Array]:
    """Parts among which every dtype and rank occurs, the first one first."""
    return [parts.get(ZERO)] if isinstance(parts, Items) else parts


def _walk(b: Builder, parts: Parts, axis: int, visit: Callable[[Value, Value], None]) -> Value:
    """Visit each part with its offset along `axis`, and give their total extent."""

    def step(part: Array, offset: Value) -> Value:
        visit(part.ref, offset)
        return axis_slices.extent(b, b.add(offset, b.shape(part.ref)[axis]))

    if isinstance(parts, Items):
        return b.repeat(parts.length, lambda i, offset: [step(parts.get(i), offset)], ZERO)[0]
    return functools.reduce(lambda offset, part: step(part, offset), parts, ZERO)


def _join(b: Builder, parts: Parts, axis: Arg, out: Arg = None, dtype: Arg = None, casting: Arg = "same_kind") -> Array:
    samples = _samples(parts)
    shape = b.shape(samples[0].ref)
    if out is not None and dtype is not None:
        raise Throw(TypeError("concatenate() takes `out` or `dtype`, and not both"))
    if not shape:
        raise Throw(ValueError("zero-dimensional arrays cannot be concatenated"))
    place = arrays.as_axis(b, axis, len(shape))
    if any(part.ref.rank != len(shape) for part in samples):
        raise Throw(ValueError("the arrays to join differ in their number of dimensions"))

    def require_fit(part: Value, offset: Value) -> None:
        for k, (m, n) in enumerate(zip(shape, b.shape(part))):
            if k != place:
                arrays.require_equal(b, m, n, f"the arrays to join have sizes {{}} and {{}} along axis {k}", m, n)

    total = _walk(b, parts, place, require_fit)
    kind = np.result_type(*map(dtype_of, samples)) if dtype is None else arrays.as_dtype(dtype)
    kind = kind if out is None else dtype_of(arrays.output(out))
    for part in samples:
        arrays.require_cast(part.ref.dtype, kind, casting)
    order = layouts.joined(samples, place)
    joined = creation.allocate(b, axis_slices.replaced(shape, place, total), kind, order)

    def store(part: Value, offset: Value) -> None:
        b.write(axis_slices.slab(b, joined.ref, place, offset, b.shape(part)[place]), b.cast(b.read(part), kind))

    _walk(b, parts, place, store)
    return joined if out is None else arrays.output(arrays.deliver(b, b.read(joined.ref), out, "concatenate"))


@emits(np.concatenate)
def concatenate(
    b: Builder, sequence: Arg, /, axis: Arg = 0, out: Arg = None, *, dtype: Arg = None, casting: Arg = "same_kind"
) -> Array:
    if axis is not None:
        return _join(b, _parts(b, sequence), axis, out, dtype, casting)
    if isinstance(sequence, tuple | list) and any(map(is_number, sequence)):
        sequence = weakly_promoted(b, sequence, wrap=True)
    return _join(b, _parts(b, sequence, functools.partial(shaping.ravel, b)), 0, out, dtype, casting)


def weakly_promoted(b: Builder, items: Sequence[Arg], wrap: bool = False) -> list[Array]:
    """Arrays, in which each Python number has the dtype that it takes beside the others."""
    operands = [arrays.as_operand(b, x) for x in items]
    common = promote(*operands)
    return [
        x if isinstance(x, Array) else arrays.as_array(b, arrays.wrapping(x) if wrap else x, common) for x in operands
    ]


def _stack(b: Builder, sequence: Arg, axis: Arg, out: Arg, **options: Arg) -> Array:
    def lifted(part: Array) -> Array:
        return shaping.expand_dims(b, part, arrays.as_axis(b, axis, part.ref.rank + 1))

    if isinstance(sequence, tuple | list):
        sequence = [arrays.as_array(b, part) for part in sequence]
        if len({part.ref.rank for part in sequence}) > 1:
            raise Throw(ValueError("only arrays of the same shape can be stacked"))
    return _join(b, _parts(b, sequence, lifted), axis, out, **options)


@emits(np.stack)
def stack(b: Builder, arrays: Arg, axis: Arg = 0, out: Arg = None, **options: Arg) -> Array:
    return _stack(b, arrays, axis, out, **options)


@emits(np.vstack)
def _vstack(b: Builder, tup: Arg, *, dtype: Arg = None, casting: Arg = "same_kind") -> Array:
    return _join(b, _parts(b, tup, functools.partial(rearranging.at_least, 2, b)), 0, None, dtype, casting)


@emits(np.hstack)
def _hstack(b: Builder, tup: Arg, *, dtype: Arg = None, casting: Arg = "same_kind") -> Array:
    parts = _parts(b, tup, functools.partial(rearranging.at_least, 1, b))
    return _join(b, parts, int(_samples(parts)[0].ref.rank > 1), None, dtype, casting)


@emits(np.dstack)
def _dstack(b: Builder, tup: Arg) -> Array:
    return _join(b, _parts(b, tup, functools.partial(rearranging.at_least, 3, b)), 2)


def as_column(b: Builder, a: Array) -> Array:
    return axis_slices.with_ones(b, a, 0, max(2 - a.ref.rank, 0))


@emits(np.column_stack)
def _column_stack(b: Builder, tup: Arg) -> Array:
    return _join(b, _parts(b, tup, functools.partial(as_column, b)), 1)


@emits(np.append)
def _append(b: Builder, arr: Arg, values: Arg, axis: Arg = None) -> Array:
    return concatenate(b, [arrays.as_array(b, arr), arrays.as_array(b, values)], axis)


def _depth_and_rank(b: Builder, blocks: Arg) -> tuple[int, int]:
    """How deep the lists of `np.block` are nested, and the largest rank in them."""
    if isinstance(blocks, tuple):
        raise Throw(TypeError("`block` takes nested lists, not tuples"))
    if isinstance(blocks, Items):
        axis_slices.require_positive(b, blocks.length, "a list of blocks cannot be empty")
        blocks = [blocks.get(ZERO)]
    if not isinstance(blocks, list):
        return 0, arrays.as_array(b, blocks).ref.rank
    found = [_depth_and_rank(b, item) for item in blocks]
    if len({depth for depth, _ in found}) != 1:
        raise Throw(ValueError("the lists of blocks must not be empty, and must be nested equally deep"))
    return found[0][0] + 1, max(rank for _, rank in found)


@emits(np.block)
def block(b: Builder, arrays: Arg) -> Array:
    depth, rank = _depth_and_rank(b, arrays)
    whole = _assembled(b, arrays, depth, max(depth, rank))
    return whole if depth else Array(b.new(b.read(whole.ref), layouts.like(whole.ref)))


def _assembled(b: Builder, blocks: Arg, depth: int, rank: int) -> Array:
    if not depth:
        x = arrays.as_array(b, blocks)
        return axis_slices.with_ones(b, x, rank - x.ref.rank)
    inner = functools.partial(_assembled, b, depth=depth - 1, rank=rank)
    if isinstance(blocks, Items):
        return _join(b, Items(blocks.length, lambda i: inner(blocks.get(i))), -depth)
    return _join(b, [*map(inner, cast(list[Arg], blocks))], -depth)


# Splitting


def listed(b: Builder, items: Items) -> list[Arg] | Items:
    """A list to give back: spelled out if it is short and its length follows from the arguments."""
    count = items.length.form.example
    if count is None or count > _SPELLED:
        return items
    return spelled_out(b, items, "the length of a list")


def _split(equal: bool, b: Builder, ary: Arg, indices_or_sections: Arg, axis: Arg = 0) -> list[Arg] | Items:
    x, cuts = arrays.as_array(b, ary), indices_or_sections
    if not -x.ref.rank <= known_index(b, axis, "an axis") < x.ref.rank:
        raise Throw(IndexError("the axis to split along is out of range"))
    place = arrays.as_axis(b, axis, x.ref.rank)
    n = b.shape(x.ref)[place]

    def between(start: Arg, stop: Arg) -> Array:
        first, _, count = indexing.resolve_slice(b, slice(start, stop), n)
        return Array(axis_slices.slab(b, x.ref, place, first, count), x.writable)

    if isinstance(cuts, tuple | list):
        return [between(start, stop) for start, stop in zip([None, *cuts], [*cuts, None])]
    if isinstance(cuts, Items) or rank_of(cuts):
        edges = concatenate(b, [(0,), arrays.as_array(b, cuts, INT if isinstance(cuts, Items) else None), (number(n),)])
        edge = indexing.rows(b, edges)
        return listed(b, Items(b.subtract(edge.length, ONE), lambda i: between(edge.get(i), edge.get(b.add(i, ONE)))))
    sections = index(b, operators.to_int(b, cuts))
    if equal:
        b.check(b.emit(ew.NOT_EQUAL, sections, ZERO), ZeroDivisionError, "integer modulo by zero")
    axis_slices.require_positive(b, sections, "a split needs at least one section")
    if sections.form.example is not None and sections.form.example <= _SPELLED:
        sections = const(known_int(b, sections, "the number of sections"))
    size, spare = b.emit(ew.FLOOR_DIVIDE, n, sections), b.emit(ew.REMAINDER, n, sections)
    if equal:
        b.check(b.emit(ew.EQUAL, spare, ZERO), ValueError, "the axis has no equal division into that many sections")
        spare = ZERO

    def section(i: Value) -> Array:
        start = b.add(b.multiply(i, size), b.emit(ew.MINIMUM, i, spare))
        return Array(
            axis_slices.slab(b, x.ref, place, start, b.add(size, b.cast(b.emit(ew.LESS, i, spare), INT))), x.writable
        )

    return listed(b, Items(sections, section))


declare(np.split, emitter=functools.partial(_split, True))
declare(np.array_split, emitter=functools.partial(_split, False))


@emits(np.ndarray.tolist)
def _tolist(b: Builder, a: Data) -> Arg:
    if not values.has_axes(a):
        return shaping.item(b, a)
    rows = indexing.rows(b, a)
    count = rows.length.form.static
    if a.ref.rank > 1:  # a list of lists can't be made at run time
        count = known_int(b, rows.length, "the number of rows for `tolist`")
    if count is None or (a.ref.rank == 1 and count > _SPELLED):
        return Items(rows.length, lambda i: _tolist(b, rows.get(i)))
    if count > _SPELLED**2:
        raise CompileError(
            f"`tolist` of {count} rows can't be compiled", "Keep the array, or convert it after the call."
        )
    return [_tolist(b, rows.get(const(k))) for k in range(count)]
