"""What a rewritten function may ask of the compiler. Each has a plain meaning, and an emitter that gives it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Caution, IfActive, literal
from tanjit.core.types import BOOL, c_order
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant, index, scalar
from tanjit.lib.numpy import indexing
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.numpy.math.reductions import Reduction
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Num, dtype_of, number

T = TypeVar("T")


def only_compiled() -> NoReturn:
    """The body of a function that has no meaning in plain Python."""
    raise TypeError("this function can be called only from compiled code")


def known(value: T, what: str) -> T:
    """An option that decides a rank or a dtype, as a constant. The program is specialised on it."""
    return value


@emits(known)
def _known(b: Builder, value: Arg, what: str) -> Arg:
    return constant(b, value, what)


def present(value: T | None) -> T:
    """A value that a test has shown not to be None, without that option."""
    assert value is not None
    return value


def is_known_empty(a: Any) -> bool:
    """Whether `len(a)` is 0, where the sizes of the arguments settle that. NumPy has other types for some such."""
    return not len(a)


@emits(is_known_empty)
def _is_known_empty(b: Builder, a: Array) -> bool:
    n = b.shape(a.ref)[0].form
    return not b.proves(n - 1, speculate=True) and b.proves(-n, speculate=True)


def at_most(x: int, y: int) -> bool:
    """`x <= y`. Where sizes decide, the version is only for calls on which they decide alike."""
    return x <= y


@emits(at_most)
def _at_most(b: Builder, x: Arg, y: Arg) -> Arg:
    low, high = index(b, x), index(b, y)
    for answer, goal in ((True, high.form - low.form), (False, low.form - high.form - 1)):
        if b.proves(goal, speculate=True):
            return answer
    return number(b.emit(ew.LESS_EQUAL, low, high), weak=True)


def surely_at_most(x: int, y: int) -> bool:
    """As `at_most`, but a constant. It is False where only the run can tell."""
    return x <= y


@emits(surely_at_most)
def _surely_at_most(b: Builder, x: Arg, y: Arg) -> bool:
    return _at_most(b, x, y) is True


def is_literal(x: Any) -> bool:
    """Whether a number is a constant of the program, and so has no derivative."""
    return False


@emits(is_literal)
def _is_literal(b: Builder, x: Arg) -> bool:
    return isinstance(x, int | float | complex | np.generic)


def run_time_list(first: T) -> list[T]:
    """`[first]`, as a list that may grow. A loop that appends to it then need not be compiled a second time."""
    return [first]


def has_fast_loops() -> bool:
    """Whether a sequential loop over elements is fast on the target."""
    return True


@emits(has_fast_loops)
def _has_fast_loops(b: Builder) -> bool:
    return b.target.fast_loops


def refuse(cause: str, remedy: str) -> NoReturn:
    """For a case that NumPy handles and we don't."""
    raise CompileError(cause, remedy)


@emits(refuse)
def _refuse(b: Builder, cause: str, remedy: str) -> NoReturn:
    refuse(cause, remedy)


def warn_if(condition: Any, message: str, category: type[Warning] = UserWarning) -> None:
    """Compiled code warns at the end of the call. It is no effect, so code that is run again may have it."""
    if condition:
        warnings.warn(message, category, stacklevel=2)


@emits(warn_if)
def _warn_if(b: Builder, condition: Num, message: str, category: type[Warning] = UserWarning) -> None:
    is_fine, fault = b.emit(ew.NOT, scalar(b, condition, BOOL)), Caution(category, (literal(message),))
    Builder.perform(b, ops.CHECK, is_fine, fault=fault)  # no `try` takes it over


def can_call_python() -> bool:
    """Whether the target can, and so has SciPy's native code."""
    return True


@emits(can_call_python)
def _can_call_python(b: Builder) -> bool:
    return b.target.calls_python


def warn_if_differentiated(condition: Any, x: Any, message: str) -> None:
    """A `RuntimeWarning` where the condition holds, if a derivative is taken by something that `x` depends on."""


