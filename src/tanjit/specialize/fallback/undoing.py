"""Take back a call that Python has made, where no one could tell.

That needs a function of Python's or NumPy's own, and operands through which it can run no other code. It can then
change nothing but those operands.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tanjit.ir import intrinsics
from tanjit.specialize.fallback.watch import Snapshot, changed_among, cost_of, holders
from tanjit.specialize.values.held import Method, is_among

_MOST = 16_384
"""What the copies of one call's operands may cost, in items of a list."""
_ATOMS = (bool, int, float, complex, str, bytes, range, slice, type, type(None), type(...), np.generic, np.dtype)
_EMPTY: dict[None, None] = {}
_VIEWS = tuple(map(type, (_EMPTY.keys(), _EMPTY.values(), _EMPTY.items())))
_COLLECTIONS = (list, tuple, dict, set, range, np.ndarray, *_VIEWS)
_EXAMPLES: tuple[Iterable[Any], ...] = ([], (), set(), range(0), np.zeros(0), _EMPTY, _EMPTY.values(), _EMPTY.items())
_ITERATORS = (zip, enumerate, reversed, *(type(iter(x)) for x in _EXAMPLES))
_WALKS = (iter, zip, enumerate, reversed, list, tuple, intrinsics.unpack)
_BUILDS = (intrinsics.make_dict, intrinsics.make_list, sum, min, max, sorted, dict, set)
_STORES = ("append", "clear", "copy", "insert", "items", "keys", "pop", "reverse", "setdefault", "values")


@dataclass(frozen=True)
class Undo:
    snapshots: Sequence[Snapshot] = ()
    iterator: object = None
    """One that the call steps. That can be forgotten only with the call that made it."""
    fetches: bool = False
    """Its result may have been there before it."""
    left: Sequence[Snapshot] = ()
    """Of what it changed, as it left that."""

    def narrowed(self) -> Undo:
        """After the call."""
        changed = changed_among(self.snapshots)
        return replace(self, snapshots=changed, left=[Snapshot(x.holder) for x in changed])


def take_back(undos: Sequence[Undo]) -> bool:
    """All these calls, or none if that would wipe out a change from elsewhere, such as another thread's."""
    undone: list[Snapshot] = []
    for undo in reversed(undos):
        if changed_among(undo.left):
            for snapshot in reversed(undone):
                snapshot.restore()
            return False
        for snapshot in undo.snapshots:
            snapshot.restore()
        undone += undo.left
    return True


def undo_of(function: Callable[..., Any], args: Sequence[Any], named: Iterable[Any], computes: bool) -> Undo | None:
    """Before the call. A function that `computes` depends on nothing but its operands, if those are data."""
    first = args[0] if args else None
    if (function is next or function is iter) and type(first) in _ITERATORS:
        return Undo(iterator=first, fetches=True)
    if is_among(function, _WALKS):
        return Undo() if all(type(x) in (int, bool, *_COLLECTIONS) for x in (*args, *named)) else None
    if stores := _only_stores(function, args):
        reached: list[Any] | None = holders(first)
    else:
        is_operator = getattr(function, "__module__", "") == "_operator" and function is not operator.call
        is_confined = computes or is_operator or is_among(function, _BUILDS) or _is_method(function, args)
        reached = _mutable_data([*args, *named]) if is_confined and not _reshapes(function) else None
    if reached is None or sum(map(cost_of, reached)) > _MOST:
        return None
    return Undo(list(map(Snapshot, reached)), fetches=stores)


def _only_stores(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Whether it changes its first operand without looking into the value that it stores."""
    if function is setattr:
        kind = type(args[0])
        is_intercepted = inspect.isdatadescriptor(inspect.getattr_static(kind, args[1], None))
        return kind.__setattr__ is object.__setattr__ and not is_intercepted  # type: ignore[comparison-overlap]
    if not args or type(args[0]) not in (list, dict):
        return False
    is_method, name = _is_method(function, args), _name(function)
    if function is not operator.setitem and function is not operator.delitem and not (is_method and name in _STORES):
        return False
    return name == "append" or all(type(key) in (int, str, np.int64) for key in args[1:2])


def _is_method(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Of a list, a dict or a set."""
    is_bound = bool(args) and (isinstance(function, Method) or getattr(function, "__objclass__", None) is type(args[0]))
    return is_bound and type(args[0]) in (list, dict, set)


def _reshapes(function: Callable[..., Any]) -> bool:
    """Whether it may change more of an array than its elements."""
    return _name(function) in ("resize", "setflags")


def _name(function: Callable[..., Any]) -> str:
    return function.name if isinstance(function, Method) else getattr(function, "__name__", "")


def _mutable_data(pending: list[Any]) -> list[Any] | None:
    """The arrays and containers in these, or None if they hold anything but data."""
    found: dict[int, Any] = {}
    for count, x in enumerate(pending):
        if count > _MOST:
            return None
        if type(x) in (tuple, frozenset, *_VIEWS):
            pending += x
        elif type(x) in (list, dict, set):
            pending += () if id(x) in found else x.items() if type(x) is dict else x
            found[id(x)] = x
        elif type(x) is np.ndarray and not x.dtype.hasobject:
            found[id(x)] = x
        elif type(x).__module__.startswith("scipy.sparse._") and hasattr(x, "format"):
            pending.append(vars(x))
        elif not _is_atom(x):
            return None
    return list(found.values())


def _is_atom(x: object) -> bool:
    """A record of a structured array is none, since it is a view."""
    kind = x if isinstance(x, type) else type(x)
    return (
        isinstance(x, _ATOMS)
        and not isinstance(x, np.void)
        and kind.__module__.partition(".")[0] in ("builtins", "numpy")
    )
