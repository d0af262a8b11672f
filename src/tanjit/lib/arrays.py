"""What every NumPy function does first and last: take in array-likes, broadcast them, and store a result."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value, const
from tanjit.core.ops import Window
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.core.types import BOOL, FLOAT, INT, DType, c_order
from tanjit.errors import CompileError
from tanjit.lib import layouts, releases, values
from tanjit.lib.conversions import index, known_index, known_int, scalar, spelled_out
from tanjit.lib.values import Arg, Array, Data, Items, Num, Number, Throw, dtype_of, is_number, is_weak, type_name


def as_dtype(dtype: Arg) -> DType:
    if isinstance(dtype, Array | Number) or hasattr(dtype, "stands_for"):
        raise Throw(TypeError(f"Cannot interpret a {type_name(dtype)} as a data type"))
    try:
        return values.canonical(np.dtype(dtype))  # type: ignore[arg-type]
    except TypeError as error:
        raise Throw(error) from None


def as_operand(b: Builder, x: Arg) -> Data:
    """A number or an array, for any array-like."""
    return x if values.is_data(x) else as_array(b, x)


def as_array(b: Builder, x: Arg, dtype: DType | None = None) -> Array:
    """`np.asarray`."""
    if isinstance(x, Array):
        if dtype is None or dtype == x.ref.dtype:  # by `is`, since NumPy holds float64 equal to None
            return x
        return Array(b.new(b.cast(b.read(x.ref), dtype), layouts.like(x.ref)))
    if is_number(x):
        return Array(b.new(converted(b, x, dtype or dtype_of(x))))
    if isinstance(x, Items):
        return _from_items(b, x, dtype)
    if not isinstance(x, tuple | list):
        raise CompileError(f"a `{type_name(x)}` can't be made into an array of numbers", "Pass numbers or arrays.")
    if not x:
        return Array(b.alloc([ZERO], dtype or FLOAT))
    shape, leaves = _nesting(x)
    if all(map(is_number, leaves)):
        dtype = dtype or np.result_type(*set(map(dtype_of, leaves)))
        return Array(
            b.emit(ops.PACK, *(element(b, leaf, dtype) for leaf in leaves), shape=shape, order=c_order(len(shape)))
        )
    rows = [_as_row(b, row, dtype) for row in x]
    out = b.alloc([const(len(rows)), *b.shape(rows[0].ref)], dtype or np.result_type(*map(dtype_of, rows)))
    for k, row in enumerate(rows):
        _set_row(b, out, const(k), row)
    return Array(out)


def _as_row(b: Builder, x: Arg, dtype: DType | None) -> Array:
    return Array(b.new(element(b, x, dtype or dtype_of(x)))) if is_number(x) else as_array(b, x, dtype)


def _nesting(x: Sequence[Any]) -> tuple[tuple[int, ...], list[Any]]:
    shape, leaves = [len(x)], list(x)
    while all(isinstance(row, tuple | list) and row and len(row) == len(leaves[0]) for row in leaves):
        shape.append(len(leaves[0]))
        leaves = [leaf for row in leaves for leaf in row]
    return tuple(shape), leaves


def as_index_array(b: Builder, x: tuple[Arg, ...] | list[Arg] | Items) -> Array:
    """An empty sequence gives ints here, and not floats."""
    return _from_items(b, x, None, INT) if isinstance(x, Items) else as_array(b, x, None if x else INT)


def _from_items(b: Builder, items: Items, dtype: DType | None, if_empty: DType = FLOAT) -> Array:
    some = b.emit(ew.LESS, ZERO, items.length)
    with b.inside(b.arm(some, True)):  # only to see what an item is like
        sample = _as_row(b, items.get(ZERO), dtype).ref
    if sample.rank or (dtype is None and sample.dtype != if_empty):
        b.check(some, CompileError, "an empty list becomes an array of another rank or dtype than a full one would")
    extents = b.shape(_as_row(b, items.get(ZERO), dtype).ref) if sample.rank else ()
    out = b.alloc([items.length, *extents], sample.dtype)
    b.repeat(items.length, lambda i: _set_row(b, out, i, _as_row(b, items.get(i), dtype)))
    return Array(out)


def _set_row(b: Builder, out: Value, i: Value, row: Array) -> None:
    message = "setting an array element with a sequence. The requested array has an inhomogeneous shape"
    if row.ref.rank != out.rank - 1:
        raise Throw(ValueError(message))
    for m, n in zip(b.shape(row.ref), b.shape(out)[1:]):
        require_equal(b, m, n, message)
    b.write(row_of(b, out, i), b.cast(b.read(row.ref), out.dtype))


def row_of(b: Builder, ref: Value, i: Value) -> Value:
    return b.indexed(ref, {0: i})


def subarray(b: Builder, ref: Value, at: Sequence[Value]) -> Value:
    """The view at these indices of the first axes."""
    return functools.reduce(functools.partial(row_of, b), at, ref)


def element(b: Builder, x: Num, dtype: DType) -> Value:
    """A number as it is stored in an array of `dtype`."""
    source = dtype_of(x)
    if source.kind == "c" and dtype.kind in "iuf" and is_weak(x):
        raise Throw(TypeError("float() argument must be a string or a real number, not 'complex'"))
    if source.kind == "f" and type(x) is not float and (dtype.kind == "i" or (is_weak(x) and dtype.kind == "u")):
        x = Number(truncated(b, scalar(b, x)), weak=True)
    elif source.kind in "iu" and dtype.kind == "i" and not is_weak(x) and not np.can_cast(source, dtype):
        x = values.number(index(b, x), weak=True)
    return scalar(b, x, dtype)


def converted(b: Builder, x: Num, dtype: DType) -> Value:
    """A number as `np.asarray` converts it: Python's is checked, and NumPy's is cast."""
    return element(b, x, dtype) if is_weak(x) else scalar(b, x, dtype)


def wrapping(x: Data) -> Data:
    """A Python int as an int64, for the functions that cast one to their result's dtype with no check."""
    if isinstance(x, Number) and x.weak and dtype_of(x) == INT:
        return Number(x.value, weak=False)
    return np.int64(x) if type(x) is int and INT_MIN <= x <= INT_MAX else x


