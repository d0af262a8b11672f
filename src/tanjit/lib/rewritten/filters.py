"""`scipy.signal.lfilter`, as a transposed direct form II."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.signal

from tanjit.lib.registry import rewrites
from tanjit.lib.staging import refuse


@rewrites(scipy.signal.lfilter)
def _lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(np.asarray(x), axis, 0)
    if b.ndim != 1 or a.ndim != 1 or not len(b) or not len(a):
        raise ValueError("the coefficients must be non-empty 1d arrays")
    if a[0] == 0:
        refuse("a filter whose `a[0]` is zero can't be compiled", "Leave out the leading zeros of `a`.")
    dtype = np.result_type(b, a, x) if zi is None else np.result_type(b, a, x, np.asarray(zi))
    if dtype.kind not in "fc":
        refuse("filtering integers with integer coefficients can't be compiled", "Make one of them float.")
    n = max(len(a), len(b))
    forward, back = np.zeros(n, dtype), np.zeros(n, dtype)
    forward[: len(b)], back[: len(a)] = b, a
    forward, back = forward / back[0], back / back[0]
    # The last delay stays zero, so that every tap has the same form.
    delays, y = np.zeros((n, *x.shape[1:]), dtype), np.empty(x.shape, dtype)
    if zi is not None:
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != n - 1:
            raise ValueError("Unexpected shape for zi")
        delays[:-1] = np.moveaxis(np.asarray(zi), axis, 0)
    for t in range(len(x)):
        y[t] = delays[0] + forward[0] * x[t]
        for k in range(1, n):
            # With no feedback a NaN must leave the output again, and 0 * NaN would keep it.
            delays[k - 1] = delays[k] + forward[k] * x[t] - (back[k] * y[t] if len(a) > 1 else np.zeros_like(y[t])[()])
    out = np.moveaxis(y, 0, axis)
    return out if zi is None else (out, np.moveaxis(delays[:-1], 0, axis))
