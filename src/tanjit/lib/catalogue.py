"""The registry by the names that users know: each function of NumPy, SciPy and `math` once, in a fixed order."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.lib import registry
from tanjit.naming import module_name, qualified_name, short_name

_MODULES = (
    "numpy", "numpy.linalg", "numpy.fft", "numpy.random", "numpy.polynomial.polynomial", "numpy.lib.stride_tricks",
    "math", "cmath", "scipy.special", "scipy.linalg", "scipy.fft", "scipy.stats",
)  # fmt: skip
_CLASSES = (np.ndarray, np.ufunc, np.random.Generator, np.random.RandomState)


@dataclass(frozen=True)
class Listing:
    target: Any
    """The key of the registry, or ".name" for an attribute of arrays."""
    owner: str
    names: tuple[str, ...]
    """Its own name, and then its aliases."""
    compiled: bool
    """False if the compiled code calls the library itself."""

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.names[0]}"


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    for name in _MODULES:
        try:
            yield name, vars(importlib.import_module(name))
        except ImportError:  # SciPy is optional
            continue
    for kind in _CLASSES:
        owner = "numpy.random" if module_name(kind).startswith("numpy.random") else "numpy"
        yield f"{owner}.{kind.__name__}", dict(vars(kind))


def _elsewhere(target: Any) -> tuple[str, str] | None:
    """The owner and the name of a library's function that none of the namespaces holds."""
    holder = getattr(target, "__self__", None)
    if "scipy.stats" in sys.modules and module_name(type(holder)).startswith("scipy.stats"):
        return f"scipy.stats.{getattr(holder, 'name', type(holder).__name__.removesuffix('_gen'))}", target.__name__
    module = module_name(target)
    if module.partition(".")[0] in ("numpy", "scipy"):
        *classes, name = qualified_name(target).split(".")
        return ".".join([module.partition("._")[0], *classes]), name
    return None


def entries() -> list[Listing]:
    registry.load_installed()
    namespaces = list(_namespaces())
    rules = registry.RULES.items()
    calls_python = {target for target, rule in rules if rule.calls_python}
    pending = {x for x, rule in rules if rule.emitter or rule.rewrite or rule.subscript or rule.at_compile_time}
    found = [Listing(x, "numpy.ndarray", (x[1:],), compiled=True) for x in pending if isinstance(x, str)]
    pending |= calls_python
    for owner, members in namespaces:
        names: dict[Any, list[str]] = {}
        for name, member in sorted(members.items()):
            if not name.startswith("_") and isinstance(member, Hashable) and member in pending:
                names.setdefault(member, []).append(name)
        for target, aliases in names.items():
            own = sorted(aliases, key=short_name(target, "").__ne__)
            found.append(Listing(target, owner, tuple(own), target not in calls_python))
        pending -= names.keys()
    for target in pending:
        if place := _elsewhere(target):
            found.append(Listing(target, place[0], (place[1],), target not in calls_python))
    return sorted(found, key=lambda entry: (entry.owner, entry.names[0].lower(), entry.names))
