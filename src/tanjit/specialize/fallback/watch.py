"""Notice when a call into Python changes something of which compiled code has its own idea."""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from types import CellType, SimpleNamespace
from typing import Any

import numpy as np

from tanjit.core.boundary import classes
from tanjit.core.boundary.variables import Variable
from tanjit.specialize.fallback.profile import LateMiss
from tanjit.undefined import UNDEFINED

_CHEAP = 1024
"""What all the things that are compared after every call may cost, counted in items of a list."""
_BYTES_PER_ITEM = 64
_OVERHEAD = 16


class _Attributes:
    """Those of a class, of an instance with slots, or of a context variable."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def as_dict(self) -> dict[str, Any]:
        if isinstance(self.owner, ContextVar):
            return {"value": self.owner.get(UNDEFINED)}
        if isinstance(self.owner, type):
            return dict(vars(self.owner))
        names = classes.slot_names(type(self.owner))
        return {name: classes.stored(self.owner, name) for name in names if classes.is_stored(self.owner, name)}

    def __len__(self) -> int:
        return len(self.as_dict())

    def restore(self, then: dict[str, Any]) -> None:
        now = self.as_dict()
        for name in now | then:
            if now.get(name, UNDEFINED) is not then.get(name, UNDEFINED):
                classes.store(self.owner, name, then.get(name, UNDEFINED))


def holders(x: Any) -> list[Any]:
    """The containers and variables in which `x` itself keeps things."""
    kind = type(x)
    if kind in (list, dict) or isinstance(x, Variable | np.ndarray):
        return [x]
    if kind is CellType or isinstance(x, type | ContextVar):
        return [Variable(x, "cell_contents") if kind is CellType else _Attributes(x)]
    own = [x] * isinstance(x, list | dict | set | deque) + [_Attributes(x)] * hasattr(kind, "__slots__")
    return [*own, classes.stored(x, "__dict__")] if classes.has_dict(kind) else own


def _base(holder: Any) -> Any:
    """The class whose methods do what they say."""
    return next(base for base in (OrderedDict, dict, list, set, deque) if isinstance(holder, base))


def _state(holder: Any) -> Any:
    kind = type(holder)
    if kind is dict:
        return [*holder, *holder.values()]
    if kind is Variable:
        return [holder.value]
    if isinstance(holder, np.ndarray):
        return np.ndarray.tobytes(holder)
    if kind is _Attributes:
        return _state(holder.as_dict())
    base = _base(holder)
    return [*base.keys(holder), *base.values(holder)] if issubclass(base, dict) else list(base.__iter__(holder))


def cost_of(holder: Any) -> int:
    if isinstance(holder, np.ndarray):
        return _OVERHEAD + holder.nbytes // _BYTES_PER_ITEM
    return _OVERHEAD + (type(holder) is not Variable and len(holder))


Blame = Callable[[], object]
"""Learns from a change, so that the next version allows for it."""


class Snapshot:
    __slots__ = ("blame", "holder", "state")

    def __init__(self, holder: Any, blame: Blame = tuple) -> None:
        self.holder, self.blame, self.state = holder, blame, _state(holder)

    def has_changed(self) -> bool:
        now, then = _state(self.holder), self.state
        if type(now) is bytes:
            return bool(now != then)
        return len(now) != len(then) or any(map(operator.is_not, now, then))

    def restore(self) -> None:
        holder, state = self.holder, self.state
        if not self.has_changed():
            return
        if isinstance(holder, np.ndarray):
            described = holder.__array_interface__  # it may be a read-only view of what has just been written to
            writable = SimpleNamespace(__array_interface__=described | {"data": (described["data"][0], False)})
            np.asarray(writable)[...] = np.frombuffer(state, holder.dtype).reshape(holder.shape)
        elif type(holder) is Variable:
            holder.assign(state[0])
        elif type(holder) is _Attributes:
            holder.restore(dict(zip(state, state[len(state) // 2 :])))
        else:
            (base := _base(holder)).clear(holder)
            if issubclass(base, dict):
                for key, value in zip(state, state[len(state) // 2 :]):
                    base.__setitem__(holder, key, value)
            else:
                (set.update if base is set else base.extend)(holder, state)


class Watch:
    """What is cheap is compared after each call of the user's code. All is compared after a call's first, second,
    fourth... time, and at the end."""

    def __init__(self) -> None:
        self.steady: tuple[list[Snapshot], list[Snapshot]] = [], []
        """The cheap and the expensive."""
        self.changing: tuple[list[tuple[Any, Blame]], list[tuple[Any, Blame]]] = [], []
        """Compiled code changes these itself, so they are compared across each call."""
        self.known: dict[Any, Any] = {}
        self.counts: dict[object, int] = {}
        self.cost, self.behind = 0, [False, False]

    def add(self, x: Any, blame: Blame, *, changing: bool = False) -> None:
        key = (id(x.owner), x.name) if type(x) is Variable else (id(x), changing)
        if key in self.known:
            return
        self.known[key] = x
        for holder in holders(x):
            is_expensive = self.cost + cost_of(holder) > _CHEAP
            self.cost += 0 if is_expensive else cost_of(holder)
            if changing:
                self.changing[is_expensive].append((holder, blame))
            else:
                self.steady[is_expensive].append(Snapshot(holder, blame))

    def before(self, call: object, thorough: bool, runs_users: bool) -> Sequence[Snapshot]:
        """What to compare after this call."""
        steady, changing = self.steady[0], self.changing[0]
        count = self.counts[call] = self.counts.get(call, 0) + 1
        if thorough or not count & (count - 1):
            self.catch_up()
            steady, changing = steady + self.steady[1], changing + self.changing[1]
        elif not runs_users:
            self.behind[0] = self.behind[1] = True
            return ()
        else:
            self.catch_up(0)
            self.behind[1] = True
        return steady + [Snapshot(*item) for item in changing] if changing else steady

    def catch_up(self, *groups: int) -> None:
        for k in groups or (0, 1):
            if self.behind[k] and (changed := changed_among(self.steady[k])):
                for snapshot in changed:
                    snapshot.blame()
                raise LateMiss("a call into Python has changed an array or a container that compiled code had read")
            self.behind[k] = False


def changed_among(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    return [snapshot for snapshot in snapshots if snapshot.has_changed()]
