"""Whose an object is, and which classes are no more than their attributes."""

from __future__ import annotations

import enum
import gc
import sys
from types import MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tanjit.naming import in_library, module_name

_OF_ARRAYS = frozenset({"dask", "jax", "jaxlib", "pandas", "pint", "polars", "torch", "xarray"})


def is_ours(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "tanjit"


def is_compiled(x: object) -> bool:
    """Whether it comes from a module of ours that is written to be compiled. Such a one sets `COMPILED`."""
    return is_ours(module_name(x)) and hasattr(sys.modules.get(module_name(x)), "COMPILED")


def is_users(x: object) -> bool:
    """Whether an operation on it may run the user's code."""
    return not in_library(module_name(x if isinstance(x, ModuleType | type) else type(x)))


def namespace_of(kind: type) -> dict[str, Any]:
    """The very dict that `vars` gives a view of."""
    namespace: dict[str, Any] = gc.get_referents(vars(kind))[0]
    return namespace


def slot_names(kind: type) -> list[str]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return [name for name, x in members if isinstance(x, MemberDescriptorType) and name != "__dict__"]


def attributes_of(x: object) -> dict[str, Any]:
    """Those that it stores, in slots or in a dict."""
    slots = {name: getattr(x, name) for name in slot_names(type(x)) if hasattr(x, name)}
    return slots | getattr(x, "__dict__", {})


def is_foreign_array(kind: type) -> bool:
    if issubclass(kind, np.ndarray):
        return kind not in (np.ndarray, np.memmap)
    return hasattr(kind, "__array__") and any(module_name(x).partition(".")[0] in _OF_ARRAYS for x in kind.__mro__)


def is_plain_class(kind: type) -> bool:
    """Whether its instances are nothing but their attributes."""
    native = any(not base.__flags__ & (1 << 9) for base in kind.__mro__[:-1])  # Py_TPFLAGS_HEAPTYPE
    # An extension's class may be on the heap too. Its instances hold more than slots, a dict and weak references.
    native = native or kind.__basicsize__ > object.__basicsize__ + 8 * (len(slot_names(kind)) + 2)
    foreign = in_library(module_name(kind)) and not is_compiled(kind)
    return (
        kind is not object
        and not native
        and not (foreign or is_foreign_array(kind))
        and not issubclass(kind, enum.Enum)
    )
