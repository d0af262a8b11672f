"""What the source of a distribution needs, for the methods that `distributions.py` has no formula for."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.internals import replaces

COMPILED = True


@replaces("scipy", "_parse_args")
def _parse_args(self: Any, /, *args: Any, **keywords: Any) -> Any:
    """SciPy writes this for each distribution, and so it has no source."""
    shapes = tuple((self.shapes or "").replace(",", " ").split())
    defaults = {"loc": 0} if hasattr(self, "pmf") else {"loc": 0, "scale": 1}
    names = (*shapes, *defaults)
    if len(args) > len(names) or not all([name in names[len(args) :] for name in keywords]):
        raise TypeError("the distribution takes other parameters")
    given = defaults | dict(zip(names, args)) | keywords
    if not all([name in given for name in shapes]):
        raise TypeError("the distribution needs more parameters")
    return tuple([given[name] for name in shapes]), given["loc"], given.get("scale", 1)


@replaces("scipy", "_parse_args_stats")
def _parse_args_stats(self: Any, /, *args: Any, moments: str = "mv", **keywords: Any) -> Any:
    count = self.numargs + (1 if hasattr(self, "pmf") else 2)
    return *_parse_args(self, *args[:count], **keywords), args[count] if len(args) > count else moments


@replaces("scipy", "argsreduce")
def _argsreduce(cond: Any, *args: Any) -> list[Any]:
    """SciPy's leaves a single number as it is. Here each argument has one shape on every path."""
    cond, *spread = np.broadcast_arrays(np.array(cond, np.bool_, ndmin=1), *args)
    return [x[cond] for x in spread]


def _logarithm(tail: Any, other: Any) -> Any:
    """Of one tail, from whichever is smaller. SciPy's finds the median to tell that."""
    return np.where(tail < 0.5, np.log(tail), np.log1p(-other))


@replaces("scipy", "rv_continuous._logcdf")
def _logcdf(self: Any, x: Any, *shapes: Any) -> Any:
    return _logarithm(self._cdf(x, *shapes), self._sf(x, *shapes))


@replaces("scipy", "rv_continuous._logsf")
def _logsf(self: Any, x: Any, *shapes: Any) -> Any:
    return _logarithm(self._sf(x, *shapes), self._cdf(x, *shapes))


def _tail(self: Any, k: Any, shapes: Any, is_upper: bool) -> Any:
    """A sum of the masses up to `k`, or of those above it."""
    k, *given = np.broadcast_arrays(np.floor(k), *shapes)
    total = np.zeros(k.shape)
    for i in np.ndindex(k.shape):
        own = [shape[i] for shape in given]
        low, high = self._get_support(*own)
        first, last = (k[i] + 1, high) if is_upper else (low, k[i])
        total[i] = np.sum(self._pmf(np.arange(float(max(first, low)), float(min(last, high)) + 1), *own))
    return total


@replaces("scipy", "rv_discrete._cdf", "hypergeom_gen._cdf")
def _lower_sum(self: Any, k: Any, *shapes: Any) -> Any:
    return _tail(self, k, shapes, False)


@replaces("scipy", "hypergeom_gen._sf")
def _upper_sum(self: Any, k: Any, *shapes: Any) -> Any:
    return _tail(self, k, shapes, True)
