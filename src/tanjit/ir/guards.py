"""What parsed text gets for `getattr`, `setattr` and `type`.

A closed list of names is worth nothing if attributes lead out of it. These reach data and its numerical methods, and
the attributes of the user's own classes, but no module, file, frame, raw memory or interpreter internals.
"""

from __future__ import annotations

import collections
import string
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tanjit.ir import names
from tanjit.ir.nodes import IRError
from tanjit.lazy_imports import peek
from tanjit.naming import module_name

_DATA = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset, range, slice, type(None), BaseException,
         SimpleNamespace, collections.deque)  # fmt: skip
_OUTSIDE_THE_ARRAY = frozenset({"tofile", "dump", "dumps", "ctypes", "cffi", "data", "setflags", "resize", "setfield",
                                "getfield", "bit_generator", "makemat"})  # fmt: skip


@dataclass(frozen=True, eq=False)
class Guarded:
    """`builtin`, for those arguments that `check` lets through. It prints as the builtin does."""

    builtin: Callable[..., Any]
    check: Callable[..., None]

    def __call__(self, *args: Any) -> Any:
        self.check(*args)
        return self.builtin(*args)


def _home(kind: type) -> str:
    return module_name(kind).partition(".")[0]


def _is_internal(kind: type) -> bool:
    return _home(kind) in sys.stdlib_module_names or module_name(kind).startswith("tanjit.ir")


def _is_numpys(kind: type) -> bool:
    return any(_home(base) == "numpy" for base in kind.__mro__)


def is_users(kind: type) -> bool:
    return kind is SimpleNamespace or not (_is_internal(kind) or _is_numpys(kind) or issubclass(kind, type))


def follows_attributes(template: str) -> bool:
    fields = [(field or "", spec or "") for _, field, spec, _ in string.Formatter().parse(template)]
    return any("." in field or follows_attributes(spec) for field, spec in fields)


def _may_read(owner: Any, name: str) -> bool:
    if name.startswith("__") or name == "mro":
        return name == "__name__"
    if isinstance(owner, ModuleType):
        listed = f"{names.name_of(owner)}.{name}" in names.known()
        return listed or isinstance(peek(vars(owner), name, None), np.ufunc | int | float)
    kind = owner if isinstance(owner, type) else type(owner)
    if issubclass(kind, str) and name in ("format", "format_map"):
        return isinstance(owner, str) and not follows_attributes(owner)
    if _is_numpys(kind):
        return not name.startswith("_") and name not in _OUTSIDE_THE_ARRAY
    return issubclass(kind, _DATA) or not _is_internal(kind)


def _check_read(owner: Any, name: Any, *default: Any) -> None:
    if type(name) is not str or not _may_read(owner, name):
        raise IRError(f"parsed IR may not read {name!r} of a {type(owner).__name__}: pass the value in the namespace")


def _check_write(owner: Any, name: Any, value: Any) -> None:
    kind = type(owner)
    if _is_numpys(kind):
        allowed = isinstance(owner, np.ndarray) and name in ("shape", "real", "imag", "flat")
    else:
        allowed = kind is SimpleNamespace or not (_is_internal(kind) or isinstance(owner, type | ModuleType))
    if type(name) is not str or name.startswith("__") or not allowed:
        raise IRError(f"parsed IR may not set {name!r} of a {kind.__name__}")


def _check_type(*args: Any) -> None:
    if len(args) != 1 or isinstance(args[0], type):
        raise IRError("parsed IR may not make classes")
    kind = type(args[0])
    if not isinstance(args[0], (*_DATA, np.number, np.bool)) and (_is_internal(kind) or _is_numpys(kind)):
        raise IRError(f"parsed IR may not take the class of a {kind.__name__}: use `isinstance`")


GUARDED = {
    "getattr": Guarded(getattr, _check_read),
    "setattr": Guarded(setattr, _check_write),
    "type": Guarded(type, _check_type),
}
