"""How a compiled program meets Python: where its inputs come from, what it assumes of them, and what it returns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.core.types import Ref, Scalar

# Sources: the way from a call to one Python object.


@dataclass(frozen=True)
class Argument:
    index: int


@dataclass(frozen=True, eq=False)
class Fixed:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@dataclass(frozen=True, eq=False)
class Members(Fixed):
    """The dict of a class's own attributes."""

    owner: type


@dataclass(frozen=True)
class Item:
    """An item of a tuple or a list."""

    of: Source
    index: int


@dataclass(frozen=True)
class Entry:
    """A value of a dict."""

    of: Source
    key: Any


@dataclass(frozen=True)
class Attribute:
    of: Source
    name: str


@dataclass(frozen=True)
class Contents:
    """What a closure's cell holds."""

    of: Source


@dataclass(frozen=True)
class Computed:
    """What Python's `function` makes of it at each call."""

    of: Source
    function: Callable[[Any], Any]


@dataclass(frozen=True)
class Lookup:
    """`getattr`, `hasattr` or the like for one name, as the function of a `Computed`."""

    function: Callable[[Any, str], Any]
    name: str

    def __call__(self, x: Any) -> Any:
        return self.function(x, self.name)


Source = Argument | Fixed | Item | Entry | Attribute | Contents | Computed


def look_up(source: Source, arguments: Sequence[Any], find: Callable[[Source], Any]) -> Any:
    """Take the last step of a source. `find` gives the object that it starts from."""
    match source:
        case Argument(index):
            return arguments[index]
        case Fixed(value):
            return value
        case Item(of, index):
            return find(of)[index]
        case Entry(of, key):
            return dict.__getitem__(find(of), key)
        case Attribute(of, name):
            return getattr(find(of), name)
        case Contents(of):
            return find(of).cell_contents
    return source.function(find(source.of))


def is_argument(source: Source) -> bool:
    return isinstance(source, Argument) or (not isinstance(source, Fixed) and is_argument(source.of))


# Assumptions, in the order in which they are safe to test.


@dataclass(frozen=True)
class Same:
    """It is the very object that `other` is, or with `negated` is not."""

    source: Source
    other: Source
    negated: bool = False


@dataclass(frozen=True)
class Distinct:
    """No two of it and the `others` are one object."""

    source: Source
    others: tuple[Source, ...]


@dataclass(frozen=True, eq=False)
class Equal:
    source: Source
    value: Any


@dataclass(frozen=True)
class Typed:
    source: Source
    type: type


@dataclass(frozen=True)
class Sized:
    """A tuple, a list or a dict has this length."""

    source: Source
    length: int


@dataclass(frozen=True, eq=False)
class Keyed:
    """A dict has these keys, in this order."""

    source: Source
    keys: tuple[Any, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and other.source == self.source and self.holds(other.keys)

    def holds(self, keys: Iterable[Any]) -> bool:
        return bool(told_apart(tuple(keys)) == told_apart(self.keys))


def told_apart(key: Any) -> Any:
    """Equal for two keys only if no program can tell them apart, as it can `20` and `20.0`, or `0.0` and `-0.0`."""
    if isinstance(key, tuple):
        return type(key), tuple(map(told_apart, key))
    if isinstance(key, frozenset):
        return type(key), frozenset(map(told_apart, key))
    if isinstance(key, float | complex | np.generic):
        return type(key), np.asarray(key).tobytes()
    return type(key), key


@dataclass(frozen=True)
class Absent:
    source: Entry | Contents


@dataclass(frozen=True)
class Input:
    """It is a number or an array of the given type, and becomes the program's next parameter."""

    source: Source
    python_type: type
    type: Scalar | Ref
    writable: bool = False
    by_address: bool = False
    """It is any object of `python_type`, and the parameter is its address. It is kept alive through the call."""


@dataclass(frozen=True)
class Passed(Input):
    """One that another back end passes, and whose layout is not tested."""


@dataclass(frozen=True, eq=False)
class Holds:
    """A contiguous `Input` has the shape and the bytes of this array."""

    source: Source
    contents: Any


@dataclass(frozen=True, eq=False)
class Passes:
    """Python's `test` returns True for it."""

    source: Source
    test: Callable[[Any], bool]


Assumption = Same | Distinct | Equal | Typed | Sized | Keyed | Absent | Input | Holds | Passes


@dataclass(frozen=True, eq=False)
class Question:
    """What Python answered while the program was compiled. No call tests it."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    answer: Any


# Results


@dataclass(frozen=True)
class Output:
    """One result of the program. A scalar is a Python number if `weak`, and a list is a list of tuples."""

    index: int
    weak: bool = False


@dataclass(frozen=True)
class Built:
    """What `make` returns for the parts; without `make`, their tuple."""

    parts: tuple[Plan, ...]
    make: Callable[..., Any] | None = None


Plan = Output | Built | Source


def sources_in(plan: Plan) -> list[Source]:
    if isinstance(plan, Built):
        return [source for part in plan.parts for source in sources_in(part)]
    return [] if isinstance(plan, Output) else [plan]


@dataclass
class Rerun:
    """What it takes to stop a run and make it again with another version."""

    needs_session: bool = False
    """Something can happen before it stops that has to be undone or remembered."""
    handed: list[Source] = field(default_factory=list)
    """The objects that calls into Python are given."""
    written: list[Source] = field(default_factory=list)
    streams: list[Source] = field(default_factory=list)
    steady: list[Source] = field(default_factory=list)
    """With the next three, what compiled code reads and Python might change. Compiled code changes those second."""
    changing: list[Source] = field(default_factory=list)
    variables: list[Source] = field(default_factory=list)
    assigned: set[Source] = field(default_factory=set)


@dataclass
class Apart:
    """The pairs of array parameters that must not share memory: those of different groups, of which one is written."""

    groups: dict[int, int] = field(default_factory=dict)
    written: set[int] = field(default_factory=set)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for i, j in itertools.combinations(self.groups if self.written else (), 2):
            if self.groups[i] != self.groups[j] and (i in self.written or j in self.written):
                yield i, j


@dataclass
class Interface:
    argument_count: int
    keywords: tuple[str, ...]
    """The names of the last arguments."""
    assumptions: list[Assumption] = field(default_factory=list)
    result: Plan = field(default_factory=lambda: Fixed(None))
    touched: list[Source] = field(default_factory=list)
    """The objects that a failed check may need, to hand changes back to the caller."""
    apart: Apart = field(default_factory=Apart)
    rerun: Rerun | None = None
    """For a version that can miss."""


def changed_constants(interface: Interface, seen: dict[Source, Any]) -> set[Source]:
    """The captured constants that it assumes to differ from what was `seen` first. New ones are added to that."""
    baked = {x.source: x.value for x in interface.assumptions if isinstance(x, Equal) and not is_argument(x.source)}
    return {source for source, value in baked.items() if repr(seen.setdefault(source, value)) != repr(value)}
