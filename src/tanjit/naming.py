"""What an object says that it is called, always as a string, and whether that makes it a library's.

Python does not promise a string. A callable object may have no `__name__`, a function's `__module__` may be None, and
the class of Cython's functions has a descriptor there. Only a class's or a plain function's names can be read directly.
"""

from __future__ import annotations

import os
import sys
from types import ModuleType

_LIBRARIES = frozenset({"numpy", "scipy", "tanjit"}) | sys.stdlib_module_names - {"__main__"}
_STANDARD = os.path.dirname(os.__file__) + os.sep


def _claimed(x: object, attribute: str) -> str:
    found = getattr(x, attribute, None)
    return found if isinstance(found, str) else ""


def module_name(x: object) -> str:
    """That of a module, or of the module that `x` claims to come from. It is empty if there is none."""
    return _claimed(x, "__name__" if issubclass(type(x), ModuleType) else "__module__")


def short_name(x: object, otherwise: str | None = None) -> str:
    """By default, one that has no name goes by that of its class."""
    return _claimed(x, "__name__") or (type(x).__name__ if otherwise is None else otherwise)


def qualified_name(x: object, otherwise: str | None = None) -> str:
    return _claimed(x, "__qualname__") or short_name(x, otherwise)


def in_library(module: object) -> bool:
    """Whether its contents follow from a version number. A user's `wave.py` only has the name of such a module."""
    package = module.partition(".")[0] if isinstance(module, str) else ""
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in _LIBRARIES and (not file.endswith(".py") or file.startswith(_STANDARD))
