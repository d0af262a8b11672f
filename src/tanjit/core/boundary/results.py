"""The ways to make Python's objects of a program's results. The entry point calls them, and typed IR names them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CellType
from typing import Any

import numpy as np

from tanjit.core.boundary.interface import Built, Fixed, Output, Plan, Source
from tanjit.ir import guards
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.ir.nodes import IRError
from tanjit.ir.primitive import Primitive, register


def instance(kind: Any, names: tuple[str, ...], /, *values: Any) -> Any:
    made = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made


def record(kind: Any, /, *items: Any) -> Any:
    """A named tuple."""
    return tuple.__new__(kind, items)


def choose(k: int, /, *options: Any) -> Any:
    return options[k]


def text(template: str, /, *numbers: Any) -> str:
    return template.format(*numbers)


def read_only(array: Any, /) -> Any:
    if isinstance(array, np.ndarray) and array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array


def hand_back(target: Any, update: Any, /) -> None:
    """Make one of the caller's objects hold what the program left in it."""
    kind = type(target)
    if kind is list:
        target[:] = update
    elif kind is dict:
        target.clear()
        target.update(update)
    elif kind is not CellType:
        for name, value in update.items():
            object.__setattr__(target, name, value)
    elif update is not UNDEFINED:
        target.cell_contents = update


@dataclass(frozen=True)
class Rows:
    """Makes a list, by following `plan` for each record."""

    plan: Plan

    def __call__(self, records: Sequence[Sequence[Any]] | None) -> list[Any]:
        return [assemble(self.plan, fields) for fields in records or ()]


def assemble(plan: Plan, results: Sequence[Any], found: Mapping[Source, Any] | None = None) -> Any:
    """Follow a plan in Python. `found` has the objects that it takes from the call."""
    return _follow(plan, results, found or {}, {})


def _follow(plan: Plan, results: Sequence[Any], found: Mapping[Source, Any], made: dict[int, Any]) -> Any:
    match plan:
        case Output(index, weak):
            return results[index].item() if weak and isinstance(results[index], np.generic) else results[index]
        case Built(parts, make):
            if id(plan) not in made:  # a plan that is shared stands for one object
                values = tuple([_follow(part, results, found, made) for part in parts])
                made[id(plan)] = make(*values) if make else values
            return made[id(plan)]
    return plan.value if isinstance(plan, Fixed) else found[plan]


def require_sound(make: Callable[..., Any], *args: Any) -> None:
    """Text can call these with anything, and must reach no more through them than through `getattr`."""
    first = args[0] if args else None
    if make is instance:
        names = args[1] if len(args) > 1 and type(args[1]) is tuple else None
        sound = isinstance(first, type) and guards.is_users(first) and names is not None and len(names) == len(args) - 2
        sound = sound and all(type(name) is str and not name.startswith("__") for name in names or ())
    elif make is hand_back:
        sound = len(args) == 2 and (type(first) in (list, dict, CellType) or _are_attributes(first, args[1]))
    elif make is record:
        sound = isinstance(first, type) and issubclass(first, tuple) and guards.is_users(first)
    elif make is text:
        sound = type(first) is str and not guards.follows_attributes(first)
    else:
        sound = len(args) == 1 if make is read_only else len(args) > 1
    if not sound:
        raise IRError(f"core.{make.__name__} can't take these operands")


def _are_attributes(target: Any, update: Any) -> bool:
    names = type(update) is dict and all(type(name) is str and not name.startswith("__") for name in update)
    return names and guards.is_users(type(target))


def _primitive(make: Callable[..., Any]) -> Primitive:
    def evaluate(*args: Any) -> Any:
        require_sound(make, *args)
        return make(*args)

    return register(Primitive(make.__name__, evaluate))


_MAKERS = (instance, record, choose, text, read_only, hand_back)
PRIMITIVES: dict[Any, Primitive] = {make: _primitive(make) for make in _MAKERS}
