"""Sparse Jacobians and Hessians. This is Python that is compiled with the user's function.

The pattern comes from the sizes, indices and branches of a call, and is found again when one of those changes. Columns
that share no row get one colour, and one pass of forward mode gives all the columns of a colour. A row that would need
many colours is taken alone: by reverse mode, or in a Hessian as the column that it equals.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tanjit import hooks
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.routines import Gives, Graph, Python
from tanjit.core.types import BOOL, INT
from tanjit.lib.conversions import value_of
from tanjit.lib.registry import declare, kernel
from tanjit.lib.signatures import Argnums, Function, NDArray
from tanjit.lib.staging import can_call_python, refuse
from tanjit.lib.values import Arg, Array, Data, number
from tanjit.specialize.derivatives import sparsity
from tanjit.specialize.derivatives.requests import GRADIENT, PUSH_FORWARD, REMEMBERED, REPEATABLY, STACKED
from tanjit.specialize.derivatives.vjp import pull_back

COMPILED = True
_MODES = {
    "forward": sparsity.FORWARD,
    "reverse": sparsity.REVERSE,
    "either": sparsity.EITHER,
    "symmetric": sparsity.SYMMETRIC,
}
_MOST = 2**62
_CHUNK = 32
"""Of directions, whose results are stored at once."""
Compressed = tuple[NDArray, NDArray, NDArray]
"""The `(data, indices, indptr)` of a CSR or a CSC matrix."""


def jacobian(mode: str, function: Function, argnums: Argnums, /, *args: Any, **keywords: Any) -> Any:
    if isinstance(argnums, tuple) or not -len(args) <= argnums < len(args):
        raise TypeError("a sparse Jacobian is with respect to one argument, which must be given by position")
    x, place = args[argnums], argnums % len(args)
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        raise TypeError("a sparse Jacobian needs an argument that is an array of real floats")

    def f(flat: NDArray, *others: Any) -> Any:
        y = REPEATABLY(
            "a sparse Jacobian", function, *others[:place], flat.reshape(x.shape), *others[place:], **keywords
        )
        if not isinstance(y, (np.ndarray, np.floating, float)) or np.asarray(y).dtype.kind != "f":
            raise TypeError("a sparse Jacobian needs a result that is one array of real floats")
        return np.ravel(y)

    (data, indices, indptr), _ = _compressed(
        _MODES[mode], f, (np.ravel(x), *args[:place], *args[place + 1 :]), _MOST, False
    )
    return _csr_array()((data, indices.copy(), indptr.copy()), shape=(len(indptr) - 1, x.size))


def hessian(f: Function, argnums: Argnums, /, *args: Any, **keywords: Any) -> Any:
    return jacobian("symmetric", GRADIENT(f, argnums), argnums, *args, **keywords)


def by_columns(f: Function, x: NDArray, most: int) -> tuple[Compressed, bool]:
    """For `lib/derivatives.py`."""
    return _compressed(sparsity.FORWARD, f, (x,), most, True)


def _csr_array() -> Any:
    import scipy.sparse

    return scipy.sparse.csr_array


declare(_csr_array, at_compile_time=True)


@functools.cache
def _compiled_plan() -> Any:
    return hooks.jit(sparsity.plan_of)


def _planned(*operands: Any) -> Any:
    return _compiled_plan()(*operands[:3], *(x.item() for x in operands[3:]))


@kernel
def _graph(b: Builder, y: Array) -> Arg:
    return tuple(map(Array, b.perform(ops.EXTERN, y.ref, routine=Graph())))


@kernel
def _plan(b: Builder, *operands: Data) -> Arg:
    index = np.dtype(np.int32)
    sweep = Gives(INT, (None,)), Gives(INT), Gives(index, (None, None))
    gives = Gives(BOOL), Gives(index, (None,)), Gives(index, (None,)), *sweep, *sweep
    routine = Python(name="the pattern of a sparse Jacobian", gives=gives, function=_planned, may_raise=False)
    results = b.perform(ops.EXTERN, *(value_of(b, x) for x in operands), routine=routine)
    return tuple(Array(x) if x.is_memory else number(x, weak=True) for x in results)


def _along(f: Function, given: tuple[Any, ...], direction: NDArray) -> Any:
    return PUSH_FORWARD(f, given, (direction.astype(given[0].dtype),), (0,), {})[1]


def _plan_of(mode: int, f: Function, given: tuple[Any, ...], most: int, by_columns: bool) -> Any:
    """The pattern is that of the tangent by the direction, in which every rule for a derivative has been spelled
    out."""

    def linear(direction: NDArray) -> Any:
        tangent = _along(f, given, direction).astype(np.float64)
        return tangent, _graph(tangent)

    nodes = np.arange(1.0, len(given[0]) + 1)
    graph = PUSH_FORWARD(linear, (nodes,), (nodes,), (0,), {})[0][1]
    return _plan(*graph, len(nodes), most, mode, by_columns)


def _compressed(mode: int, f: Function, given: tuple[Any, ...], most: int, by_columns: bool) -> tuple[Compressed, bool]:
    if not can_call_python():
        refuse("a sparse Jacobian can't be compiled for this back end", "Use backend='cpu'.")
    is_whole, indices, indptr, *sweeps = REMEMBERED(_plan_of, mode, f, given, most, by_columns)
    data = np.empty(len(indices), given[0].dtype)
    if mode != sparsity.REVERSE:
        _collect(data, (sweeps[0], sweeps[1], sweeps[2]), len(given[0]), lambda seed: _along(f, given, seed))
    if mode in (sparsity.REVERSE, sparsity.EITHER):
        _collect(data, (sweeps[3], sweeps[4], sweeps[5]), None, lambda seed: pull_back(f, 0, given, 1.0 * seed, {}))
    return (data, indices, indptr), is_whole


def _collect(data: NDArray, sweep: sparsity.Sweep, size: int | None, product: Function) -> None:
    colours, count, entries = sweep
    for first in range(0, count, _CHUNK):
        _collect_chunk(
            data,
            colours if size is None else colours.reshape(size),
            entries,
            first,
            min(count - first, _CHUNK),
            product,
        )


def _collect_chunk(data: NDArray, colours: NDArray, entries: NDArray, first: int, size: int, product: Function) -> None:
    stack = STACKED(size, lambda k: product(colours == first + k), "directions", True)
    for k in range(entries.shape[1]):
        if first <= entries[1, k] < first + size:
            data[entries[0, k]] = stack[entries[1, k] - first, entries[2, k]]
