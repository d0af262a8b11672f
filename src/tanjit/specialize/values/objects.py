"""The compile-time forms of Python's objects, beyond numbers and arrays.

A mutable object is an `Obj`, which is only an identity: what it holds is in the store, which branches join and
loops carry. Everything else is immutable, and a `Composite` is taken apart like a tuple wherever paths meet.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard, cast

from tanjit.core.boundary.interface import Source, told_apart
from tanjit.core.faults import Fault
from tanjit.core.nodes import Value
from tanjit.errors import CompileError, Position
from tanjit.ir.nodes import Definition
from tanjit.lib.values import Array, Data, Inert, Num, Number, Opaque, rank_of
from tanjit.specialize.staged import Composite as Composite
from tanjit.specialize.staged import Gradient as Gradient
from tanjit.specialize.staged import Staged as Staged
from tanjit.specialize.values.origins import Origin

if TYPE_CHECKING:
    from tanjit.specialize.values.joins import Kind

_ages = itertools.count()
AGELESS = -1
"""The age of an object in a box, which may be older than any region."""


def now() -> int:
    """Every object made from here on has a greater `age`."""
    return next(_ages)


@dataclass(eq=False)
class Obj:
    stands_for: type
    source: Source | None = None
    """Where it comes from, if it existed before the call."""
    age: int = field(default_factory=now)
    origin: Origin | None = None
    box: Value | None = None
    """Where its contents are at run time, if they are not in the store. Then several of these may be one object."""


@dataclass(frozen=True, eq=False)
class Growing:
    """What a list holds once its length is known only at run time."""

    items: Value
    element: Kind


@dataclass(frozen=True, eq=False)
class KnownFunction:
    """A Python function that existed before the call."""

    _function: FunctionType
    source: Source
    rely: Callable[[], None] = lambda: None
    """Has the version assume its code. One that is only held, as by an attribute, may be any function next time."""
    cells: Mapping[str, Obj] | None = None
    """In place of its own, where a transform has copied an object that it captures."""
    stands_for: ClassVar[type] = FunctionType
    __match_args__ = ("function", "source")

    @property
    def function(self) -> Any:  # mypy would bind a `FunctionType`, as if the class held it
        self.rely()
        return self._function

    @property
    def has_closure(self) -> bool:
        return bool(self._function.__closure__)


@dataclass(frozen=True, eq=False)
class Foreign:
    """An opaque object that existed before the call, such as an array of another class than NumPy's own."""

    example: Any
    source: Source
    is_opaque = True

    @property
    def stands_for(self) -> type:
        return type(self.example)

    def refusal(self) -> CompileError:
        cause = f"a `{self.stands_for.__name__}` has rules of its own, and computing with it can't be compiled"
        return CompileError(cause, "If only its numbers matter, use `np.asarray` of it, here or before the call.")

    def __bool__(self) -> bool:
        raise self.refusal()


@dataclass(frozen=True, eq=False)
class Listed(Composite):
    """What a list holds while its length is constant."""

    items: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Fields(Composite):
    """What a dict or an instance holds."""

    keys: tuple[Any, ...]
    values: tuple[Term, ...]
    static = 1

    @staticmethod
    def of(mapping: Mapping[Any, Term]) -> Fields:
        return Fields(tuple(mapping), tuple(mapping.values()))

    def as_dict(self) -> dict[Any, Term]:
        return dict(zip(self.keys, self.values))


@dataclass(frozen=True, eq=False)
class History(Composite):
    """What a set of constants holds: the call that made it so, on constants and on other histories."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    identity: Any
    """It tells apart what `==` does not, such as `1` and `1.0`."""
    static = 3

    def __eq__(self, other: object) -> bool:
        return isinstance(other, History) and (self.function, self.identity) == (other.function, other.identity)

    def __hash__(self) -> int:
        return hash(self.function)

    def made(self) -> Any:
        args = [x.made() if isinstance(x, History) else x for x in self.args]
        result = self.function(*args)
        return args[0] if self.changes(self.function) else result

    @staticmethod
    def changes(method: Callable[..., Any]) -> bool:
        """Whether a method of `set` changes its receiver."""
        return hasattr(method, "__objclass__") and not hasattr(frozenset, method.__name__)

    @staticmethod
    def given(members: tuple[Any, ...]) -> set[Any]:
        """A set from outside, which has its members in this order."""
        return set(members)


@dataclass(frozen=True, eq=False)
class Owned(Composite):
    """A new object with one reference to it, on its way through a join. There it is just its contents."""

    stands_for: type
    frozen: bool
    contents: Any
    origin: Origin | None = None
    static = 2


@dataclass(frozen=True, eq=False)
class Func(Composite):
    """A function that the compiled code made."""

    definition: Definition
    defaults: Fields
    cells: tuple[Obj, ...]
    static = 1
    stands_for: ClassVar[type] = FunctionType


@dataclass(frozen=True, eq=False)
class Partial(Composite):
    """A function with its first arguments: a bound method, or what `functools.partial` makes."""

    stands_for: type
    function: Term
    args: tuple[Term, ...]
    keywords: Fields = Fields((), ())
    static = 1


@dataclass(frozen=True, eq=False)
class Range(Composite):
    start: Num
    stop: Num
    step: Num
    stands_for: ClassVar[type] = range


@dataclass(frozen=True, eq=False)
class Text(Composite):
    """A string made of run-time numbers and arrays. It is formatted only if it is raised or returned."""

    template: str
    numbers: tuple[Data, ...]
    static = 1
    stands_for: ClassVar[type] = str


@dataclass(frozen=True, eq=False)
class Raised(Composite):
    """An exception."""

    stands_for: type
    args: tuple[Term, ...]
    static = 1


@dataclass(frozen=True, eq=False)
class Caught(Composite):
    """The exception of a check that failed inside a `try`."""

    stands_for: type
    fault: Fault
    position: Position
    details: tuple[Data, ...]
    static = 3


@dataclass(frozen=True, eq=False)
class RandomStream(Composite):
    """A `Generator` or a `RandomState`: the address of one from outside, or the state of one that was made inside."""

    stands_for: type
    held: Number | Array
    static = 1


@dataclass(frozen=True, eq=False)
class Union:
    """One of `options`, as `tag` says at run time. Using it compiles the use once for each."""

    tag: Value
    options: tuple[Term, ...]


Term = Data | Inert | slice | tuple["Term", ...] | Obj | Growing | KnownFunction | Foreign | Composite | Union
"""Any value of the specialiser, or what an object holds. `library_values.py` converts it to an `Arg` and back."""
_CONTENTS, _MUTABLE = (Listed, Fields), (Obj, Owned, Growing)
DECLINED = Opaque(NotImplemented)
"""What a handler gives to leave a call to the next rule. It is what a user's special method gives for that too."""


