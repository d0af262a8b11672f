"""Forward mode, Jacobians, `vmap`, and the transforms that give a function another derivative."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tanjit.api.compiled import Compiled, Options
from tanjit.api.transforms import known_option, known_positions, options_of, positions_of
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw
from tanjit.specialize.derivatives import implicit as implicit_roots
from tanjit.specialize.derivatives import jacobians, sparse_jacobians
from tanjit.specialize.derivatives import vjp as derived
from tanjit.specialize.derivatives import vmap as mapping
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Partial, Term

Function = Callable[..., Any]
Argnums = int | Sequence[int]
Recipe = tuple[Any, ...]
"""A function that is compiled with the user's, and its first arguments."""


def _transform(recipe: Callable[..., Recipe]) -> Callable[..., Compiled]:
    """The public function for a recipe, which also works inside compiled code."""

    @functools.wraps(recipe)
    def transform(*args: Any, **keywords: Any) -> Compiled:
        function, *first = recipe(*args, **keywords)
        f = inspect.signature(recipe).bind(*args, **keywords).args[0]
        return Compiled(functools.partial(function, *first), f, options_of(f))

    def inside(m: Machine, *args: Term, **keywords: Term) -> Partial:
        def known(x: Term) -> Any:
            return x if m.call(callable, x) else known_option(m, x, "this option")

        try:
            function, *first = recipe(*map(known, args), **{name: known(x) for name, x in keywords.items()})
        except TypeError as error:
            raise Throw(error) from None
        return Partial(functools.partial, function, tuple(first))

    declare(transform, handler=inside)
    return transform


@_transform
def jacfwd(f: Function, argnums: Argnums = 0, sparse: bool = False) -> Recipe:
    """The Jacobian, column by column. Its shape is that of the result followed by that of the argument.

    With `sparse` it is a `scipy.sparse.csr_array`, for one array argument and one array result, both flattened.
    """
    return (sparse_jacobians if sparse else jacobians).jacobian, "forward", f, positions_of(argnums)


@_transform
def jacrev(f: Function, argnums: Argnums = 0, sparse: bool = False) -> Recipe:
    """The Jacobian, row by row."""
    return (sparse_jacobians if sparse else jacobians).jacobian, "reverse", f, positions_of(argnums)


@_transform
def jacobian(f: Function, argnums: Argnums = 0, sparse: bool = False) -> Recipe:
    """The Jacobian, by columns or by rows, whichever are fewer."""
    return (sparse_jacobians if sparse else jacobians).jacobian, "either", f, positions_of(argnums)


@_transform
def hessian(f: Function, argnums: Argnums = 0, sparse: bool = False) -> Recipe:
    """The second derivatives of a function whose result is one real number."""
    return (sparse_jacobians if sparse else jacobians).hessian, f, positions_of(argnums)


@_transform
def hvp(f: Function) -> Recipe:
    """`(x, v, *args)` gives the Hessian at `x` times `v`, as SciPy's `hessp` wants."""
    return derived.hvp, f


def _axes(axes: Any) -> Any:
    if isinstance(axes, dict):
        return {key: _axes(part) for key, part in axes.items()}
    if isinstance(axes, Sequence) and not isinstance(axes, str):
        return tuple(map(_axes, axes))
    return None if axes is None else operator.index(axes)


@_transform
def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Recipe:
    """`f` for each index along an axis of its arguments, with the results stacked.

    `in_axes` is one axis for all, or one for each argument, where None means that it is not mapped.
    """
    return mapping.vmap, f, _axes(in_axes), _axes(out_axes)


@_transform
def checkpoint(f: Function) -> Recipe:
    """`f`, whose derivative keeps only what it starts from, and runs it again."""
    return derived.checkpoint, f


@_transform
def implicit(residual: Function, solve: Function) -> Recipe:
    """`solve(*parameters)`, differentiated through `residual(x, *parameters) == 0` and not through its own steps."""
    return implicit_roots.implicit, residual, solve


@functools.lru_cache(maxsize=256)
def _entry(function: Function, code: object, options: Options) -> Compiled:
    """One chain of versions for each function's code. The function itself is an argument, and its `argnums` static."""
    return Compiled(function, function, options)


def _run(function: Function, f: Function, *args: Any) -> Any:
    options = replace(options_of(f), static_argnums=(1,), static_argnames=(), in_shardings=None, out_shardings=None)
    return _entry(function, getattr(f, "__code__", None) or id(f), options)(f, *args)


def _wanted(argnums: Argnums | None, count: int) -> tuple[int, ...]:
    positions = tuple(range(count)) if argnums is None else positions_of(argnums)
    return positions if isinstance(positions, tuple) else (positions,)


def jvp(
    f: Function, primals: Sequence[Any], tangents: Sequence[Any], argnums: Argnums | None = None
) -> tuple[Any, Any]:
    """`f(*primals)` and its derivative along `tangents`, of which there is one for each of `argnums` (default: all)."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents")
    result: tuple[Any, Any] = _run(derived.jvp, f, _wanted(argnums, len(primals)), tuple(primals), tuple(tangents))
    return result


def vjp(f: Function, *primals: Any, argnums: Argnums | None = None) -> tuple[Any, Function]:
    """`f(*primals)`, and a function from a cotangent of that to a tuple of cotangents for `argnums` (default: all)."""
    out, saved = _run(derived.vjp, f, _wanted(argnums, len(primals)), *primals)
    return out, functools.partial(_run, derived.pullback, f, *saved)


def pull_back(f: Function, primals: tuple[Any, ...], cotangent: Any, argnums: tuple[int, ...]) -> Any:
    """What the pullback of `vjp` gives. It is one compiled call, so `f` may call into Python."""
    return _run(derived.pull_back, f, argnums, primals, cotangent, {})


def _wanted_inside(m: Machine, argnums: Term, count: int) -> tuple[int, ...]:
    return _wanted(None if argnums is None else known_positions(m, argnums), count)


@handles(jvp)
def _jvp(m: Machine, f: Term, primals: Term, tangents: Term, argnums: Term = None) -> Term:
    return m.call(derived.jvp, f, _wanted_inside(m, argnums, len(m.tuple_of(primals))), primals, tangents)


@handles(vjp)
def _vjp(m: Machine, f: Term, *primals: Term, argnums: Term = None) -> Term:
    out, saved = m.tuple_of(m.call(derived.vjp, f, _wanted_inside(m, argnums, len(primals)), *primals))
    return out, Partial(functools.partial, derived.pullback, (f, *m.tuple_of(saved)))
