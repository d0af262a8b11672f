"""NumPy's functions that call the user's."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import declare, rewrites
from tanjit.lib.signatures import ArrayLike, DTypeLike, Function
from tanjit.lib.staging import known, refuse

COMPILED = True


@imitates(np.vectorize, pyfunc="pyfunc", otypes="otypes", excluded="excluded", cache="cache", signature="signature")
class _Vectorize:
    """As in NumPy, a first call on NumPy's scalars finds the dtypes, and the rest are given Python's numbers."""

    def __init__(
        self,
        pyfunc: Function,
        otypes: Any = None,
        doc: Any = None,
        excluded: Any = None,
        cache: bool = False,
        signature: Any = None,
    ) -> None:
        self.pyfunc, self.otypes, self.cache, self.signature = pyfunc, otypes, cache, signature
        self.excluded = set(() if excluded is None else excluded)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if self.signature is not None:
            return self._over_cores(args, keywords)
        given = dict(enumerate(args)) | keywords
        mapped = {key: np.asarray(x) for key, x in given.items() if key not in self.excluded}

        def results(row: Any) -> Any:
            values = given | dict(zip(mapped, row))
            return self.pyfunc(*[values[k] for k, _ in enumerate(args)], **{key: values[key] for key in keywords})

        if not mapped:
            return results(())
        first, dtypes = None, self.otypes
        if dtypes is None:
            if any(a.size == 0 for a in mapped.values()):
                raise ValueError("`vectorize` needs `otypes` where an argument has size 0")
            first = results([a.flat[0] for a in mapped.values()])
            dtypes = [np.asarray(y).dtype for y in (first if isinstance(first, tuple) else (first,))]
        spread = np.broadcast_arrays(*mapped.values())
        columns, outs = [a.ravel() for a in spread], [np.empty(spread[0].size, dtype) for dtype in dtypes]
        done = 1 if first is not None and known(self.cache, "`cache`") else 0
        if done:
            _store(outs, 0, first)
        for k in range(done, spread[0].size):
            _store(outs, k, results([column[k].item() for column in columns]))
        shaped = tuple([out.reshape(spread[0].shape) for out in outs])
        return shaped[0] if len(shaped) == 1 else shaped

    def _over_cores(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """With a signature, each call is given the last axes of each argument."""
        ranks, results = _core_ranks(self.signature)
        if self.excluded or keywords or len(args) != len(ranks) or len(results) != 1:
            refuse("`np.vectorize` with a signature compiles only for one result, and no keywords", "Use a loop.")
        given = [np.asarray(x) for x in args]
        if any([x.ndim < rank for x, rank in zip(given, ranks)]):
            raise ValueError("an argument has fewer axes than `signature` gives it")
        shape = np.broadcast_shapes(*[x.shape[: x.ndim - rank] for x, rank in zip(given, ranks)])
        spread = [np.broadcast_to(x, shape + x.shape[x.ndim - rank :]) for x, rank in zip(given, ranks)]
        rows = np.array([self.pyfunc(*[x[at] for x in spread]) for at in np.ndindex(shape)])
        if rows.ndim != results[0] + 1:
            raise ValueError("the result does not have the core dimensions of the signature")
        return rows.reshape(shape + rows.shape[1:]).astype(rows.dtype if self.otypes is None else self.otypes[0])


def _store(outs: Any, k: int, results: Any) -> None:
    for out, y in zip(outs, (results,) if len(outs) == 1 else results, strict=True):
        out[k] = y


def _core_ranks(signature: str) -> tuple[tuple[int, ...], ...]:
    sides = (re.findall(r"\((.*?)\)", side) for side in signature.replace(" ", "").split("->"))
    return tuple(tuple(len(names.split(",")) if names else 0 for names in side) for side in sides)


declare(_core_ranks, at_compile_time=True)


@imitates(np.broadcast)
class _Broadcast:
    """It has only the shape."""

    def __init__(self, *operands: ArrayLike) -> None:
        self.shape = np.broadcast_shapes(*[np.shape(x) for x in operands])
        self.ndim = self.nd = len(self.shape)
        self.size, self.numiter = math.prod(self.shape), len(operands)

    def __iter__(self) -> Any:
        refuse("iterating over `np.broadcast` can't be compiled", "Use `np.broadcast_arrays` and `zip`.")


@rewrites(np.fromiter)
def _fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1) -> Any:
    items = np.array(
        list(itertools.islice(iter, count) if known(count >= 0, "whether there is a `count`") else iter), dtype
    )
    if len(items) < count:
        raise ValueError("iterator too short")
    return items


@rewrites(np.apply_along_axis)
def _apply_along_axis(func1d: Function, axis: int, arr: ArrayLike, *args: Any, **keywords: Any) -> Any:
    moved = np.moveaxis(np.asarray(arr), axis, -1)
    if 0 in moved.shape[:-1]:
        raise ValueError("`apply_along_axis` has no slice to work on, since another axis is empty")
    results = np.array([func1d(row, *args, **keywords) for row in moved.reshape(-1, moved.shape[-1])])
    results = results.reshape(moved.shape[:-1] + results.shape[1:])
    added = results.ndim - moved.ndim + 1
    return np.moveaxis(results, tuple(range(-added, 0)), tuple(range(axis % moved.ndim, axis % moved.ndim + added)))
