"""What the source of a distribution needs, for the methods that `distributions.py` has no formula for."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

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


@replaces("scipy", "argsreduce")
def _argsreduce(cond: Any, *args: Any) -> list[Any]:
    """SciPy's leaves a single number as it is. Here each argument has one shape on every path."""
    cond, *spread = np.broadcast_arrays(np.array(cond, np.bool_, ndmin=1), *args)
    return [x[cond] for x in spread]


# Boost's functions, which have no entry point for native code.


@replaces("scipy", "_beta_ppf")
def _beta_ppf(q: Any, a: Any, b: Any) -> Any:
    return special.betaincinv(a, b, q)


@replaces("scipy", "_binom_cdf")
def _binom_cdf(k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(k + 1.0, n - k, p)


@replaces("scipy", "_binom_sf")
def _binom_sf(k: Any, n: Any, p: Any) -> Any:
    return special.betainc(k + 1.0, n - k, p)


@replaces("scipy", "_nbinom_cdf")
def _nbinom_cdf(k: Any, n: Any, p: Any) -> Any:
    return special.betainc(n, k + 1.0, p)


@replaces("scipy", "_nbinom_sf")
def _nbinom_sf(k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(n, k + 1.0, p)
