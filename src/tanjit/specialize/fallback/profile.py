"""What one compiled function has learnt of its calls into Python. It only grows, so a rerun takes the same way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from tanjit.core.boundary.interface import Fixed, Source
from tanjit.errors import CompileError, Position

if TYPE_CHECKING:  # decorating a function makes a profile, and must not import the compiler
    from tanjit.specialize.fallback.outcomes import Outcome

_MOST_STRINGS = 3
WORTH_COMPILING = 10.0
"""Seconds."""
Place = tuple[tuple[str, int], ...]
"""A statement and the calls that lead to it: each function's name, and its variable's number, negated in a test."""


class Key(NamedTuple):
    """A call, as each compilation of the function finds it again."""

    place: Place
    name: str
    operands: tuple[str, ...]


@dataclass(eq=False)
class Behaviour:
    """What a call has been seen to do. The things that it is handed are numbered by their `Handover`."""

    outcomes: list[Outcome] = field(default_factory=list)
    changed: set[int] = field(default_factory=set)
    kept: set[int] = field(default_factory=set)
    wavers: bool = False
    """It changes or keeps an object in some calls and not in others."""
    lends: bool = False
    """An array that it gives is someone else's too, and one of the two writes to it. So it stays opaque."""
    is_needed_itself: bool = False
    """A copy would not serve for what is done to an array that it gives. So its arrays stay opaque."""

    @property
    def options(self) -> list[Outcome]:
        """The outcomes, as compiled code is to take them."""
        forms = ("borrowed",) * (self.lends or self.is_needed_itself) + ("array",) * self.is_needed_itself
        return [x.opaque_in(forms) for x in self.outcomes]


@dataclass
class Profile:
    behaviours: defaultdict[tuple[Key, int], Behaviour] = field(default_factory=lambda: defaultdict(Behaviour))
    delegated: dict[Key, CompileError] = field(default_factory=dict)
    """Calls that Python is to make whole, each with the reason."""
    too_large: set[Key] = field(default_factory=set)
    """Those of them that were only given up to save compiling."""
    seconds_lost: float = 0.0
    """What Python has spent on those."""
    is_worth_more: bool = False
    undelegable: set[Key] = field(default_factory=set)
    piecemeal: set[Place] = field(default_factory=set)
    """The statements with a call of installed code that was to go whole, and could not."""
    coarse: dict[Place, bool] = field(default_factory=dict)
    """For each call of an installed function beside the one given to `jit`, whether it is like another package's."""
    reached: set[Key] = field(default_factory=set)
    """Calls on a conditional path that a run has taken."""
    shared: set[Source] = field(default_factory=set)
    """Objects from outside that Python changes during a call. They are opaque."""
    rebound: set[Source] = field(default_factory=set)
    """The same for globals and attributes of classes, which Python then reads and assigns."""
    constants: defaultdict[Source, set[Hashable]] = field(default_factory=lambda: defaultdict(set))
    """What each argument that is a string or an opaque constant has been, in versions that call Python."""
    has_print_options: bool = False
    """It sets NumPy's, so the formatting of an array can't wait until its text is used."""
    has_warned: bool = False

    def reconsider(self) -> bool:
        """Whether the calls that were too large have by now taken longer than it would to compile them."""
        if self.is_worth_more or self.seconds_lost < WORTH_COMPILING:
            return False
        self.delegated = {key: reason for key, reason in self.delegated.items() if key not in self.too_large}
        self.is_worth_more = True
        return True

    def keeps_changing(self, source: Source, x: object) -> bool:
        """Whether this argument is better held as an opaque object than compiled for once more."""
        seen = self.constants.get(source, ())
        return identity_of(x) not in seen and len(seen) >= (_MOST_STRINGS if isinstance(x, str | bytes) else 1)


def identity_of(x: object) -> Hashable:
    return x if isinstance(x, str | bytes) else Fixed(x)


class Miss(CompileError):
    """The running version does not cover what has just happened. The user sees it only if no rerun is possible."""


class LateMiss(Miss):
    """It was noticed only after compiled code had gone on from it."""


class StrictError(CompileError):
    """A refusal in a strict function, which a caller must not get round by having Python call that."""


class Untaken(Miss):
    """A run has come to a call that was left out. `delegates` says that it is for Python to make, whole."""

    def __init__(self, key: Key, delegates: bool, cause: str, remedy: str, position: Position = ()) -> None:
        super().__init__(cause, remedy, position)
        self.key, self.delegates = key, delegates
