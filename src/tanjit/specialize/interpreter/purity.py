"""Which functions are known to be pure, and which values never change. The rules go by kind, and not by name."""

from __future__ import annotations

import collections
import datetime
import enum
import inspect
import operator
import os
import struct
import typing
from types import EllipsisType, NoneType, NotImplementedType

import numpy as np

from tanjit.core.boundary.classes import is_users, is_value_class
from tanjit.ir import intrinsics
from tanjit.lib.registry import declare, rule_of
from tanjit.naming import in_library, module_name, short_name

declare(
    abs, all, any, ascii, bin, chr, divmod, format, hash, hex, len, max, min, oct, ord, pow, repr, round, sum,
    str.maketrans, intrinsics.formatted, intrinsics.is_in, collections.namedtuple, struct.calcsize, typing.get_args,
    typing.get_origin, np.can_cast, np.isdtype, np.issubdtype, np.min_scalar_type, np.promote_types, np.result_type,
    os.fspath, folds=True,
)  # fmt: skip

_PURE_MODULES = frozenset({
    "_operator", "cmath", "keyword", "math", "packaging.version", "re", "scipy.constants._codata", "string", "textwrap",
    "unicodedata",
})  # fmt: skip
"""No function of these has an effect, or reads anything that changes."""
_ATOMS = (bool, int, float, complex, str, bytes, NoneType, EllipsisType, NotImplementedType)
_IMPURE_METHODS = frozenset({
    "__delattr__", "__init__", "__setattr__", "__setstate__",
    "astimezone", "fromtimestamp", "now", "strftime", "timestamp", "today", "utcnow",
})  # fmt: skip
"""Of immutable classes. These change an instance after all, or read the clock, the time zone or the locale."""


def has_immutable_instances(kind: type) -> bool:
    if issubclass(kind, np.generic):
        return not issubclass(kind, np.void | np.object_)
    return kind in (*_ATOMS, frozenset, range, slice, tuple) or issubclass(kind, enum.Enum) or is_value_class(kind)


def is_immutable(x: object) -> bool:
    """For a constant. A class or a function counts, since what is read of one is guarded where it is read."""
    if isinstance(x, tuple | frozenset):
        return all(map(is_immutable, x))
    if isinstance(x, slice):
        return is_immutable((x.start, x.stop, x.step))
    if isinstance(x, datetime.datetime | datetime.time) and not is_immutable(x.tzinfo):
        return False
    if isinstance(x, str) and not any(name.endswith("__") and callable(member) for name, member in _own(type(x))):
        return True
    return has_immutable_instances(type(x)) or isinstance(x, type | np.ufunc) or inspect.isroutine(x)


def _own(kind: type) -> list[tuple[str, object]]:
    """What the user's classes among its bases define, besides how an instance is made."""
    members = (member for base in kind.__mro__ if is_users(base) for member in vars(base).items())
    return [(name, member) for name, member in members if name not in ("__new__", "__init__")]


def is_pure(fn: object, receiver: object = None) -> bool:
    """Whether it has no effect beyond its arguments, and always gives the same. A method goes by its `receiver`."""
    if isinstance(fn, np.ufunc):
        return not fn.types or not all("O" in loop for loop in fn.types)  # as `np.frompyfunc` makes of any function
    if rule_of(fn).folds:
        return True
    if isinstance(fn, type):
        return has_immutable_instances(fn) and fn is not np.datetime64  # which can read the clock
    if module_name(fn) in _PURE_MODULES and inspect.isroutine(fn) and "." not in getattr(fn, "__qualname__", "."):
        return fn is not operator.call and (in_library(module_name(fn)) or "." in module_name(fn))
    owner = getattr(fn, "__objclass__", None) or getattr(fn, "__self__", None)
    if inspect.isfunction(fn) and is_value_class(kind := receiver if isinstance(receiver, type) else type(receiver)):
        member = inspect.getattr_static(kind, fn.__name__, None)
        owner = kind if getattr(member, "__func__", member) is fn else None
    is_method = isinstance(owner, type) and has_immutable_instances(owner) and not issubclass(owner, np.generic)
    return is_method and short_name(fn) not in _IMPURE_METHODS