@emits(warn_if_differentiated)
def _warn_if_differentiated(b: Builder, condition: Data, x: Data, message: str) -> None:
    values = arrays.tensor(b, x, dtype_of(x))
    is_fine, total = b.emit(ew.NOT, arrays.tensor(b, condition, BOOL)), b.reduce(values, "add", range(values.rank))
    Builder.perform(b, ops.CHECK, is_fine, total, fault=IfActive(RuntimeWarning, (literal(message),)))


def from_source(original: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """A call that is compiled from the library's own source, though the function has a rule."""
    return original(*args, **keywords)


def chained(a: Any, b: Any) -> Any:
    """The product of two arrays of one shape, in which zero beats infinity and NaN, as it does in a derivative."""
    return ew.CHAIN.evaluate(a, b)


@emits(chained)
def _chained(b: Builder, x: Data, y: Data) -> Array:
    dtype, extents = np.result_type(dtype_of(x), dtype_of(y)), arrays.shape_of(b, x)
    return Array(b.new(b.emit(ew.CHAIN, *(arrays.tensor(b, z, dtype, extents) for z in (x, y)))))


def laid_out(result: T, original: Callable[..., Any], /, *args: Any, **keywords: Any) -> T:
    """A new array or a tuple of them, in the memory order that `original(*args, **keywords)` would give."""
    return result


emits(laid_out)(layouts.as_original)


def in_c_order(result: Any) -> Any:
    """A new array, in C order."""
    return np.ascontiguousarray(result)


@emits(in_c_order)
def _in_c_order(b: Builder, result: Array) -> Array:
    return layouts.stored(b, result, c_order(result.ref.rank))


def corrected(a: Any, value: Any) -> Any:
    """`value`, a more accurate form of the array `a`, with the derivatives of `a`. They have one shape and dtype."""
    return value


@emits(corrected)
def _corrected(b: Builder, a: Data, value: Data) -> Array:
    dtype, extents = dtype_of(a), arrays.shape_of(b, a)
    return Array(b.new(b.emit(ew.SURROGATE, *(arrays.tensor(b, z, dtype, extents) for z in (value, a)))))


def axes_of(a: Any, axis: Any) -> tuple[int, ...]:
    """The axes that `axis` names, as constants that are not negative. `None` names them all."""
    return tuple(range(np.ndim(a))) if axis is None else normalize_axis_tuple(axis, np.ndim(a))


@emits(axes_of)
def _axes_of(b: Builder, a: Arg, axis: Arg) -> tuple[int, ...]:
    return arrays.as_axes(b, axis, arrays.as_array(b, a).ref.rank)


def along(a: Any, axis: int, key: Any) -> Any:
    """`a[key]`, but along `axis`."""
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim), key)]


@emits(along)
def _along(b: Builder, a: Array, axis: Arg, key: Arg) -> Data:
    return indexing.indexed(b, a, (*[slice(None)] * arrays.as_axis(b, axis, a.ref.rank), key))


def as_rows(a: Any, axis: Any, keepdims: Any) -> tuple[Any, tuple[int, ...]]:
    """A matrix with one row for each result of a reduction along `axis`, and the shape of those results."""
    axes = sorted(axes_of(a, axis))
    kept = [k for k in range(a.ndim) if k not in axes]
    rows = a.transpose(*kept, *axes).reshape([math.prod(a.shape[k] for k in group) for group in (kept, axes)])
    return rows, tuple(1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k in kept)


@emits(as_rows)
def _as_rows(b: Builder, a: Array, axis: Arg, keepdims: Arg) -> tuple[Array, tuple[Num, ...]]:
    r = Reduction.of(b, a, axis, keepdims)
    sizes = arrays.size_of(b, [b.shape(a.ref)[k] for k in r.kept]), r.count
    rows = shaping.reshape(b, shaping.permuted(b, a, [*r.kept, *r.axes]), [number(n, weak=True) for n in sizes])
    return rows, tuple(number(n, weak=True) for n in r.result_shape)
