"""LU and Cholesky factors of small matrices, and the solves with them, as plain loops that one work-item can run.

Each function takes the arguments of the LAPACK routine that it is named for. A result that starts as a copy is a ref,
and it gives `info`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tanjit.backends.gpu.spreading.copies import Emit, for_all
from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, TRUE, ZERO, Statement, Value, const, is_const
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import INT, real_dtype

SMALL = 16


def lowered(s: Statement, facts: Facts) -> Emit | None:
    routine = s["routine"]
    if routine.symbol[0] not in "dz" or not (known := _ROUTINES.get(routine.symbol[1:])):
        return None
    given = routine.bind(s.operands.__getitem__, s.results)
    function, options, is_factor = known
    arrays = [x for x in given if not isinstance(x, str) and x.is_memory and x.dtype.kind in "fc"]
    letters = [x for x in given if isinstance(x, str)]
    if any(x.rank != 2 for x in arrays) or any(x not in choices for x, choices in zip(letters, options, strict=True)):
        return None
    if function is _trsm and not is_const(given[6], 1):
        return None
    room = [-n + SMALL for n in arrays[0].extents[: 2 if is_factor else 1]]
    return functools.partial(_emit, s, function) if facts.prove(room, speculate=True) else None


def _emit(s: Statement, function: Callable[..., Value], new: Rewriter) -> Sequence[Value]:
    b, routine, operands = new.b, s["routine"], new.all(s.operands)
    results: list[Any] = []
    for x, gives, start in zip(s.results, routine.gives, routine.starts):
        shape = [operands[k] for k in gives.extents or ()]
        results.append(ref := b.alloc(shape, x.dtype, x.ref.order) if x.is_memory else None)
        if ref and start is not None:
            _copy(b, ref, operands[start])

    def passed(x: Any) -> Any:
        return b.cast(x, INT) if isinstance(x, Value) and not x.rank and x.dtype.kind == "i" else x

    info = function(b, *map(passed, routine.bind(operands.__getitem__, results)))
    return [ref or b.cast(info, x.dtype) for ref, x in zip(results, s.results)]


def _copy(b: Builder, target: Value, source: Value) -> None:
    for_all(b, b.shape(target)[::-1], lambda *at: b.write(target, b.read(source, *at[::-1]), *at[::-1]))


def _after(b: Builder, k: Value, n: Value, visit: Callable[[Value], object]) -> None:
    start = b.add(k, ONE)

    def step(j: Value) -> None:
        visit(b.add(start, j))

    b.repeat(b.subtract(n, start), step)


def _swap(b: Builder, a: Value, i: Value, k: Value, column: Value) -> None:
    x, y = b.read(a, i, column), b.read(a, k, column)
    b.write(a, y, i, column)
    b.write(a, x, k, column)


def _subtract_products(b: Builder, x: Value, count: Value, factors: Callable[[Value], Sequence[Value]]) -> Value:
    return b.repeat(count, lambda k, total: [b.subtract(total, b.multiply(*factors(k)))], x)[0]


def _first_failure(b: Builder, info: Value, fails: Value, k: Value) -> Value:
    return b.where(b.emit(ew.AND, fails, b.emit(ew.EQUAL, info, ZERO)), b.add(k, ONE), info)


def _getrf(b: Builder, m: Value, n: Value, a: Value, _: Value, pivots: Value, __: None) -> Value:
    def size(z: Value) -> Value:
        parts = [b.emit(part, z) for part in (ew.REAL_PART, ew.IMAG_PART)] if z.dtype.kind == "c" else [z]
        return functools.reduce(b.add, (b.emit(ew.ABSOLUTE, x) for x in parts))

    def eliminate(k: Value, info: Value) -> list[Value]:
        def search(j: Value, best: Value, row: Value) -> list[Value]:
            wins = b.emit(ew.LESS, best, here := size(b.read(a, i := b.add(k, j), k)))
            return [b.where(wins, here, best), b.where(wins, i, row)]

        def update(i: Value) -> None:
            b.write(a, factor := b.emit(ew.DIVIDE, b.read(a, i, k), pivot), i, k)

            def subtract(j: Value) -> None:
                b.write(a, b.subtract(b.read(a, i, j), b.multiply(factor, b.read(a, k, j))), i, j)

            _after(b, k, n, subtract)

        _, row = b.repeat(b.subtract(m, k), search, size(b.read(a, k, k)), k)
        b.write(pivots, b.cast(b.add(row, ONE), pivots.dtype), k)
        b.repeat(n, functools.partial(_swap, b, a, k, row))
        is_zero = b.emit(ew.EQUAL, pivot := b.read(a, k, k), const(0, a.dtype))
        b.when(b.emit(ew.NOT, is_zero), lambda: _after(b, k, m, update))
        return [_first_failure(b, info, is_zero, k)]

    return b.repeat(b.emit(ew.MINIMUM, m, n), eliminate, ZERO)[0]


def _potrf(b: Builder, _: str, n: Value, a: Value, __: Value, ___: None) -> Value:
    def column(k: Value, info: Value) -> list[Value]:
        def rest(i: Value) -> Value:
            return _subtract_products(b, b.read(a, i, k), k, lambda j: (b.read(a, i, j), b.conjugate(b.read(a, k, j))))

        square = b.cast(rest(k), real_dtype(a.dtype))
        b.write(a, root := b.cast(b.emit(ew.SQRT, square), a.dtype), k, k)
        _after(b, k, n, lambda i: b.write(a, b.emit(ew.DIVIDE, rest(i), root), i, k))
        return [_first_failure(b, info, b.emit(ew.LESS_EQUAL, square, const(0, square.dtype)), k)]

    return b.repeat(n, column, ZERO)[0]


def _substitute(b: Builder, form: str, n: Value, a: Value, x: Value, column: Value) -> None:
    """`form` has LAPACK's letters for the triangle, the transposition and the diagonal."""
    triangle, trans, diagonal = tuple(form)

    def place(k: Value) -> Value:
        return k if (triangle == "L") == (trans == "N") else b.subtract(b.subtract(n, ONE), k)

    def entry(i: Value, j: Value) -> Value:
        return b.read(a, i, j) if trans == "N" else b.conjugate(b.read(a, j, i))

    def solve(k: Value) -> None:
        i = place(k)
        rest = _subtract_products(
            b, b.read(x, i, column), k, lambda j: (entry(i, place(j)), b.read(x, place(j), column))
        )
        b.write(x, rest if diagonal == "U" else b.emit(ew.DIVIDE, rest, entry(i, i)), i, column)

    b.repeat(n, solve)


