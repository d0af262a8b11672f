"""What a rewrite needs to have SciPy's own solver call compiled functions, and to give the result a derivative.

`specialize/boundary/driving.py` and `specialize/derivatives/repeating.py` give most of these their meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Fault, literal
from tanjit.core.nodes import Value, const
from tanjit.core.routines import Identity, Reversal
from tanjit.errors import CompileError
from tanjit.lib.conversions import scalar, value_of
from tanjit.lib.registry import emits
from tanjit.lib.signatures import Function
from tanjit.lib.staging import only_compiled
from tanjit.lib.values import Array, Data, Num, Number, is_weak

COMPILED = True
T = TypeVar("T")


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


class Served(NamedTuple):
    """Among the arguments of `drive`, a compiled function. It gives numbers and arrays, or a tuple of them."""

    function: Function
    like: tuple[Any, ...]
    """A number or an array of the type and the shape of each argument."""
    adapter: tuple[Any, ...] = ()
    """A function of Python's and its constant arguments. From those and the compiled one, it makes the solver's."""


def drive(solver: Function, example: tuple[Any, ...], /, *args: Any, **keywords: Any) -> Any:
    """`solver(*args, **keywords)`, which Python runs. Its warnings and exceptions are those of the user's line.

    `example` is a function and its constant arguments. After those it takes zeros like the result of the first
    function that is served, and gives a result of the solver's that has the right structure, dtypes and ranks.
    A derivative that needs a float of the result is refused, unless that float is `held`.
    """
    only_compiled()


def parameter_names(f: Function) -> tuple[str, ...]:
    """Those that take an argument by its place. A built-in function may have none to show."""
    only_compiled()


def leaves_traces(f: Function, /, *args: Any) -> bool:
    """Whether the program could tell how often that call is made. It is not made, and a float stands for any."""
    only_compiled()


def without_traces(f: Callable[..., T], /, *args: Any) -> T:
    """A call that Python would not have made. It prints nothing, and what it captures stays as it is."""
    only_compiled()


def is_repeating() -> bool:
    """Whether this is part of such a call."""
    only_compiled()


def in_scalars(f: Callable[..., T], /, *args: Any) -> T:
    """`f(*args)`, whose own loops are too short to repay the compiling of threads or SIMD. The user's may have them."""
    return f(*args)


def require(condition: bool, cause: str, remedy: str) -> None:
    """For what Python could do no better, so that no `try` or call into Python takes it over."""
    only_compiled()


@emits(require)
def _require(b: Builder, condition: Num, cause: str, remedy: str) -> None:
    Builder.perform(b, ops.CHECK, scalar(b, condition), fault=Fault(CompileError, (literal(cause), literal(remedy))))


def _check(b: Builder, condition: Value, message: str) -> None:
    Builder.perform(b, ops.CHECK, condition, fault=Fault(RuntimeError, (literal(message),)))


def if_solved(x: T, is_solved: bool, message: str, source: float = 0.0) -> T:
    """A number or an array. Unless it `is_solved`, a derivative that goes through it raises `RuntimeError`.

    It counts as depending on `source` too, in case its own formula has lost that dependence.
    """
    only_compiled()


@emits(if_solved)
def _if_solved(b: Builder, x: Data, is_solved: Num, message: str, source: Num = 0.0) -> Data:
    def pull(r: Reversal) -> dict[int, Value]:
        cotangent = r.cotangents[0]
        assert cotangent
        is_zero = r.b.emit(ew.EQUAL, cotangent, const(0, cotangent.dtype))
        _check(r.b, r.b.emit(ew.OR, r.operands[1], r.b.reduce(is_zero, "minimum", range(is_zero.rank))), message)
        return {0: cotangent}

    def push(b: Builder, operands: Sequence[Value], tangents: Sequence[Value]) -> Sequence[Value]:
        _check(b, operands[1], message)
        return tangents[:1]

    routine = Identity(name="solution", gives=(), count=1, pullback=pull, pushforward=push, varies_with=(0, 2))
    result = b.emit(ops.EXTERN, value_of(b, x), scalar(b, is_solved), scalar(b, source), routine=routine)
    return Array(result) if isinstance(x, Array) else Number(result, is_weak(x))


def differentiated_as(x: T, formula: Any) -> T:
    """The number or array `x`, with the derivatives of `formula`, which has its shape."""
    only_compiled()


@emits(differentiated_as)
def _differentiated_as(b: Builder, x: Data, formula: Data) -> Data:
    value, other = (value_of(b, y) for y in (x, formula))
    other = b.cast(b.read(other) if other.is_memory else other, value.dtype)
    if not isinstance(x, Array):
        return Number(b.emit(ew.SURROGATE, value, other), is_weak(x))
    for own, wanted in zip(b.shape(value), b.shape(other)):
        _check(b, b.emit(ew.EQUAL, own, wanted), "a solver's result has an unexpected shape")
    return Array(b.new(b.emit(ew.SURROGATE, b.read(b.with_extents(value, b.shape(other))), other)))
