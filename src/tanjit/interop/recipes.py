"""What the bridges compile around the user's function. This is Python that is compiled with it.

After its own first arguments, a recipe is a flat function: it takes a template of the user's arguments and then the
arrays for its holes, and gives a tuple of arrays. So each recipe can be applied to any other.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.interop.outlines import FILLED, OUTLINE, SETTLED
from tanjit.specialize.derivatives import vjp, vmap
from tanjit.specialize.derivatives.requests import FLOATS, LEAVES, PUSH_FORWARD, REPEATABLY

COMPILED = True
RESHAPED = "something that the function reads has changed its result's shape since JAX traced it"
TOO_WIDE = "a result does not fit in 32 bits: turn on jax_enable_x64"


def _applied(f: Any, template: Any, arrays: Any) -> Any:
    args, keywords = FILLED(template, tuple([x if x.ndim else x[()] for x in arrays]))
    return SETTLED(f(*args, **keywords))


def outline(f: Any, with_shapes: bool, template: Any, /, *arrays: Any) -> Any:
    return OUTLINE(lambda: _applied(f, template, arrays), arrays, with_shapes)


def flat(f: Any, written: Any, template: Any, /, *arrays: Any) -> Any:
    """The arrays and numbers in the result, and then what has become of the arrays at the places `written`."""
    own = [x.copy() if k in written else x for k, x in enumerate(arrays)]
    results = [np.asarray(y) for y in LEAVES(_applied(f, template, own))]
    return (*results, *[own[k] for k in written])


def pushed(inner: Any, active: Any, template: Any, /, *arrays: Any) -> Any:
    """From the arguments and a tangent for each that is `active`, the tangents of the results that are floats."""

    def floats(*xs: Any) -> Any:
        return FLOATS(REPEATABLY("a bridge's derivative", inner, template, *xs))

    count = len(arrays) - len(active)
    return PUSH_FORWARD(floats, arrays[:count], arrays[count:], active, {})[1]


def pulled(inner: Any, active: Any, count: int, template: Any, /, *arrays: Any) -> Any:
    """From `count` arguments and a cotangent for each result that is a float, the cotangents of those `active`."""

    def floats(*xs: Any) -> Any:
        return FLOATS(REPEATABLY("a bridge's derivative", inner, template, *xs))

    return vjp.pull_back(floats, active, arrays[:count], arrays[count:], {})


def repeated(inner: Any, count: int, template: Any, /, *arrays: Any) -> Any:
    """After `count` arguments come the floats that they gave before."""
    results = inner(template, *arrays[:count])
    for y, old in zip(FLOATS(results), arrays[count:]):
        if y.shape != old.shape or np.any(np.abs(y - old) > vjp.tolerance(old)):
            raise RuntimeError("something that the function reads has changed between its call and `backward`")
    return results


def mapped(inner: Any, axes: Any, template: Any, /, *arrays: Any) -> Any:
    return vmap.vmap(lambda *xs: inner(template, *xs), axes, 0, *arrays)


def entry(inner: Any, to_run: bool, template: Any, /, *arrays: Any) -> Any:
    """Another library can't know what our results share memory with, so they share it with nothing."""
    if not to_run:
        raise InterruptedError
    return tuple([np.array(y, order="C") for y in inner(template, *arrays)])


def filling(inner: Any, targets: Any, template: Any, /, *arrays: Any) -> None:
    """The results go to buffers whose types JAX has decided."""
    for target, y in zip(targets, inner(template, *arrays)):
        if y.shape != target.shape:
            raise RuntimeError(RESHAPED)
        target[...] = y
        if y.dtype.kind in "iu" and y.dtype != target.dtype and np.any(target != y):
            raise OverflowError(TOO_WIDE)
