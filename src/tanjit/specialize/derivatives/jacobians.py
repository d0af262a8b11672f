"""Jacobians, as a batch of directions or of cotangents. This is Python that is compiled with the user's function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.lib.signatures import Argnums, Function
from tanjit.lib.staging import at_most
from tanjit.specialize.derivatives.requests import (
    ARGUMENT_AT,
    FLOATS,
    GRADIENT,
    KEPT_REAL,
    PUSH_FORWARD,
    STACKED,
    STACKED_AT_ONCE,
    WITH_FLOATS,
)
from tanjit.specialize.derivatives.vjp import evaluate, pull_back, repeated

COMPILED = True
_COMPLEX = "a Jacobian needs real arguments and results: use jvp or vjp for complex ones"


def jacobian(mode: str, function: Function, argnums: Argnums, /, *args: Any, **keywords: Any) -> Any:
    def f(*args: Any, **keywords: Any) -> Any:
        return KEPT_REAL(function(*args, **keywords), _COMPLEX)

    positions = argnums if isinstance(argnums, tuple) else (argnums,)
    chosen = tuple([ARGUMENT_AT(args, k) for k in positions])
    xs = _variables(chosen)
    if not all([FLOATS(x) != () for x in chosen]):
        raise TypeError("a Jacobian needs arguments that are floats or arrays of floats")
    if any([np.iscomplexobj(leaf) for leaf in xs]):
        raise TypeError(_COMPLEX)

    def column(g: Function, k: int) -> Any:
        value, tangent = PUSH_FORWARD(g, args, _with_variables(chosen, _unit(xs, k)), positions, keywords)
        return value, FLOATS(tangent), mode == "forward" or at_most(_starts(xs)[-1], _starts(FLOATS(value))[-1])

    out, columns = (None, None) if mode == "reverse" else STACKED_AT_ONCE(_starts(xs)[-1], lambda k: column(f, k))
    again = f
    if out is None:
        out, journal, changes = evaluate(f, args, keywords)
        again = repeated(f, journal, tuple([np.copy(y) for y in FLOATS(out)]) if changes else ())
    ys = FLOATS(out)

    def shaped_column(k: int) -> Any:
        """With a shape that is known before the loop, so that the directions can run together."""
        return tuple([np.reshape(t, np.shape(y)) for t, y in zip(column(again, k)[1], ys)])

    def floats(*args: Any, **keywords: Any) -> Any:
        return FLOATS(again(*args, **keywords))

    def row(k: int) -> Any:
        return _variables(pull_back(floats, positions, args, _unit(ys, k), keywords))

    if mode == "forward" or (mode == "either" and at_most(_starts(xs)[-1], _starts(ys)[-1])):
        if columns is None:
            columns = STACKED(_starts(xs)[-1], shaped_column, "directions", True)
        blocks = [
            [_block(np.moveaxis(part, 0, -1), y, x) for x, part in zip(xs, _cut(stack, xs))]
            for y, stack in zip(ys, columns)
        ]
    else:
        parts = [_cut(stack, ys) for stack in STACKED(_starts(ys)[-1], row, "directions")]
        blocks = [[_block(cut[i], y, x) for x, cut in zip(xs, parts)] for i, y in enumerate(ys)]
    shaped = [_with_variables(chosen, of_one) for of_one in blocks]
    return WITH_FLOATS(out, [of_one if isinstance(argnums, tuple) else of_one[0] for of_one in shaped])


def hessian(f: Function, argnums: Argnums, /, *args: Any, **keywords: Any) -> Any:
    return jacobian("forward", GRADIENT(f, argnums), argnums, *args, **keywords)


def _variables(args: Sequence[Any]) -> Any:
    """The floats of each argument in turn. Two arguments are two variables, even if they are one object."""
    return tuple([x for arg in args for x in FLOATS(arg)])


def _with_variables(args: Sequence[Any], leaves: Sequence[Any]) -> Any:
    made, start = [], 0
    for arg in args:
        stop = start + len(FLOATS(arg))
        made.append(WITH_FLOATS(arg, leaves[start:stop]))
        start = stop
    return tuple(made)


def _starts(leaves: Sequence[Any]) -> Any:
    """Where each leaf begins when all are laid end to end, and where the last one ends."""
    starts = [0]
    for leaf in leaves:
        starts.append(starts[-1] + np.size(leaf))
    return tuple(starts)


def _cut(stack: Any, leaves: Sequence[Any]) -> Any:
    starts = _starts(leaves)
    return (stack,) if len(leaves) == 1 else tuple([stack[starts[j] : starts[j + 1]] for j, _ in enumerate(leaves)])


def _unit(leaves: Sequence[Any], k: int) -> Any:
    """True at place `k` of all the leaves, and False elsewhere."""
    return [
        np.arange(start, start + np.size(leaf)).reshape(np.shape(leaf)) == k
        for leaf, start in zip(leaves, _starts(leaves))
    ]


def _block(part: Any, y: Any, x: Any) -> Any:
    return np.array(part, np.result_type(x, y), order="C").reshape(np.shape(y) + np.shape(x))[()]
