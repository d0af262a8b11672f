"""Lazy imports, which Python has from 3.15 on. Until such a global is first used, its dict holds a proxy."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

_PROXY = getattr(types, "LazyImportType", None)
_LIBRARIES = ("cmath", "math", "numpy", "operator", "scipy", "tanjit")


def is_lazy(x: object) -> bool:
    return type(x) is _PROXY


def resolved(namespace: Mapping[str, Any], name: str) -> Any:
    """The global's value. It takes the proxy's place, as after a use in Python, so that a guard finds it there."""
    value = namespace[name]
    if is_lazy(value):
        value = value.resolve()
        if isinstance(namespace, dict):
            namespace[name] = value
    return value


def peek(namespace: Mapping[str, Any], name: str, default: Any) -> Any:
    """For a global that may never be used: an import that could run the user's code, or that fails, stays a proxy."""
    value = namespace.get(name, default)
    if is_lazy(value):
        package = repr(value).split("'")[1].partition(".")[0]  # it tells its target in no other way
        if package in _LIBRARIES or (package in sys.stdlib_module_names and package in sys.modules):
            with contextlib.suppress(ImportError):
                return resolved(namespace, name)
    return value


@dataclass(frozen=True)
class _ExceptOurs:
    """A filter of lazy imports, in front of the program's own."""

    others: Callable[..., bool] | None

    def __call__(self, importer: str, *what: Any) -> bool:
        return str(importer).partition(".")[0] != "tanjit" and (self.others is None or self.others(importer, *what))


class _Finder:
    """It finds nothing. The program may set a filter at any time, and most of our modules are imported late."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if sys.version_info >= (3, 15) and name.startswith("tanjit.") and sys.get_lazy_imports() == "all":
            current = sys.get_lazy_imports_filter()
            sys.set_lazy_imports_filter(current if isinstance(current, _ExceptOurs) else _ExceptOurs(current))


def keep_ours_eager() -> None:
    """Our modules fill tables of rules as they are imported, so `-X lazy_imports=all` must not apply to them."""
    if _PROXY:
        sys.meta_path.insert(0, _Finder)
