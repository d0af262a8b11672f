"""The transforms that are made of `grad` and `jvp`. This is Python that is compiled with the user's function.

A Jacobian runs its function once for each row or column, and a pullback runs it again. So they refuse a function that
prints, calls back or draws random numbers, which would then happen more than once.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from tanjit.specialize.transform_calls import (
    CONFORMING,
    FLOATS,
    GRADIENT,
    LEAVES,
    PUSH_FORWARD,
    REPEATABLY,
    WITH_FLOATS,
    WITH_LEAVES,
    WITH_RULE,
)  # fmt: skip


def jvp(f: Any, argnums: Any, primals: Any, tangents: Any) -> Any:
    return PUSH_FORWARD(f, tuple(primals), tuple(tangents), argnums, {})


def slope_along(f: Any, argnums: Any, tangents: Any, /, *args: Any) -> Any:
    return jvp(f, argnums, args, tangents)[1]


def hvp(f: Any, x: Any, v: Any, /, *args: Any, **keywords: Any) -> Any:
    return PUSH_FORWARD(GRADIENT(f, 0), (x, *args), (v,), (0,), keywords)[1]


def _inner(weights: Any, values: Any) -> Any:
    total = 0.0
    for w, y in zip(weights, values):
        total += np.sum(np.real(np.conj(w) * y))
    return total


def pull_back(what: str, f: Any, argnums: Any, args: Any, cotangent: Any, keywords: Any) -> Any:
    def weighted(*args: Any) -> Any:
        out = REPEATABLY(what, f, *args, **keywords)
        return _inner(CONFORMING("the cotangent", cotangent, out), FLOATS(out))

    return GRADIENT(weighted, argnums)(*args)


def evaluate(what: str, f: Any, args: Any, keywords: Any) -> Any:
    """`f`, on copies."""
    return REPEATABLY(what, f, *copy.deepcopy(args), **copy.deepcopy(keywords))


def vjp(f: Any, argnums: Any, *primals: Any) -> Any:
    """The result, and what `pullback` needs after `f`."""
    out = evaluate("vjp", f, primals, {})
    return out, (argnums, copy.deepcopy(primals), copy.deepcopy(FLOATS(out)))


def pullback(f: Any, argnums: Any, primals: Any, expected: Any, cotangent: Any) -> Any:
    def unchanged(*args: Any) -> Any:
        out = f(*args)
        for y, old in zip(FLOATS(out), expected):
            if np.shape(y) != np.shape(old) or np.any(np.abs(y - old) > _tolerance(old)):
                raise RuntimeError("something that the function reads has changed since `vjp` was called")
        return out

    return pull_back("vjp", unchanged, argnums, primals, cotangent, {})


def _tolerance(x: Any) -> Any:
    return np.sqrt(np.finfo(np.asarray(x).dtype).eps) * np.max(np.abs(x), initial=0.0)


def _unit(leaves: Any, which: int, k: int) -> Any:
    """Zeros like `leaves`, but for a one at place `k` of one of them."""
    units = []
    for j, leaf in enumerate(leaves):
        flat = np.zeros(np.size(leaf), np.asarray(leaf).dtype)
        if j == which:
            flat[k] = 1
        units.append(flat.reshape(np.shape(leaf)))
    return units


def jacobian(mode: str, f: Any, argnums: Any, /, *args: Any, **keywords: Any) -> Any:
    positions = argnums if isinstance(argnums, tuple) else (argnums,)
    chosen, out = tuple([args[k] for k in positions]), evaluate("a Jacobian", f, args, keywords)
    xs, ys = FLOATS(chosen), FLOATS(out)
    if not all([FLOATS(x) != () for x in chosen]):
        raise TypeError("a Jacobian needs arguments that are floats or arrays of floats: write [1.0, 2.0] for [1, 2]")
    if any([np.iscomplexobj(leaf) for leaf in (*xs, *ys)]):
        raise TypeError("a Jacobian needs real arguments and results: use jvp or vjp for complex ones")
    blocks = [[np.empty((np.size(y), np.size(x)), np.result_type(x, y)) for x in xs] for y in ys]
    if mode == "forward" or (mode == "either" and sum([np.size(x) for x in xs]) <= sum([np.size(y) for y in ys])):
        for j, x in enumerate(xs):
            for k in range(np.size(x)):
                tangents = WITH_FLOATS(chosen, _unit(xs, j, k))
                for row, column in zip(blocks, FLOATS(PUSH_FORWARD(f, args, tangents, positions, keywords)[1])):
                    row[j][:, k] = np.ravel(column)
    else:
        for i, y in enumerate(ys):
            for k in range(np.size(y)):
                slopes = pull_back("a Jacobian", f, positions, args, WITH_FLOATS(out, _unit(ys, i, k)), keywords)
                for block, slope in zip(blocks[i], FLOATS(slopes)):
                    block[k] = np.ravel(slope)
    rows = []
    for y, row in zip(ys, blocks):
        shaped = WITH_FLOATS(chosen, [block.reshape(np.shape(y) + np.shape(x))[()] for x, block in zip(xs, row)])
        rows.append(shaped if isinstance(argnums, tuple) else shaped[0])
    return WITH_FLOATS(out, rows)


def hessian(f: Any, argnums: Any, /, *args: Any, **keywords: Any) -> Any:
    return jacobian("forward", GRADIENT(f, argnums), argnums, *args, **keywords)


def vmap(f: Any, in_axes: Any, out_axes: Any, /, *args: Any, **keywords: Any) -> Any:
    axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
    if len(axes) != len(args):
        raise ValueError(f"vmap has {len(axes)} in_axes for {len(args)} arguments")
    stacks = [() if axis is None else [np.moveaxis(x, axis, 0) for x in LEAVES(arg)] for arg, axis in zip(args, axes)]
    lengths = [len(x) for stack in stacks for x in stack]
    if not lengths:
        raise ValueError("vmap needs an argument to map over")
    for length in lengths:
        if length != lengths[0]:
            raise ValueError(f"vmap needs axes of one length, and got {lengths[0]} and {length}")
    if not lengths[0]:
        raise ValueError("vmap needs at least one lane, to learn the shape of the result")
    out, rows = None, []
    for k in range(lengths[0]):
        lane = [
            arg if axis is None else WITH_LEAVES(arg, [x[k] for x in stack])
            for arg, axis, stack in zip(args, axes, stacks)
        ]
        out = (f(*lane, **keywords),)
        rows.append(tuple([np.copy(y) if np.ndim(y) else y for y in LEAVES(out)]))
    last = out[0]  # type: ignore[index]
    stacked = [np.array([row[j] for row in rows]) for j, _ in enumerate(LEAVES(last))]
    return _placed(WITH_LEAVES(last, stacked), out_axes)


def _placed(out: Any, axes: Any) -> Any:
    if not isinstance(axes, tuple):
        return WITH_LEAVES(out, [np.moveaxis(y, 0, axes) for y in LEAVES(out)])
    if not isinstance(out, tuple) or len(out) != len(axes):
        raise ValueError(f"vmap has {len(axes)} out_axes, and needs a tuple of as many results")
    return tuple([_placed(part, axis) for part, axis in zip(out, axes)])


def _all_of(args: Any) -> Any:
    """The positions of the arguments that have floats in them."""
    return tuple([k for k, arg in enumerate(args) if FLOATS(arg) != ()])


def _spread(positions: Any, slopes: Any, args: Any) -> Any:
    given = dict(zip(positions, slopes))
    return tuple([given.get(k) for k, _ in enumerate(args)])


def checkpoint(f: Any, /, *args: Any) -> Any:
    def forward(*args: Any) -> Any:
        return evaluate("checkpoint", f, args, {}), args

    def backward(args: Any, cotangent: Any) -> Any:
        return _spread(_all_of(args), pull_back("checkpoint", f, _all_of(args), args, cotangent, {}), args)

    return WITH_RULE(f, (forward, backward), *args)


def with_jvp_rule(f: Any, rules: Any, /, *args: Any) -> Any:
    """The rule is linear in the tangents, so its own pullback is the function's."""

    def forward(*args: Any) -> Any:
        return f(*args), args

    def backward(args: Any, cotangent: Any) -> Any:
        def push(*tangents: Any) -> Any:
            name, pair = getattr(f, "__name__", "function"), rules[0](args, _spread(positions, tangents, args))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"the rule of `{name}` must return a pair: the result, and its tangent")
            return WITH_FLOATS(cotangent, CONFORMING(f"the tangent from the rule of `{name}`", pair[1], cotangent))

        positions = _all_of(args)
        zeros = [WITH_FLOATS(args[k], CONFORMING("zero", None, args[k])) for k in positions]
        return _spread(positions, pull_back("a custom rule", push, _all_of(zeros), zeros, cotangent, {}), args)

    return WITH_RULE(f, (forward, backward) if rules else (), *args, key=rules)
