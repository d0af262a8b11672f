"""Whose an object is, which classes are no more than their attributes, and how those are read and written raw."""

from __future__ import annotations

import enum
import gc
import sys
import threading
from contextvars import ContextVar
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tanjit.naming import in_library, module_name
from tanjit.undefined import UNDEFINED

_OF_ARRAYS = frozenset({"dask", "jax", "jaxlib", "pandas", "pint", "polars", "torch", "xarray"})
_OPEN_BASES = (object, dict, list, SimpleNamespace, threading.local)
"""The classes written in C whose instances hold nothing that we can't see."""
_OPEN_MODULES = frozenset({"collections", "collections.abc", "contextlib"})
"""Those of the libraries whose classes are compiled as the user's are."""
_VALUE_MODULES = frozenset({"datetime", "fractions", "packaging.version", "typing"})
_OPEN_PACKAGES = (
    "numpy.polynomial", "scipy._external.array_api", "scipy._lib",
    "scipy.integrate._quad_vec", "scipy.interpolate", "scipy.optimize",
    "scipy.signal", "scipy.sparse.linalg._interface", "scipy.spatial.transform", "scipy.special", "scipy.stats",
)  # fmt: skip
_VALUE_CLASSES = frozenset({
    "collections.abc._CallableGenericAlias", "dataclasses.Field", "inspect.Parameter", "inspect.Signature",
    "builtins.code", "numpy.__array_namespace_info__", "time.struct_time",
    "numpy.finfo", "numpy.iinfo", "numpy.lib.NumpyVersion", "numpy.lib._version.NumpyVersion", "re.Match", "re.Pattern",
    "types.GenericAlias", "types.UnionType",
})  # fmt: skip

ITEMS = "<items>"
"""Among the attributes of an instance of a subclass of `dict` or `list`, the plain container with its items."""
OWN_DICT = "<own dict>"
"""Among them too, if it is its own `__dict__`."""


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
    members = dict(member for base in kind.__mro__[::-1] for member in vars(base).items())  # a property may hide one
    names = dict.fromkeys(name for base in kind.__mro__ for name in vars(base))
    return [name for name in names if isinstance(members[name], MemberDescriptorType) and name != "__dict__"]


def native_base(kind: type) -> Any:
    """The nearest of `_OPEN_BASES`, whose `__new__` makes the instances."""
    return next(base for base in kind.__mro__ if base in _OPEN_BASES)


def has_dict(kind: type) -> bool:
    return bool(kind.__dictoffset__) or issubclass(kind, threading.local)


def stored(x: Any, name: str) -> Any:
    """An attribute, past any `__getattribute__` and `__getattr__` of the user's."""
    return native_base(type(x)).__getattribute__(x, name)


def is_stored(x: object, name: str) -> bool:
    try:
        stored(x, name)
    except AttributeError:
        return False
    return True


def items_of(x: Any) -> Any:
    """The plain dict or list with the items of an instance of a subclass."""
    return dict(dict.items(x)) if isinstance(x, dict) else list.copy(x)


def attributes_of(x: object) -> dict[str, Any]:
    """Those that it stores, in slots or in a dict."""
    found = {ITEMS: items_of(x)} if isinstance(x, dict | list) else {}
    found |= {name: stored(x, name) for name in slot_names(type(x)) if is_stored(x, name)}
    namespace = stored(x, "__dict__") if has_dict(type(x)) else {}
    return found | ({OWN_DICT: True} if namespace is x else namespace)


def blank(kind: Any) -> Any:
    """An instance with no attributes. None of the class's own code runs."""
    return native_base(kind).__new__(kind)


def store(x: Any, name: str, value: Any) -> None:
    """The inverse of `attributes_of`, past any descriptor and `__setattr__`. `UNDEFINED` removes the attribute."""
    if name == ITEMS:
        base = native_base(type(x))
        base.clear(x)
        (dict.update if base is dict else list.extend)(x, value)
    elif name == OWN_DICT:
        object.__setattr__(x, "__dict__", x)
    elif isinstance(x, ContextVar):
        if value is not UNDEFINED:
            x.set(value)
    elif isinstance(x, type):
        type.__setattr__(x, name, value)
    elif hasattr(type(x), "__slots__") and name in slot_names(type(x)):
        if value is UNDEFINED:
            object.__delattr__(x, name)
        else:
            object.__setattr__(x, name, value)
    elif value is UNDEFINED:
        stored(x, "__dict__").pop(name, None)
    else:
        stored(x, "__dict__")[name] = value


def is_value_class(kind: type) -> bool:
    """Whether its instances never change, and its methods have no effects."""
    home = module_name(kind)
    if home in _VALUE_MODULES:
        return not issubclass(kind, BaseException)
    return f"{home}.{kind.__name__}" in _VALUE_CLASSES or issubclass(kind, np.dtype)


def is_foreign_array(kind: type) -> bool:
    if issubclass(kind, np.ndarray):
        return kind not in (np.ndarray, np.memmap)
    return hasattr(kind, "__array__") and any(module_name(x).partition(".")[0] in _OF_ARRAYS for x in kind.__mro__)


def _is_open(kind: type) -> bool:
    """The distributions of `scipy.stats` have rules, which know each by its identity."""
    if any(base.__name__ in ("rv_generic", "rv_frozen", "multi_rv_generic") for base in kind.__mro__):
        return False
    if kind is np.poly1d or issubclass(kind, dict | list):
        return True
    return module_name(kind) in _OPEN_MODULES or module_name(kind).startswith(_OPEN_PACKAGES)


def is_plain_class(kind: type) -> bool:
    """Whether its instances are nothing but their attributes, and the items of a dict or a list that it extends."""
    if kind in _OPEN_BASES:
        return kind is threading.local
    # Py_TPFLAGS_HEAPTYPE
    native = any(not base.__flags__ & (1 << 9) and base not in _OPEN_BASES for base in kind.__mro__)
    # An extension's class may be on the heap too. Its instances hold more than slots, a dict and weak references.
    native = native or kind.__basicsize__ > native_base(kind).__basicsize__ + 8 * (len(slot_names(kind)) + 2)
    closed = in_library(module_name(kind)) and not is_compiled(kind) and not _is_open(kind)
    return not (native or closed or is_foreign_array(kind) or is_value_class(kind) or issubclass(kind, enum.Enum))
