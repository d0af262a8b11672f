"""Have Python run a function in the middle of compiled code.

It gets the values that Python would have passed, but that arrays are read-only copies, which it may keep.
What it returns is checked against the structure, dtypes and ranks that were promised, and is copied too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.core.routines import Gives, Python
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Items, Number, dtype_of, is_number, is_weak, type_name
from tanjit.naming import qualified_name

Reader = Callable[[Sequence[Any]], Any]
"""Makes one of Python's values from the operands at run time."""


def call_python(
    b: Builder,
    fn: Callable[..., Any],
    args: Sequence[Any],
    result_like: Any,
    *,
    effectful: bool,
    name: str | None = None,
    extents: Sequence[Value] | None = None,
    kind: Callable[..., Python] = Python,
) -> Any:
    """Emit `fn(*args)`, and give its result.

    `args` are numbers, arrays and constants, and tuples, lists, dicts and slices of those. So is `result_like`, where
    a NumPy array will do too, and None means that the result is dropped. A call that may raise is `effectful`; another
    is left out if it has no use. `extents` are those of the first result, if it is an array and they are known.
    """
    name = name or qualified_name(fn)
    operands: list[Value] = []
    read = _reader(tuple(args), operands)
    places = None if extents is None else tuple(range(len(operands), len(operands) + len(extents)))
    operands += extents or ()
    gives: list[Gives] = []
    pattern = _pattern(result_like, gives, places)

    def in_general(*values: Any) -> tuple[Any, ...]:
        result = fn(*read(values))
        return () if result_like is None else tuple(_matched(result, pattern, name))

    # Where the operands are the arguments and there is one result, there is nothing to take apart or put together.
    as_given = all(isinstance(x, Array) or (isinstance(x, Number) and not x.weak) for x in args)
    count = len(args)
    function = (lambda *values: (fn(*values[:count]),)) if as_given and isinstance(pattern, Gives) else in_general
    if b.handled:
        function = functools.partial(_uncatchable, function, b.handled, name)
    routine = kind(name=name, gives=tuple(gives), function=function, may_raise=effectful)
    results = b.perform(ops.EFFECT if effectful else ops.EXTERN, *operands, routine=routine)
    return _filled(result_like, iter(results))


def _uncatchable(function: Callable[..., Any], handled: tuple[Any, ...], name: str, *values: Any) -> Any:
    """An exception from Python leaves the compiled code at once, so one that a handler is waiting for is refused."""
    try:
        return function(*values)
    except Exception as error:
        if isinstance(error, CompileError) or not isinstance(error, handled):
            raise
        cause = f"`{name}` raised {error!r} in Python, where a `try` in compiled code can't handle it"
        raise CompileError(cause, "Catch it inside a callback, or outside the compiled function.") from error


def _parts(x: Any) -> list[Any] | None:
    if isinstance(x, slice):
        return [x.start, x.stop, x.step]
    return list(x.values()) if type(x) is dict else list(x) if isinstance(x, tuple) or type(x) is list else None


def _maker(x: Any) -> Callable[[list[Any]], Any]:
    """Puts parts together as `x` has its own."""
    kind, keys = type(x), tuple(x) if isinstance(x, dict) else ()
    if isinstance(x, tuple):
        return lambda parts: tuple.__new__(kind, parts)
    return lambda parts: slice(*parts) if kind is slice else dict(zip(keys, parts)) if kind is dict else parts


def _reader(x: Any, operands: list[Value]) -> Reader:
    if isinstance(x, Number | Array):
        k = len(operands)
        operands.append(x.ref if isinstance(x, Array) else x.value)
        return (lambda values: values[k].item()) if isinstance(x, Number) and x.weak else lambda values: values[k]
    if isinstance(x, Items) or hasattr(type(x), "stands_for") or "stands_for" in getattr(x, "__dict__", ()):
        what = "a list whose length varies" if isinstance(x, Items) else f"a `{type_name(x)}`"
        raise CompileError(f"{what} can't be passed to Python from here", "Pass numbers and arrays, or tuples of them.")
    parts = _parts(x)
    if parts is None:
        return lambda values: x
    readers, make = [_reader(part, operands) for part in parts], _maker(x)
    return lambda values: make([read(values) for read in readers])


def _pattern(like: Any, gives: list[Gives], places: tuple[int, ...] | None) -> Any:
    """`like`, with a `Gives` for each leaf."""
    if isinstance(like, Array | np.ndarray):
        rank = like.ref.rank if isinstance(like, Array) else like.ndim
        gives.append(Gives(dtype_of(like), places if places and not gives else (None,) * rank))
        return gives[-1]
    if is_number(like):
        gives.append(Gives(dtype_of(like)))
        return gives[-1]
    if like is None:
        return None
    parts = _parts(like)
    if parts is None or isinstance(like, slice):
        cause = f"Python can't give a `{type_name(like)}` back to compiled code"
        raise CompileError(cause, "Return numbers and arrays, or tuples, lists and dicts of them.")
    return _maker(like)([_pattern(part, gives, places) for part in parts])


def _matched(x: Any, pattern: Any, name: str) -> Iterator[Any]:
    if isinstance(pattern, Gives):
        yield x
    elif isinstance(pattern, dict):
        if not isinstance(x, dict) or x.keys() != pattern.keys():
            raise TypeError(f"`{name}` gave {_described(x)}, where a dict with the keys {list(pattern)} was expected")
        for key, part in pattern.items():
            yield from _matched(x[key], part, name)
    elif pattern is not None or x is not None:
        kind = tuple if isinstance(pattern, tuple) else type(pattern)
        if not isinstance(x, kind) or len(x) != len(pattern):
            raise TypeError(f"`{name}` gave {_described(x)}, where {_described(pattern)} was expected")
        for item, part in zip(x, pattern):
            yield from _matched(item, part, name)


def _described(x: Any) -> str:
    length = f" of length {len(x)}" if isinstance(x, tuple | list | dict) else ""
    return "None" if x is None else f"a `{type(x).__name__}`{length}"


def _filled(like: Any, results: Iterator[Value]) -> Any:
    if isinstance(like, Array | np.ndarray):
        return Array(next(results))
    if is_number(like):
        return Number(next(results), is_weak(like))
    return None if like is None else _maker(like)([_filled(part, results) for part in _parts(like) or ()])
