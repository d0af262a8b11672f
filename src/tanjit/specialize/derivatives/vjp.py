"""The transforms that are made of `grad` and `jvp`. This is Python that is compiled with the user's function.

A pullback runs its function again, from a journal of the first run's effects.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.lib.signatures import Argnums, Function
from tanjit.specialize.derivatives.journal import CHANGED
from tanjit.specialize.derivatives.requests import (
    CHECKPOINTED,
    CONFORMING,
    FLOATS,
    GRADIENT,
    ON_COPIES,
    PUSH_FORWARD,
    RECORDED,
    REPLAYED,
    UNSHARED,
    WITH_FLOATS,
    WITH_RULE,
)
from tanjit.specialize.values.pytrees import private_copy

COMPILED = True


def jvp(f: Function, argnums: Argnums, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    return PUSH_FORWARD(f, tuple(primals), tuple(tangents), argnums, {})


def derivative_along(f: Function, argnums: Argnums, tangents: Sequence[Any], /, *args: Any) -> Any:
    return jvp(f, argnums, args, tangents)[1]


def hvp(f: Function, x: Any, v: Any, /, *args: Any, **keywords: Any) -> Any:
    return PUSH_FORWARD(GRADIENT(f, 0), (x, *args), (v,), (0,), keywords)[1]


def _inner(weights: Any, values: Any) -> Any:
    total = 0.0
    for w, y in zip(weights, values):
        total += np.sum(np.real(np.conj(w) * y))
    return total


def pull_back(f: Function, argnums: Argnums, args: Sequence[Any], cotangent: Any, keywords: dict[str, Any]) -> Any:
    def weighted(*args: Any) -> Any:
        out = UNSHARED(f(*args, **keywords))
        return _inner(CONFORMING(out, "the cotangent", cotangent), FLOATS(out))

    return GRADIENT(weighted, argnums)(*args)


def evaluate(f: Function, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Run `f` on copies. Give its result, its journal, and whether it writes to an array that it captures."""
    return RECORDED(ON_COPIES, f, *args, **keywords)


def repeated(f: Function, journal: Any, expected: Sequence[Any]) -> Any:
    """`f` with the effects of an earlier run. It raises unless the floats that it gives begin with `expected`."""

    def again(*args: Any, **keywords: Any) -> Any:
        out = REPLAYED(journal, f, *args, **keywords)
        for y, old in zip(FLOATS(out), expected):
            if np.shape(y) != np.shape(old) or np.any(np.abs(y - old) > tolerance(old)):
                raise RuntimeError(CHANGED)
        return out

    return again


def tolerance(x: Any) -> Any:
    """How far rounding may move an element. Only finite ones count, or one NaN would hide a change in all others."""
    size = np.abs(x)
    return np.sqrt(np.finfo(np.asarray(x).dtype).eps) * np.max(np.where(size < np.inf, size, 0), initial=0.0)


def vjp(f: Function, argnums: Argnums, *primals: Any) -> Any:
    """The result, and what `pullback` needs after `f`."""
    out, journal, _ = evaluate(f, primals, {})
    return out, (argnums, private_copy(primals), journal, private_copy(FLOATS(out)))


def pullback(
    f: Function, argnums: Argnums, primals: Sequence[Any], journal: Any, expected: Sequence[Any], cotangent: Any
) -> Any:
    return pull_back(repeated(f, journal, expected), argnums, primals, cotangent, {})


def _all_of(args: Sequence[Any]) -> Any:
    """The positions of the arguments that have floats in them."""
    return tuple([k for k, arg in enumerate(args) if FLOATS(arg) != ()])


def _spread(positions: Sequence[Any], derivatives: Sequence[Any], args: Sequence[Any]) -> Any:
    given = dict(zip(positions, derivatives))
    return tuple([given.get(k) for k, _ in enumerate(args)])


def checkpoint(f: Function, /, *args: Any, **keywords: Any) -> Any:
    return CHECKPOINTED(f, *args, **keywords)


def with_jvp_rule(f: Function, rules: Any, /, *args: Any) -> Any:
    """The rule is linear in the tangents, so its own pullback is the function's."""

    def forward(*args: Any) -> Any:
        return f(*args), args

    def push(args: Sequence[Any], tangents: Sequence[Any], out: Any) -> Any:
        name, pair = getattr(f, "__name__", "function"), rules[0](args, tangents)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"the rule of `{name}` must return a pair: the result, and its tangent")
        return WITH_FLOATS(out, CONFORMING(out, f"the tangent from the rule of `{name}`", pair[1]))

    def backward(args: Sequence[Any], cotangent: Any) -> Any:
        def linear(*tangents: Any) -> Any:
            return push(args, _spread(positions, tangents, args), cotangent)

        positions = _all_of(args)
        zeros = [WITH_FLOATS(args[k], CONFORMING(args[k], "zero", None)) for k in positions]
        return _spread(positions, pull_back(linear, _all_of(zeros), zeros, cotangent, {}), args)

    return WITH_RULE(f, (forward, backward, push) if rules else (), *args, key=rules)