def _exchange(b: Builder, x: Value, pivots: Value, count: Value, is_reversed: Value, column: Value) -> None:
    last = b.subtract(b.shape(x)[0], ONE)

    def step(j: Value) -> None:
        k = b.where(is_reversed, b.subtract(b.subtract(count, ONE), j), j)
        row = b.subtract(b.cast(b.read(pivots, k), INT), ONE)
        _swap(b, x, k, b.emit(ew.MAXIMUM, b.emit(ew.MINIMUM, row, last), ZERO), column)

    b.repeat(count, step)


def _trsm(b: Builder, _: str, *arguments: Any) -> Value:
    triangle, trans, diagonal, n, columns, _, a, _, x, _ = arguments
    for_all(b, [columns], functools.partial(_substitute, b, triangle + trans + diagonal, n, a, x))
    return ZERO


def _getrs(b: Builder, trans: str, n: Value, columns: Value, a: Value, *arguments: Any) -> Value:
    _, pivots, x, *_ = arguments
    steps: list[Callable[[Value], None]] = [
        functools.partial(_exchange, b, x, pivots, n, FALSE if trans == "N" else TRUE),
        *(functools.partial(_substitute, b, form, n, a, x) for form in (f"L{trans}U", f"U{trans}N")),
    ]
    for_all(b, [columns], lambda column: [step(column) for step in steps[:: 1 if trans == "N" else -1]])
    return ZERO


def _laswp(
    b: Builder, columns: Value, x: Value, _: Value, __: Value, count: Value, pivots: Value, increment: Value
) -> Value:
    for_all(b, [columns], functools.partial(_exchange, b, x, pivots, count, b.emit(ew.LESS, increment, ZERO)))
    return ZERO


_ROUTINES: dict[str, tuple[Callable[..., Value], tuple[str, ...], bool]] = {
    "getrf": (_getrf, (), True),
    "getrs": (_getrs, ("NC",), True),
    "potrf": (_potrf, ("L",), True),
    "trsm": (_trsm, ("L", "LU", "NC", "NU"), True),
    "laswp": (_laswp, (), False),
}
"""Each with the letters that it takes for its options, and whether both extents of its first array must be small."""
