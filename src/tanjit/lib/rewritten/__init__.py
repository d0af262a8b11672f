"""Library functions written as plain Python, which is compiled in their place. Importing the package registers them."""

from tanjit.lib.rewritten import (
    differences,
    exact_sums,
    functionals,
    histograms,
    linalg,
    nan_reductions,
    polynomials,
    quantiles,
    sets,
    statistics,
    vector_products,
    windows,
)

__all__ = [
    "differences",
    "exact_sums",
    "functionals",
    "histograms",
    "linalg",
    "nan_reductions",
    "polynomials",
    "quantiles",
    "sets",
    "statistics",
    "vector_products",
    "windows",
]