def truncated(b: Builder, x: Value) -> Value:
    """`int(x)` of a float."""
    x = b.cast(x, FLOAT)
    b.check(b.emit(ew.EQUAL, x, x), ValueError, "cannot convert float NaN to integer")
    fits = b.emit(ew.AND, b.emit(ew.LESS_EQUAL, const(-(2.0**63), FLOAT), x), b.emit(ew.LESS, x, const(2.0**63, FLOAT)))
    b.check(fits, OverflowError, "cannot convert float {} to a 64-bit integer", x)
    return b.cast(x, INT)


def require_equal(
    b: Builder, m: Value, n: Value, message: str, *details: Value, error: type[Exception] = ValueError
) -> None:
    if not b.equal(m.form, n.form, speculate=True):
        b.check(b.emit(ew.EQUAL, m, n), error, message, *details)


def shape_text(rank: int) -> str:
    """A template for a shape in a message."""
    return "({},)" if rank == 1 else f"({','.join(['{}'] * rank)})"


def shape_of(b: Builder, x: object) -> tuple[Value, ...]:
    return b.shape(x.ref) if isinstance(x, Array) else ()


def size_of(b: Builder, extents: Sequence[Value]) -> Value:
    return functools.reduce(b.multiply, extents, ONE)


def is_empty(b: Builder, extents: Sequence[Value]) -> Value:
    return b.emit(ew.EQUAL, size_of(b, extents), ZERO)


def one_or_several(b: Builder, x: Arg, what: str) -> Sequence[Arg]:
    if isinstance(x, Items):
        return spelled_out(b, x, f"the length of {what}")
    if isinstance(x, Array) and x.ref.rank == 1:
        count = known_int(b, b.shape(x.ref)[0], f"the length of {what}")
        return [Number(b.read(x.ref, const(k)), weak=False) for k in range(count)]
    return x if isinstance(x, tuple | list) else [x]


