"""NumPy, `math` and Python's arithmetic, one topic a file. Importing the package fills the registry."""

from tanjit.lib import (
    creation,
    indexing,
    math_module,
    operators,
    products,
    reductions,
    shaping,
    sorting,
    ufuncs,
)

__all__ = [
    "creation",
    "indexing",
    "math_module",
    "operators",
    "products",
    "reductions",
    "shaping",
    "sorting",
    "ufuncs",
]
