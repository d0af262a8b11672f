"""Functions that work out a table from a few settings: nodes of a quadrature, a filter's coefficients, a window.

Each is pure, so the library itself runs it while its caller is compiled. Its arguments must be known then.
"""

from __future__ import annotations

import numpy as np
from numpy import polynomial

from tanjit.lib.registry import declare

declare(
    polynomial.chebyshev.chebgauss,
    polynomial.hermite.hermgauss,
    polynomial.hermite_e.hermegauss,
    polynomial.laguerre.laggauss,
    polynomial.legendre.leggauss,
    at_compile_time=True,
)
declare(np.isdtype, np.mintypecode, folds=True)
