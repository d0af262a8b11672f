"""The functions of NumPy and `math` that compile, keyed by the objects themselves."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

EMITTERS: dict[Any, Callable[..., Any]] = {}
"""Python that runs at compile time. It takes a builder and then the call's values, and emits Core."""
REWRITTEN: dict[Any, Callable[..., Any]] = {}
"""Python that is compiled in the function's place."""
TABLES: set[Any] = set()
"""Pure functions that Python runs at compile time, on arguments that are known then."""
CALLS_PYTHON: set[Any] = set()
"""The registered functions that Python runs, so that a call of one takes the GIL."""
PROPERTIES: dict[str, Callable[..., Any]] = {}
"""Emitters for the attributes of arrays and numbers."""
STAND_INS: dict[type, Callable[[Any], Any]] = {}
"""From a library's object that never changes to one of ours that is compiled in its place, or to None."""
SUBSCRIPTS: dict[Any, Callable[..., Any]] = {}
"""Emitters for `target[key]`, where the target is an object such as `np.r_`."""
OPTIONAL: dict[str, tuple[str, ...]] = {
    "scipy.special": ("tanjit.lib.scipy_special", "tanjit.lib.rewritten.huber", "tanjit.lib.rewritten.orthogonal"),
    "scipy.stats": (
        "tanjit.lib.scipy_stats",
        "tanjit.lib.rewritten.multivariate_normal",
        "tanjit.lib.rewritten.entropy",
        "tanjit.lib.rewritten.moments",
    ),
    "scipy.linalg": (
        "tanjit.lib.scipy_linalg",
        "tanjit.lib.rewritten.matrix_exponential",
        "tanjit.lib.rewritten.banded",
    ),
    "scipy.integrate": ("tanjit.lib.rewritten.quadrature", "tanjit.lib.rewritten.initial_values"),
    "scipy.interpolate": ("tanjit.lib.rewritten.splines",),
    "scipy.ndimage": ("tanjit.lib.rewritten.smoothing",),
    "scipy.spatial.distance": ("tanjit.lib.rewritten.distances",),
    "scipy.optimize": ("tanjit.lib.rewritten.optimize",),
    "scipy.signal": ("tanjit.lib.rewritten.filters",),
}
"""For each module of an optional package, ours that register its functions. Only these may import the package."""


def load_imported() -> None:
    """Register the functions of the optional modules that the program has imported. It can't be calling others."""
    for theirs, ours in OPTIONAL.items():
        for name in ours if sys.modules.get(theirs) else ():
            if name not in sys.modules:
                importlib.import_module(name)


def is_registered(target: Any) -> bool:
    load_imported()
    return isinstance(target, Hashable) and (target in EMITTERS or target in REWRITTEN)


def stand_in(x: Any) -> Any:
    load_imported()
    return STAND_INS[type(x)](x) if type(x) in STAND_INS else None


def load_installed() -> None:
    """Register the functions of every optional module that is installed."""
    for theirs in OPTIONAL:
        if importlib.util.find_spec(theirs.partition(".")[0]):
            importlib.import_module(theirs)
    load_imported()


def emits(*targets: Any) -> Callable[[F], F]:
    """Register an emitter. A method is registered as, for example, `np.ndarray.sum`."""
    return _registering(EMITTERS, targets)


def rewrites(*targets: Any) -> Callable[[F], F]:
    return _registering(REWRITTEN, targets)


def attribute(name: str) -> Callable[[F], F]:
    return _registering(PROPERTIES, (name,))


def _registering(table: dict[Any, Callable[..., Any]], keys: tuple[Any, ...]) -> Callable[[F], F]:
    def register(function: F) -> F:
        table.update(dict.fromkeys(keys, function))
        return function

    return register
