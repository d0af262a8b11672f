"""Write a call of LAPACK as its manual does, with a derivative rule in terms of formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.core import blas_symbols, ops
from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.faults import Caution
from tanjit.core.nodes import ONE, Value, const
from tanjit.core.routines import Ambiguity, Gives, Reversal
from tanjit.core.routines.lapack import Fortran, FortranArgument, integer_dtype
from tanjit.core.types import INT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import index
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, number

INTEGER = integer_dtype()
Cotangents = Sequence[Formula | None]
Rule = Callable[[Sequence[Formula], Sequence[Formula], Cotangents], Cotangents]
"""From the inputs, the results and their cotangents, to the cotangents of the first inputs."""


@dataclass(frozen=True)
class Choice:
    """An `Ambiguity` of what `with_rule` gives, in terms of formulas. Each function sees those values."""

    message: str
    arises: Callable[[Sequence[Formula]], Formula]
    audit: Callable[[Sequence[Formula], Sequence[Formula], Cotangents], None]
    """It takes what a rule does."""
    vary: Callable[[Sequence[Formula]], Sequence[Formula]] | None = None


@dataclass(frozen=True)
class Out:
    """An argument that the routine fills. A scalar has no shape."""

    dtype: DType
    shape: Sequence[Value] | None = None


@dataclass(frozen=True)
class Work:
    dtype: DType
    count: Value


@dataclass(frozen=True)
class Overwritten:
    """An argument that the routine works on in place: it gets a copy, which is a result."""

    x: Formula


def leading(x: Formula) -> Value:
    return x.b.emit(ew.MAXIMUM, x.shape[0], ONE)


def lapack(
    b: Builder,
    symbol: str | None,
    *arguments: str | Value | Formula | Out | Work | Overwritten,
    inputs: Sequence[Formula] = (),
    varying: int = 0,
    rule: Rule | None = None,
    choice: Choice | None = None,
) -> list[Formula]:
    """Call a routine, and give a result for each `Out` and `Overwritten`. A `Value` is an integer.

    `rule` sees `inputs`, which need not be arguments, and differentiates by the first `varying` of them.
    A call with no rule is refused under a derivative by those, and to any other its results are constants.
    """
    operands: list[Value] = []
    places: dict[Formula, int] = {}
    gives: list[Gives] = []
    starts: list[int | None] = []
    kept: list[int] = []
    passed: list[FortranArgument | str] = []

    def operand(x: Value) -> int:
        operands.append(x)
        return len(operands) - 1

    def place(x: Formula) -> int:
        if x not in places:
            places[x] = operand(x.ref if x.held.rank else x.value)
        return places[x]

    for x in arguments:
        if isinstance(x, str):
            passed.append(x)
        elif isinstance(x, Value | Formula):
            passed.append(FortranArgument(place(x) if isinstance(x, Formula) else operand(_integer(b, x, symbol))))
        else:
            passed.append(FortranArgument(len(gives), is_result=True))
            kept += [] if isinstance(x, Work) else [len(gives)]
            starts.append(place(x.x) if isinstance(x, Overwritten) else None)
            like = Out(x.x.dtype, x.x.shape or None) if isinstance(x, Overwritten) else x
            shape = [like.count] if isinstance(like, Work) else like.shape
            gives.append(Gives(like.dtype, None if shape is None else tuple(map(operand, shape))))
    seen = [place(x) for x in inputs]

    def formulas(r: Reversal) -> tuple[Sequence[Formula], Sequence[Formula], Cotangents]:
        cotangents = [Formula(r.b, gradient) if gradient else None for gradient in (r.cotangents[k] for k in kept)]
        return [Formula(r.b, r.operands[k]) for k in seen], [Formula(r.b, r.results[k]) for k in kept], cotangents

    def pullback(r: Reversal) -> dict[int, Value]:
        assert rule
        return {k: gradient.value for k, gradient in zip(seen, rule(*formulas(r))) if gradient}

    routine = Fortran(
        name=symbol or "tie",
        gives=tuple(gives),
        pullback=pullback if rule else None,
        varies_with=tuple(seen[:varying]),
        ambiguity=_ambiguity(choice, [k for k in starts if k is not None], formulas) if choice else None,
        starts=tuple(starts),
        symbol=symbol,
        arguments=tuple(passed) if symbol else (),
    )
    results = b.perform(ops.EXTERN, *operands, routine=routine)
    return [Formula(b, results[k]) for k in kept]


def fortran(symbol: str, *arguments: Any) -> Any:
    """Stands in compiled code for a call of a routine that has no derivative. Its last argument, `info`, is implied.

    The routine works on a copy of each array, and fills a new one for each `(dtype, *shape)`. It gives all these.
    """
    raise NotImplementedError


@emits(fortran)
def _fortran(b: Builder, symbol: str, *arguments: Arg) -> tuple[Arg, ...]:
    def passed(x: Arg) -> str | Value | Out | Overwritten:
        if isinstance(x, tuple):
            return Out(arrays.as_dtype(x[0]), [index(b, n) for n in x[1:]] or None)
        return x if isinstance(x, str) else Overwritten(Formula(b, x.ref)) if isinstance(x, Array) else index(b, x)

    if not b.target.whole_lapack:
        raise CompileError(f"this back end has no counterpart of LAPACK's `{symbol}`", "Use the CPU back end.")
    given = list(map(passed, arguments))
    inputs = [x.x for x in given if isinstance(x, Overwritten)]
    *results, info = lapack(b, symbol, *given, status(), inputs=inputs, varying=len(inputs))
    found = [Array(x.held) if x.held.rank else number(x.held) for x in results]
    return *found, number(info.to(INT).value, weak=True)


def _integer(b: Builder, x: Value, symbol: str | None) -> Value:
    if x.dtype != integer_dtype():
        message = f"this matrix is too large for the 32-bit integers of NumPy's LAPACK: `{symbol}` would need {{}}"
        b.check(b.emit(ew.LESS_EQUAL, x, const(blas_symbols.largest_integer())), ValueError, message, x)
    return b.cast(x, integer_dtype())


def _ambiguity(choice: Choice, places: Sequence[int], formulas: Callable[[Reversal], Any]) -> Ambiguity:
    def arises(b: Builder, operands: Sequence[Value]) -> Value:
        return choice.arises([Formula(b, operands[k]) for k in places]).value

    def vary(b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        assert choice.vary
        varied = dict(zip(places, choice.vary([Formula(b, operands[k]) for k in places]), strict=True))
        return [varied[k].ref if k in varied else x for k, x in enumerate(operands)]

    return Ambiguity(choice.message, arises, lambda r: choice.audit(*formulas(r)), vary if choice.vary else None)


def with_rule(
    values: Sequence[Formula],
    rule: Rule,
    source: Formula,
    *more: Formula,
    varying: int = 1,
    choice: Choice | None = None,
) -> list[Formula]:
    """`values`, with their derivative taken by `rule` as a function of `source`, however they were worked out."""
    copies = map(Overwritten, values)
    return lapack(source.b, None, *copies, inputs=(source, *more), varying=varying, rule=rule, choice=choice)


def warn_if(doubts: Formula, message: str) -> None:
    doubts.b.perform(ops.CHECK, (~doubts.any()).value, fault=Caution(RuntimeWarning, (message,)))


def named(x: Formula, real: str, complex: str | None = None) -> str:
    return f"z{complex or real}" if x.is_complex else f"d{real}"


def status() -> Out:
    return Out(integer_dtype())
