import numpy as np
from lib.harness import Case, complexes, floats


def both(a, x, out):
    return np.matvec(a, x), np.vecmat(x, a), np.matvec(a[0], x, out=out)


_OTHERS = [(complexes(2, 5, 5), complexes(5), complexes(5, seed=1)), (floats(2, 5, 5), floats(6), floats(5))]
CASES = (
    [Case([np.matvec, np.vecmat], both, floats(2, 5, 5), floats(5), np.zeros(5), also=_OTHERS)]
    if hasattr(np, "matvec")
    else []
)
