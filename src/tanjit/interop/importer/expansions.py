"""Recognise the arithmetic that JAX writes in the place of a special function, and put the function back.

    %a = abs %x
    ... some hundreds of ops ...        =>      %y = tanjit.gammaln %x
    %y = select %is_one, 0, %b

Such arithmetic is made for its value alone. It splits floats by their bits, and gives a constant at `x = 1`, so its
derivative is not the function's. The patterns come from the JAX that is installed, and must match op for op.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace

import jax
import jax.scipy.special
import numpy as np

from tanjit.errors import CompileError
from tanjit.interop.importer.elementwise import EXPANDED
from tanjit.interop.importer.module import Block, Op, Tensor
from tanjit.interop.importer.reader import read
from tanjit.interop.importer.scope import RULES

_BROADCAST = "stablehlo.broadcast_in_dim"
_LONGEST_ROUND_NUMBER = 7
"""In characters. A number that is no longer is not taken for a coefficient."""
_FEWEST_COEFFICIENTS = 8
"""A module with fewer has no such arithmetic, and is spared the time that it takes to make the patterns."""


def with_special_functions(main: Block, is_exported: bool) -> Block:
    constants = [op["value"] for op in main.walk() if op.name == "stablehlo.constant" and op.result.dtype.kind == "f"]
    texts = {str(x[()]) for x in constants if not x.ndim}
    if sum(len(text) > _LONGEST_ROUND_NUMBER for text in texts) < _FEWEST_COEFFICIENTS:
        return main
    dtypes = {x.dtype for op in main.walk() for x in (*op.operands, *op.results)}
    settings = [("float32", False)] + [("float32", True), ("float64", True)] * any(x.itemsize == 8 for x in dtypes)
    patterns = [x for dtype, x64 in settings if np.dtype(dtype) in dtypes for x in _patterns(dtype, x64, is_exported)]
    return _replaced(main, patterns)


@functools.cache
def _patterns(dtype: str, x64: bool, is_exported: bool) -> list[tuple[str, Block]]:
    patterns = []
    for name in EXPANDED:
        if theirs := getattr(jax.scipy.special, name, None):
            function, x = jax.jit(theirs), jax.ShapeDtypeStruct((), dtype)
            with jax.enable_x64(x64):
                if is_exported:
                    text = jax.export.export(function, platforms=["cpu"])(x).mlir_module()
                else:
                    text = function.trace(x).lower(lowering_platforms=("cpu",)).as_text()
            with contextlib.suppress(CompileError):  # then no module that has it can be read
                patterns.append((name, read(text).main))
    return patterns


def _replaced(block: Block, patterns: list[tuple[str, Block]]) -> Block:
    """From the last op to the first, so that one function's arithmetic is not taken for that of another inside it."""
    live, kept = set(block.yields), []
    for op in reversed(block.ops):
        if live.isdisjoint(op.results):
            continue
        for name, pattern in patterns if len(op.results) == 1 else ():
            found: dict[Tensor, Tensor] = {}
            if _matches(pattern.yields[0], op.result, found, set()):
                (x,) = found.values()
                if x.shape == op.result.shape:
                    op.name, op.operands, op.attributes = f"tanjit.{name}", (x,), {}
                    break
        op.regions = tuple(_replaced(region, patterns) for region in op.regions)
        live.update(op.operands, op.captures)
        kept.append(op)
    return replace(block, ops=tuple(reversed(kept)))


def _origin(x: Tensor) -> Tensor:
    """A pattern is for scalars, so it lacks the ops that spread a scalar over a shape."""
    op = x.maker
    spreads = op and op.name == _BROADCAST and not op.operands[0].rank
    is_identity = op and op.name == "stablehlo.convert" and op.operands[0].dtype == x.dtype
    return _origin(op.operands[0]) if op and (spreads or is_identity) else x


def _matches(pattern: Tensor, x: Tensor, found: dict[Tensor, Tensor], seen: set[tuple[Tensor, Tensor]]) -> bool:
    """`found` gains what the pattern's parameter stands for. One mismatch fails all, so no pair is tried twice."""
    spread, pattern, x = x, _origin(pattern), _origin(x)
    if (pattern, x) in seen:
        return True
    seen.add((pattern, x))
    if pattern.dtype != x.dtype:
        return False
    if pattern.maker is None:
        return _origin(found.setdefault(pattern, spread)) is x
    wanted, given = _elementwise(pattern.maker), x.maker and _elementwise(x.maker)
    if not wanted or not given or wanted[0] != given[0]:
        return False
    return all(_matches(*pair, found, seen) for pair in zip(wanted[1], given[1], strict=True))


def _elementwise(op: Op) -> tuple[object, tuple[Tensor, ...]] | None:
    """What the op does to each element, whatever the shape, and its operands. Looking in a table counts as such."""
    if op.name == "stablehlo.constant":
        return None if op["value"].ndim else (op["value"].tobytes(), ())
    if RULES[op.name].elementwise or op.name == "stablehlo.bitcast_convert":
        return (op.name, op.attributes), op.operands
    if op.name == "stablehlo.gather" and op.operands[0].rank == 1 and op["collapsed_slice_dims"] == [0]:
        table, column = op.operands[0].made_by("stablehlo.constant"), op.operands[1].made_by(_BROADCAST)
        if table and column and column.result.shape == (*op.result.shape, 1) == (*column.operands[0].shape, 1):
            in_order = column["broadcast_dimensions"] == tuple(range(op["index_vector_dim"]))
            return ((table.result.shape, table["value"].tobytes()), column.operands) if in_order else None
    return None