def as_shape(b: Builder, shape: Arg) -> list[Value]:
    return [index(b, n) for n in one_or_several(b, shape, "a shape")]


def as_mask(b: Builder, where: Arg) -> Data:
    """The `where=` of a ufunc or a reduction."""
    if isinstance(where, Array):
        require_cast(where.ref.dtype, BOOL, "safe")
    return as_operand(b, where)


def as_axis(b: Builder, axis: Arg, rank: int) -> int:
    k = known_index(b, axis, "an axis")
    if not -rank <= k < rank:
        raise Throw(np.exceptions.AxisError(f"axis {k} is out of bounds, since the array has {rank} dimensions"))
    return k % rank


def as_axes(b: Builder, axis: Arg, rank: int) -> tuple[int, ...]:
    if axis is None:
        return c_order(rank)
    axes = [as_axis(b, k, rank) for k in one_or_several(b, axis, "a list of axes")]
    if len(set(axes)) < len(axes):
        raise Throw(ValueError("`axis` names the same axis twice"))
    return tuple(axes)


def as_order(order: Arg) -> Arg:
    """NumPy takes the letter of `order=` in either case."""
    return order.upper() if isinstance(order, str) else order


def broadcast_shape(
    b: Builder,
    shapes: Sequence[Sequence[Value]],
    into: Sequence[Value] | None = None,
    error: type[Exception] = ValueError,
) -> list[Value]:
    """The common shape, checked. With `into`, that is the shape which all must broadcast to."""
    details = [n for shape in (*shapes, into or ()) for n in shape]
    texts = " ".join(shape_text(len(shape)) for shape in shapes)
    message = f"the shapes {texts} could not be broadcast together"
    if into is not None:
        message = f"could not broadcast input array from shape {texts} into shape {shape_text(len(into))}"
    rank = max(map(len, shapes), default=0) if into is None else len(into)
    result = list(into or [ONE] * rank)
    for shape in shapes:
        if len(shape) > rank:
            raise Throw(error(f"an operand of rank {len(shape)} can't be broadcast to an output of rank {rank}"))
        for axis, n in zip(range(rank - 1, -1, -1), reversed(shape)):
            m = result[axis]
            if m is ONE and into is None:
                result[axis] = n
            elif n is not ONE and not b.equal(m.form, n.form, speculate=True):
                stretches = [b.emit(ew.EQUAL, k, ONE) for k in ([n] if into is not None else [n, m])]
                allowed = functools.reduce(functools.partial(b.emit, ew.OR), stretches, b.emit(ew.EQUAL, m, n))
                b.check(allowed, error, message, *details)
                result[axis] = m if into is not None else b.where(stretches[1], n, m)
    return result


def stretched(b: Builder, ref: Value, extents: Sequence[Value]) -> Value:
    """A view of `ref` at a shape that it is known to broadcast to."""
    lead, own = len(extents) - ref.rank, b.shape(ref)
    axes = tuple(None if n is ONE and extents[lead + k] is not ONE else lead + k for k, n in enumerate(own))
    steps = [
        ZERO
        if axis is None
        else ONE
        if b.equal(n.form, extents[axis].form)
        else b.cast(b.emit(ew.NOT_EQUAL, n, ONE), INT)
        for n, axis in zip(own, axes)
    ]
    return b.view(Window(ref, axes, (ZERO,) * ref.rank, tuple(steps), tuple(extents)))


def tensor(b: Builder, x: Data, dtype: DType, extents: Sequence[Value] | None = None) -> Value:
    """The contents of a number or an array, broadcast to `extents`. A number stays a scalar."""
    if not isinstance(x, Array):
        return scalar(b, x, dtype)
    if extents is None or not x.ref.rank:
        return b.cast(b.read(x.ref), dtype)
    own, last = b.shape(x.ref), extents[-x.ref.rank :]
    if not all(n is ONE or b.equal(n.form, m.form) for n, m in zip(own, last)):
        return b.cast(b.read(stretched(b, x.ref, extents)), dtype)
    lead = len(extents) - len(own)
    axes = tuple(None if n is ONE and m is not ONE else lead + k for k, (n, m) in enumerate(zip(own, last)))
    return b.emit(ops.EXPAND, b.cast(b.read(x.ref), dtype), *extents, axes=axes)


