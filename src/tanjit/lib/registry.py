"""The functions of NumPy and `math` that compile, keyed by the objects themselves."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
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
_SCIPY = "tanjit.lib.scipy"


def load(name: str) -> None:
    """Import one of our modules, or all those of a package, which registers what they have."""
    for found in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", ())):
        load(f"{name}.{found.name}")


@functools.cache
def _waiting() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(importlib.import_module(_SCIPY).__path__)]


def load_imported() -> None:
    """Register the functions of those modules of SciPy that the program has imported. It can't be calling others."""
    for name in [name for name in _waiting() if sys.modules.get(f"scipy.{name}")]:
        load(f"{_SCIPY}.{name}")
        _waiting().remove(name)


def load_required() -> None:
    for name in ("constant_functions", "staging", "python", "numpy"):
        load(f"tanjit.lib.{name}")


def is_registered(target: Any) -> bool:
    load_imported()
    return isinstance(target, Hashable) and (target in EMITTERS or target in REWRITTEN)


def stand_in(x: Any) -> Any:
    load_imported()
    return STAND_INS[type(x)](x) if type(x) in STAND_INS else None


def load_installed() -> None:
    """Register every function, and so import the modules of SciPy if it is installed."""
    load_required()
    for name in list(_waiting()) if importlib.util.find_spec("scipy") else ():
        if importlib.util.find_spec(f"scipy.{name}"):
            importlib.import_module(f"scipy.{name}")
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
