"""The ways to make Python's objects of a program's results. The entry point calls them, and typed IR names them."""

from __future__ import annotations

import string
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CellType
from typing import Any

import numpy as np

from tanjit.core.boundary import classes
from tanjit.core.boundary.interface import Built, Fixed, Output, Plan, Source
from tanjit.core.boundary.variables import Variable
from tanjit.ir import guards
from tanjit.ir.nodes import IRError
from tanjit.ir.primitive import Primitive, register
from tanjit.undefined import UNDEFINED


def instance(kind: Any, names: tuple[str, ...], /, *values: Any) -> Any:
    made = classes.blank(kind)
    for name, value in zip(names, values, strict=True):
        classes.store(made, name, value)
    return made


def record(kind: Any, /, *items: Any) -> Any:
    """A named tuple."""
    return tuple.__new__(kind, items)


def choose(k: int, /, *options: Any) -> Any:
    return options[k]


UTF8 = "{0:utf8}"
"""The template of a string that is made at run time, and held as an array of bytes."""


class _Decoding(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return bytes(value).decode() if format_spec == "utf8" else format(value, format_spec)


def text(template: str, /, *numbers: Any) -> str:
    return _Decoding().format(template, *numbers) if ":utf8}" in template else template.format(*numbers)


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
    elif kind is np.flatiter:  # of an array of objects
        for k, item in enumerate(update):
            target[k] = item
    elif kind in (dict, OrderedDict, Counter, defaultdict, deque):
        target.clear()
        (target.extend if kind is deque else target.update)(update)
        if kind is defaultdict:
            target.default_factory = update.default_factory
    elif kind is set:
        for member in target - update:
            target.remove(member)
        target.update(list(update))
    elif kind is Variable:
        target.assign(update)
    elif kind is not CellType:
        for name, value in update.items():
            classes.store(target, name, value)
    elif update is not UNDEFINED:
        target.cell_contents = update


Records = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Rows:
    """Makes a list, by following `plan` for each record. Its outputs are the record's fields, and then the `shared`."""

    plan: Plan

    def __call__(self, records: Records | None, *shared: Any) -> list[Any]:
        if isinstance(self.plan, Output) and records and len(records[0]) == 1 and self.plan.index == 0:
            return [x.item() for (x,) in records] if self.plan.weak else [x for (x,) in records]
        return [assemble(self.plan, (*fields, *shared)) for fields in records or ()]


@dataclass(frozen=True)
class Unboxed:
    """Makes the object of a box, once however often the box is met."""

    rows: Rows
    is_list: bool
    """The records are the items of a list. Otherwise the only one is the object."""

    def __call__(self, made: dict[int, Any], box: Records | None, *shared: Any) -> Any:
        if box is None or not (box or self.is_list):  # a stand-in
            return None
        if id(box) not in made:
            made[id(box)] = box, self.anew(box, *shared)
        return made[id(box)][1]

    def anew(self, box: Records, *shared: Any) -> Any:
        items = self.rows(box, *shared)
        return items if self.is_list else items[0]


def by_box(*levels: Any) -> dict[int, Any]:
    """What `Unboxed` starts from. Each list of the caller's objects is followed by the records of their boxes."""
    pairs = zip(levels[::2], levels[1::2])
    return {id(box): (box, x) for objects, boxes in pairs for x, (box,) in zip(objects, boxes)}


@dataclass(frozen=True)
class HandBackEach:
    unboxed: Unboxed

    def __call__(self, objects: Sequence[Any], boxes: Records, *shared: Any) -> None:
        for x, (box,) in zip(objects, boxes):
            hand_back(x, self.unboxed.anew(box, *shared))


def blanks(kind: type, pool: Records, /) -> list[Any]:
    """An empty object for each record, so that they can refer to each other."""
    return [classes.blank(kind) if classes.is_users(kind) else kind() for _ in pool]


@dataclass(frozen=True)
class Filled:
    rows: Rows

    def __call__(self, objects: list[Any], pool: Records, *shared: Any) -> list[Any]:
        for x, update in zip(objects, self.rows(pool, *shared)):
            hand_back(x, update)
        return objects


def item_of(objects: list[Any], k: int, /) -> Any:
    """The index of an option that is not chosen may be any."""
    return objects[k] if k < len(objects) else None


def original(imitation: Any, /) -> Any:
    """The object of Python's that one of our classes stands for."""
    return imitation.as_original()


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