def is_array_choice(x: object) -> TypeGuard[Union]:
    """Whether it is an array of which only the dtype depends on the path."""
    return isinstance(x, Union) and all(isinstance(y, Array) and y.ref.rank == rank_of(x.options[0]) for y in x.options)


def decompose(x: Term) -> tuple[Any, tuple[Term, ...]] | None:
    """A tag and the parts, for a value that has parts."""
    if isinstance(x, Listed):
        return (Listed, len(x.items)), x.items
    if isinstance(x, Fields):
        return (Fields, x.keys, told_apart(x.keys)), (x.values,)
    if isinstance(x, Composite):
        values = tuple(getattr(x, f.name) for f in dataclasses.fields(x))
        return (type(x), *values[: x.static]), values[x.static :]
    if isinstance(x, tuple):
        return (type(x), len(x)), tuple(x)
    return ((slice,), (x.start, x.stop, x.step)) if isinstance(x, slice) else None


def parts_of(x: Term) -> tuple[Term, ...]:
    return split[1] if (split := decompose(x)) else ()


def compose(tag: Any, parts: tuple[Term, ...]) -> Term:
    kind, *static = tag
    if issubclass(kind, tuple):
        return cast(Term, tuple.__new__(kind, parts))
    return Listed(parts) if kind is Listed else kind(*static[: getattr(kind, "static", 0)], *parts)


def leaves(x: Term) -> Iterator[Term]:
    if isinstance(x, Union):
        yield Number(x.tag, weak=True)
    split = (None, x.options) if isinstance(x, Union) else decompose(x)
    if split is None:
        yield x
    for part in split[1] if split else ():
        yield from leaves(part)


def newest_in(x: Term) -> float:
    """No object in it has a greater age. It is infinite with an `Owned` or a run-time list in it.

    Each branch asks this of the whole store, so what an object holds remembers the answer.
    """
    if isinstance(x, _CONTENTS):
        if "newest" not in (memo := vars(x)):
            memo["newest"] = max(map(newest_in, x.values if isinstance(x, Fields) else x.items), default=AGELESS)
        return cast(float, memo["newest"])
    if isinstance(x, _MUTABLE):
        return x.age if isinstance(x, Obj) else math.inf
    if isinstance(x, Union):
        return max(map(newest_in, x.options))
    return max(map(newest_in, parts_of(x)), default=AGELESS)


def map_leaves(change: Callable[[Term], Term], x: Term) -> Term:
    if isinstance(x, Union):
        return Union(x.tag, tuple(map_leaves(change, option) for option in x.options))
    split = decompose(x)
    return change(x) if split is None else compose(split[0], tuple(map_leaves(change, part) for part in split[1]))


def has_objects_as_keys(contents: Term) -> bool:
    """A new dict's keys may be objects from outside. No walk over its parts sees those."""
    if isinstance(contents, Union):
        return any(map(has_objects_as_keys, contents.options))
    return isinstance(contents, Fields) and any(isinstance(key, Obj) for key in contents.keys)


def is_list(x: object) -> TypeGuard[Obj]:
    return isinstance(x, Obj) and x.stands_for is list


def is_dict(x: object) -> TypeGuard[Obj]:
    return isinstance(x, Obj) and x.stands_for is dict


def is_set(x: object) -> TypeGuard[Obj]:
    return isinstance(x, Obj) and x.stands_for is set


def is_constant(x: object) -> bool:
    """Whether it is the very value that Python would have."""
    if isinstance(x, tuple | slice):
        return all(map(is_constant, parts_of(x)))
    return not isinstance(x, Number | Array | Obj | Growing | KnownFunction | Foreign | Composite | Union)
