"""What is learnt of the objects that one place of the program makes. It outlives an attempt to specialise.

An object starts out dissolved in the store, which costs nothing at run time. A use may need another form: a hash table
for a run-time key, or a box for a change to an item of a run-time list. That is noted at the object's origin, and
specialisation starts again, so that the object has that form from its birth. Origins whose objects meet are merged.
"""

from __future__ import annotations

from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tanjit.core.boundary.interface import Source
from tanjit.errors import CompileError

if TYPE_CHECKING:
    from tanjit.specialize.values.joins import Kind

_MOST_ATTEMPTS = 200


class Restart(Exception):
    """An origin has changed, so the code that was emitted so far is of no use."""


@dataclass(frozen=True)
class Outside:
    """In a layout, something that existed before the call. Each attempt has its own value for that."""

    source: Source
    stands_for: type


@dataclass(eq=False)
class Origin:
    layout: Kind | None = None
    """The kind of its objects' contents, if they are kept in boxes."""
    hashed: bool = False
    """Its dicts or sets are hash tables."""
    is_pooled: bool = False
    """Its objects can hold others from it. They are then records of one list, and a box is an index."""
    is_stepped: bool = False
    """One of its lists changes its length during a loop over it, so loops ask for the length at each step."""
    is_written: bool = False
    """One of its boxes is changed after it has been made."""
    is_compared: bool = False
    """The program asks whether two of its boxes are one."""
    is_cached: bool = False
    """Each of its objects stands for one that a cache of Python's would give again and again."""
    is_given: bool = False
    """It is an argument, whose keys may differ from call to call."""
    is_dissolved: bool = False
    """It comes from outside, and shares objects in a way that packing would lose."""
    makes_generators: bool = False
    """Its iterators are generators, and not views."""
    is_pythons: bool = False
    """Its iterators are handed to Python, or its provisional values are used, so Python must make them."""
    merged: Origin | None = None
    place: Hashable = None
    is_shared: bool = False
    """Another has been merged with it."""

    @property
    def root(self) -> Origin:
        """The one that speaks for all that it has been merged with."""
        return self.merged.root if self.merged else self

    @property
    def birthplace(self) -> Hashable:
        """What tells its objects from those of other origins, in any attempt. None if they may meet."""
        return None if self.merged or self.is_shared else self.place

    def absorb(self, other: Origin) -> None:
        other.merged, self.is_shared = self, True
        for name in ("hashed", "is_pooled", "is_stepped", "is_written", "is_compared", "is_cached"):
            setattr(self, name, getattr(self, name) or getattr(other, name))


@dataclass
class Origins:
    enabled: bool = False
    """Whether objects may have boxes and hash tables. Without, loops are unrolled until none needs one."""
    by_place: dict[Hashable, Origin] = field(default_factory=dict)
    has_own_hashes: bool = False
    """Some constant has been given a hash that is not Python's."""
    shows_hashes: bool = False
    """The program depends on hashes, as through the order of a set."""
    made: dict[Hashable, Any] = field(default_factory=dict)
    """The classes that compiled code defines, and their members."""
    attempts: int = 0
    used: bool = False
    failure: CompileError | None = None

    def at(self, place: Hashable) -> Origin:
        if place not in self.by_place:
            self.by_place[place] = Origin(place=place)
        return self.by_place[place].root

    def has(self, place: Hashable, among: Container[Origin]) -> bool:
        return place in self.by_place and self.by_place[place].root in among

    def require_table(self, origin: Origin | None) -> None:
        """Start again with hash tables from this origin. It returns if that can't help."""
        if self.enabled and origin and not origin.root.hashed:
            origin.root.hashed = True
            for other in self.by_place.values() if origin.root.layout else ():  # any may speak of its old boxes
                other.layout = None
            raise Restart

    def require_stepping(self, origin: Origin | None) -> None:
        if self.enabled and origin and not origin.root.is_stepped:
            origin.root.is_stepped = True
            raise Restart

    def hand_out(self, origin: Origin | None) -> None:
        """Python gets one of its objects, and may change it."""
        if origin and origin.root.is_cached and not origin.root.is_written:
            origin.root.is_written = True
            raise Restart

    def show_hashes(self) -> None:
        was_shown, self.shows_hashes = self.shows_hashes, True
        if self.has_own_hashes and not was_shown:
            raise Restart

    def recover(self, error: Restart | CompileError) -> None:
        """Get ready for another attempt, or raise. What fails with boxes and tables may yet compile unrolled."""
        self.attempts += 1
        if isinstance(error, Restart):
            self.used = True
            if self.attempts < _MOST_ATTEMPTS:
                return
            error = CompileError("the types in a list or a dict keep changing", "Give its items one type.")
        if not (self.enabled and self.used):
            raise self.failure or error
        self.enabled, self.failure, self.by_place = False, error, {}
