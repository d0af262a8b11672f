"""What an object says that it is called, always as a string.

Python does not promise one. A callable object may have no `__name__`, a function's `__module__` may be None, and the
class of Cython's functions has a descriptor there. Only the names of a class or a plain function can be read directly.
"""

from __future__ import annotations

from types import ModuleType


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
