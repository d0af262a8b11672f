import numpy as np
from lib.harness import Case, bools, complexes, floats, ints


def along_axes(name, *args, **options):
    """A reduction and its method, over all axes, over one, and over two that it keeps."""
    function, method = getattr(np, name), getattr(np.ndarray, name)
    return Case(
        [function, method], lambda a: (function(a), method(a, 1), function(a, (0, -1), keepdims=True)), *args, **options
    )


CUBE = floats(3, 5, 6)
CASES = [
    Case([np.sum, np.cumsum], lambda a: (np.sum(a.T, 0), a.T.max(1, keepdims=True), a.T.argmax(0), np.cumsum(a.T, 0)),
         floats(3, 5, 6), layout=True, without="strided"),
    *[along_axes(name, CUBE, also=[(ints(3, 5, 6, dtype=np.int8),)]) for name in ("sum", "prod", "mean", "max", "min")],
    *[along_axes(name, CUBE, also=[(complexes(3, 5, 6),)]) for name in ("var", "std")],
    *[along_axes(name, bools(3, 5, 6)) for name in ("any", "all")],
    Case([np.amax, np.amin], lambda a: (np.amax(a, 0, initial=0.5, where=a < 1), np.amin(a, initial=0)), CUBE),
    Case([np.nanmax, np.nanmin], lambda a: (np.nanmax(a, 0), np.nanmin(a)), CUBE),
    Case([np.sum, np.mean, np.var], lambda a: (np.sum(a, where=a > 0, initial=2), np.mean(a, 2, where=a > -1.5),
                                               np.var(a, ddof=1), np.sum(a, dtype=np.float32)), CUBE),
    Case(np.sum, lambda a, out: np.sum(a, 1, out=out), CUBE, floats(3, 6), also=[(CUBE, floats(3, 7))]),
    Case(np.sum, lambda a: np.sum(a, 3), CUBE, raises=np.exceptions.AxisError),
    Case([np.argmax, np.argmin, np.ndarray.argmax, np.ndarray.argmin],
         lambda a: (np.argmax(a), np.argmin(a, 1), a.argmax(0, keepdims=True), a.argmin()), CUBE,
         also=[(ints(3, 5, 6),)]),
    Case([np.cumsum, np.cumprod, np.ndarray.cumsum, np.ndarray.cumprod],
         lambda a: (np.cumsum(a), np.cumprod(a, 1), a.cumsum(-1), a.cumprod(0)), CUBE, also=[(bools(3, 5, 6),)]),
]  # fmt: skip
