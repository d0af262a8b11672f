"""The order of a result's axes in memory, which decides whether a later `reshape` or `ravel` of it is a view.

NumPy's rules for it are many, and change between releases. So NumPy is asked: the original function is called while
compiling, on miniatures that lie in memory as the arguments do. Axes of extent 1 don't count, and go outermost.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Const, Value
from tanjit.core.ops import Window
from tanjit.core.types import c_order
from tanjit.lib.registry import declare, emitter_of
from tanjit.lib.values import Arg, Array, Items, Number, number

T = TypeVar("T", bound=Arg)
Order = tuple[int, ...]
"""The axes, from the outermost in memory to the innermost."""


def broadcast_axes(ref: Value) -> set[int]:
    """Those whose stride is zero."""
    if ref.statement is None or ref.statement.op is not ops.VIEW:
        return set()
    window = Window.of(ref.statement)
    repeated = broadcast_axes(window.base)
    moving = {target for axis, target in enumerate(window.axes) if axis not in repeated}
    return {axis for axis, n in enumerate(ref.ref.shape) if axis not in moving and n != 1}


def long_axes(ref: Value, order: Order | None = None) -> list[int]:
    """The axes whose extent may not be 1, in the ref's order or in the one given."""
    return [axis for axis in order or ref.ref.order if ref.ref.shape[axis] != 1]


def _miniature(ref: Value) -> np.ndarray[Any, Any]:
    """Two elements along each axis. They suit most functions: positive, and positive definite as matrices."""
    shape, repeated = [1 if n == 1 else 2 for n in ref.ref.shape], broadcast_axes(ref)
    stored = [1 if axis in repeated else shape[axis] for axis in ref.ref.order]
    x = np.empty([*stored, 1 if ref.ref.layout.dense else 2], ref.dtype)[..., 0].transpose(np.argsort(ref.ref.order))
    values = 1 + np.eye(*x.shape[-2:]) if ref.rank > 1 else 1
    x[...] = values / 2 if ref.dtype.kind in "fc" else values
    return np.broadcast_to(x, shape) if repeated else x


def example(b: Builder, x: Any) -> Any:
    """What NumPy is given in the place of an argument."""
    if type(x) in (tuple, list):
        return type(x)(example(b, item) for item in x)
    if isinstance(x, Number) and x.value.dtype.kind in "biu":
        # An axis or a flag is settled by now, and the value of any other has no bearing.
        known = b.as_constant(x.value) if x.value.dtype.kind == "b" else None
        if isinstance(known, Const):
            return number(known, weak=True)
        return x.value.form.example if x.value.is_index and x.value.form.example is not None else 1
    if isinstance(x, Number | Items):
        return 0.5 if isinstance(x, Number) else [0.5, 0.5]
    return _miniature(x.ref) if isinstance(x, Array) else x


def _order_of(x: np.ndarray[Any, Any]) -> Order:
    long = sorted((axis for axis, n in enumerate(x.shape) if n != 1), key=lambda axis: -abs(x.strides[axis]))
    return c_order(x.ndim) if long == sorted(long) else (*(k for k in range(x.ndim) if k not in long), *long)


def _are_c_ordered(refs: Sequence[Value]) -> bool:
    return all((axes := long_axes(ref)) == sorted(axes) for ref in refs)


def like(ref: Value) -> Order:
    """That of `np.empty_like` and of a copy in order "K"."""
    return _order_of(np.empty_like(_miniature(ref))) if broadcast_axes(ref) else ref.ref.order


def is_fortran(ref: Value) -> bool:
    """Whether order "A" means "F"."""
    axes = long_axes(ref)
    return ref.ref.layout.dense and len(axes) > 1 and axes == sorted(axes, reverse=True)


def elementwise(operands: Sequence[object], rank: int) -> Order:
    """That of a ufunc's result."""
    refs = [x.ref for x in operands if isinstance(x, Array)]
    if _are_c_ordered(refs):
        return c_order(rank)
    miniatures = [_miniature(ref)[(None,) * (rank - ref.rank)] for ref in refs]
    flags: Any = [*[["readonly"]] * len(refs), ["writeonly", "allocate"]]
    return _order_of(np.nditer([*miniatures, None], op_flags=flags).operands[-1])


def joined(parts: Sequence[Array], axis: int) -> Order:
    """That of `np.concatenate`."""
    refs = list(dict.fromkeys(part.ref for part in parts))
    if _are_c_ordered(refs) and not any(map(broadcast_axes, refs)):
        return c_order(refs[0].rank)
    miniatures = list(map(_miniature, refs))
    # An extent that is 1 in one part is 1 in all, but along the axis.
    common = [slice(None if k == axis else min(ns)) for k, ns in enumerate(zip(*(x.shape for x in miniatures)))]
    return _order_of(np.concatenate([x[tuple(common)] for x in miniatures] * 2, axis))


def stored(b: Builder, x: Array, order: Order) -> Array:
    """A result that nothing else refers to, in this order. The copy, if one is needed, fuses with what made it."""
    is_in_order = not _has_order(x) or long_axes(x.ref) == long_axes(x.ref, order)
    return x if is_in_order else Array(b.new(b.read(x.ref), order), x.writable)


def _has_order(x: object) -> bool:
    return any(map(_has_order, x)) if isinstance(x, tuple) else isinstance(x, Array) and len(long_axes(x.ref)) > 1


def _stored_as(b: Builder, ours: Any, theirs: Any) -> Any:
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return tuple.__new__(type(ours), [_stored_as(b, x, y) for x, y in zip(ours, theirs, strict=True)])
    return stored(b, ours, _order_of(theirs)) if _has_order(ours) and np.ndim(theirs) == ours.ref.rank else ours


def as_original(b: Builder, result: T, original: Callable[..., Any], /, *args: Arg, **keywords: Arg) -> T:
    """A new array or a tuple of them, laid out as `original(*args, **keywords)` would be."""
    if not _has_order(result):
        return result
    examples, named = example(b, args), {name: example(b, x) for name, x in keywords.items()}
    try:
        with np.errstate(all="ignore"):
            theirs = original(*examples, **named)
    except (ValueError, TypeError, IndexError):  # these arguments have no miniature, as when two extents must differ
        return result
    return cast(T, _stored_as(b, result, theirs))


def follow_originals(*targets: Any) -> None:
    """Have the emitters of these functions, which give new arrays or `out`, lay them out as the originals do."""
    for target in targets:
        declare(target, emitter=functools.partial(_following, target, emitter_of(target)))


def _following(target: Any, emitter: Callable[..., Arg], b: Builder, /, *args: Arg, **keywords: Arg) -> Arg:
    result = emitter(b, *args, **keywords)
    given = [y for x in (*args, *keywords.values()) for y in (x if isinstance(x, tuple) else (x,))]
    return result if any(result is x for x in given) else as_original(b, result, target, *args, **keywords)
