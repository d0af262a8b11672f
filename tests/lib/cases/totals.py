"""The keywords of reductions, and the reductions that skip NaN."""

import numpy as np
from lib.harness import Case, bools, complexes, floats, ints

A, MASK = floats(5, 6), bools(5, 6) | np.eye(5, 6, dtype=bool) | np.eye(5, 6, 1, dtype=bool)
HOLES = np.where(MASK, A, np.nan)
BLANK_ROW = np.where(np.arange(5)[:, None] == 2, np.nan, HOLES)


def holed(a):
    """NaNs that finite differences don't move."""
    return np.where(a > 1.5, np.nan, a)


CASES = [
    Case(np.prod, lambda a, m: (np.prod(a, 1, initial=2.0, where=m), np.prod(a, (0, 1), keepdims=True), a.T.prod(0)),
         A, MASK),
    Case([np.cumsum, np.cumprod], lambda a: (np.cumsum(a, -1), np.cumprod(a, 2), np.cumsum(a.T, 0)), floats(2, 5, 6)),
    Case([np.sum, np.max], lambda x: (np.sum(x, axis=0), np.max(x, axis=-1)), 1.5),
    Case(np.sum, lambda a: (np.sum(a), np.sum(a, dtype=np.float32)), np.ones(5000, np.float16)),
    Case([np.sum, np.cumsum], lambda a, s, c: (np.sum(a, 0, out=s), np.cumsum(a, 0, out=c)), A, ints(6), ints(5, 6),
         without="nan", grad=False),
    Case(np.sum, lambda a, m: np.sum(a, where=m), A, ints(5, 6), raises=TypeError),
    Case(np.mean, lambda x: np.mean(x, axis=0), 1.5, raises=np.exceptions.AxisError),
    Case(np.argmax, lambda a: np.argmax(a, (0, 1)), A, raises=TypeError),
    Case([np.var, np.std], lambda a, z: (np.var(a, 0, mean=a[0]), np.std(a, correction=1), np.var(a, dtype=np.float32),
                                         np.std(z, dtype=complex)), A, complexes(5), rtol=1e-6, grad=(1,)),
    Case(np.ndarray.astype, lambda i, a: (i.astype(float), np.asarray(a, np.float64)), ints(5), A.astype(np.float32)),
    Case([np.nanmax, np.nanmin],
         lambda a, m: (np.nanmax(holed(a), 1), np.nanmin(holed(a), 0, initial=-1.9, where=m), np.nanmax(m)),
         A, MASK, also=[(BLANK_ROW, MASK)]),
    Case([np.nansum, np.nanprod, np.nancumsum, np.nancumprod],
         lambda a: (np.nansum(holed(a)), np.nansum(a, 1, keepdims=True), np.nanprod(holed(a), 0),
                    np.nancumsum(holed(a)),
                    np.nancumprod(holed(a), 1)), A, also=[(BLANK_ROW,), (ints(5, 6),)]),
    Case([np.nanmean, np.nanvar, np.nanstd],
         lambda a: (np.nanmean(holed(a)), np.nanmean(a, 1), np.nanvar(holed(a), 0, keepdims=True), np.nanstd(holed(a)),
                    np.nanstd(a, axis=1, ddof=3)), A, also=[(BLANK_ROW,), (ints(5, 6),), (HOLES.astype(np.float32),)]),
    Case([np.nanargmax, np.nanargmin], lambda a: (np.nanargmax(a), np.nanargmin(a, axis=1, keepdims=True)), HOLES,
         also=[(BLANK_ROW,)], grad=False),
]  # fmt: skip