def result(b: Builder, x: Value, order: tuple[int, ...] | None = None) -> Data:
    """A new array, or a NumPy scalar."""
    return Array(b.new(x, order)) if x.rank else values.number(x)


def writable(x: Array) -> Value:
    if x.writable is None:
        raise CompileError("this writes to an array that is read-only on some paths", "Copy the read-only one first.")
    if not x.writable:
        raise Throw(ValueError("assignment destination is read-only"))
    return x.ref


def assigned(b: Builder, x: Arg, dtype: DType, extents: Sequence[Value]) -> Value:
    """What `target[...] = x` stores in a target of this dtype and shape."""
    if is_number(x):
        return element(b, x, dtype)
    ref = as_array(b, x, None if isinstance(x, Array) else dtype).ref
    while ref.rank > len(extents):
        require_equal(
            b, b.shape(ref)[0], ONE, f"could not broadcast input array into shape {shape_text(len(extents))}", *extents
        )
        ref = row_of(b, ref, ZERO)
    broadcast_shape(b, [b.shape(ref)], into=extents)
    return tensor(b, Array(ref), dtype, extents)


def assigned_element(b: Builder, x: Arg, dtype: DType) -> Value:
    """What `target[i] = x` stores. Unlike a view with no axes, an element takes an array only as a truth value."""
    if not is_number(x) and as_array(b, x).ref.rank and not (releases.ELEMENT_TAKES_ARRAY or dtype == BOOL):
        raise Throw(ValueError("setting an array element with a sequence."))
    return assigned(b, x, dtype, ())


def assign(b: Builder, target: Array, x: Arg) -> None:
    ref = writable(target)
    if not (isinstance(x, Array) and x.ref is ref):
        b.write(ref, assigned(b, x, ref.dtype, b.shape(ref)))


def deliver(b: Builder, x: Value, out: Arg, name: str, order: tuple[int, ...] | None = None) -> Data:
    """Give a function's result, in `out` if that was passed."""
    if out is None:
        return result(b, x, order)
    target = output(out)
    require_castable(x.dtype, target.ref.dtype, name)
    if x.rank != target.ref.rank:
        raise Throw(ValueError(f"the output of {name} has the wrong number of dimensions"))
    for m, n in zip(b.shape(x), b.shape(target.ref)):
        require_equal(b, m, n, f"the output of {name} has extent {{}} where {{}} is needed", n, m)
    b.write(writable(target), b.cast(x, target.ref.dtype))
    return target


def output(out: Arg) -> Array:
    target = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if not isinstance(target, Array):
        raise Throw(TypeError("return arrays must be of ArrayType"))
    return target


def require_castable(source: DType, target: DType, name: str, casting: Any = "same_kind") -> None:
    if not np.can_cast(source, target, casting):
        raise Throw(
            TypeError(f"Cannot cast the result of '{name}' from {source!r} to {target!r} under the rule {casting!r}")
        )


def require_cast(source: DType, target: DType, casting: Any) -> None:
    try:
        allowed = np.can_cast(source, target, casting)
    except (TypeError, ValueError) as error:
        raise Throw(error) from None
    if not allowed:
        raise Throw(TypeError(f"Cannot cast array data from {source!r} to {target!r} under the rule {casting!r}"))


def as_integers(b: Builder, x: Arg, casting: str = "same_kind") -> Value:
    """Counts or indices, as int64. NumPy converts Python's numbers, and casts an array only by the rule."""
    if isinstance(x, Array):
        require_cast(x.ref.dtype, INT, casting)
    return element(b, x, INT) if is_number(x) else b.read(as_array(b, x, INT).ref)
