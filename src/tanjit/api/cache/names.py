"""Names for the objects of NumPy, SciPy, the standard library and tanjit, by which another process finds them."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any

from tanjit.naming import in_library, module_name, qualified_name

Name = tuple[str, str]
"""A module, and the dotted way from there."""
_UNSIGNED = ("scipy.special", "types")
"""The homes of objects that don't say where they live: SciPy's ufuncs, and the interpreter's own classes."""


def release_of(module: str) -> str:
    package = module.partition(".")[0]
    return sys.modules[package].__version__ if package in ("numpy", "scipy") else ""


def home_of(x: Any) -> str:
    """The module that has the code of `x`, whatever a decorator has made it claim."""
    if type(x) is FunctionType:
        return home if isinstance(home := x.__globals__.get("__name__"), str) else ""
    return module_name(x if issubclass(type(x), ModuleType | type) else type(x))


def name_of(x: Any) -> Name | None:
    if not in_library(home_of(x)):
        return None
    return next((name for name in _guesses(x) if in_library(name[0]) and _is_named(x, name)), None)


def find(module: str, path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), importlib.import_module(module))


def _is_named(x: Any, name: Name) -> bool:
    try:
        return name[0] in sys.modules and find(*name) is x
    except AttributeError:
        return False


def _guesses(x: Any) -> Iterator[Name]:
    if isinstance(x, ModuleType):
        yield module_name(x), ""
        return
    owner = type(x.__self__) if isinstance(x, BuiltinMethodType) else getattr(x, "__objclass__", x)
    home = module_name(x) or home_of(owner)
    if path := qualified_name(x, ""):
        yield home, path
    parts = home.split(".")
    for module in (*(".".join(parts[: k + 1]) for k in range(len(parts))), *_UNSIGNED):
        members = vars(sys.modules[module]) if sys.modules.get(module) else {}
        yield from sorted((module, name) for name, member in list(members.items()) if member is x)
