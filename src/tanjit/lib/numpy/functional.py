"""NumPy's functions that call the user's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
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
            refuse("`np.vectorize` with a signature can't be compiled", "Use `tj.vmap`, or a loop.")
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
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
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


def _store(outs: Any, k: int, results: Any) -> None:
    for out, y in zip(outs, (results,) if len(outs) == 1 else results, strict=True):
        out[k] = y


@rewrites(np.fromiter)
def _fromiter(iter: Iterable[Any], dtype: DTypeLike) -> Any:
    return np.array(list(iter), dtype)


@rewrites(np.apply_along_axis)
def _apply_along_axis(func1d: Function, axis: int, arr: ArrayLike, *args: Any, **keywords: Any) -> Any:
    moved = np.moveaxis(np.asarray(arr), axis, -1)
    if 0 in moved.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = np.array([func1d(row, *args, **keywords) for row in moved.reshape(-1, moved.shape[-1])])
    results = results.reshape(moved.shape[:-1] + results.shape[1:])
    added = results.ndim - moved.ndim + 1
    return np.moveaxis(results, tuple(range(-added, 0)), tuple(range(axis % moved.ndim, axis % moved.ndim + added)))
