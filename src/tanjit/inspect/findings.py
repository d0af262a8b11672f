"""What `explain` has to say of one line, and the words that all its parts share."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterable
from dataclasses import dataclass

from tanjit.errors import Line, Position, Reverse
from tanjit.specialize.interpreter.library_frames import is_library_line

Place = tuple[str, int]
"""A file and a line number. Two `Line`s are equal whatever their files."""


class Topic(enum.Enum):
    """What a finding is about, if it may be summed up with others. The value is the noun that counts them."""

    LOOP = "loop"
    UNFUSED = "missed fusion"
    ALLOCATION = "repeated allocation"
    TAPE = "tape"
    SNAPSHOTS = "possible checkpoint"
    WHOLE_TAPE = "unbounded tape"


@dataclass(frozen=True)
class Finding:
    position: Position
    text: str
    costly: bool = False
    """It is a thing that may make the code slow."""
    work: float | None = None
    """What it costs, in additions, if that is not all the work of its line."""
    topic: Topic | None = None
    tape_bytes: float | None = None
    sources: tuple[Position, ...] = ()
    """Where the values that a tape takes come from."""

    def __str__(self) -> str:
        return f"in reverse: {self.text}" if isinstance(self.position, Reverse) else self.text

    @property
    def bulleted(self) -> str:
        return f"{'!' if self.costly else '-'} {self}"


def own_line(position: Position) -> Line | None:
    """The innermost that is not in a library's source."""
    return next((line for line in reversed(position) if not is_library_line(line)), None)


def is_in_library(position: Position) -> bool:
    """Whether it is in code that the user calls and can't change: tanjit's own, or a library's."""
    line = own_line(position)
    return line is not None and (line.is_in_callee or line is not position[-1])


def is_called_back(position: Position, caller: Position) -> bool:
    """Whether it is in a function of the user's that the library code at `caller` calls."""
    outer = position[: len(caller)]
    return outer == caller and is_in_library(caller) and is_in_library(outer) and not is_in_library(position)


def place_of(line: Line) -> Place:
    return line.file, int(line)


def file_names(files: Iterable[str]) -> dict[str, str]:
    """For each, the shortest end of its path that no other has."""
    paths = {file: file.split(os.sep) for file in files}

    def name(parts: list[str]) -> str:
        ends = (parts[-k:] for k in range(1, len(parts)))
        unique = (end for end in ends if sum(other[-len(end) :] == end for other in paths.values()) == 1)
        return os.sep.join(next(unique, parts))

    return {file: name(parts) for file, parts in paths.items()}


def lines(positions: Iterable[Position], seen_from: Position) -> str:
    """`line 4`, or `lines 4, 5 and model.py:9`."""
    home = seen_from[-1].file if seen_from else None
    places = sorted({(x[-1].file != home, *place_of(x[-1])) for x in positions if x})
    names = [f"{os.path.basename(file)}:{number}" if away else str(number) for away, file, number in places]
    word = "" if not places or places[0][0] else "line " if len(names) == 1 else "lines "
    return word + listed(names)


def at(position: Position, seen_from: Position, word: str = "at") -> str:
    """` at line 4`, unless that is where the reader is."""
    same = not position or (seen_from and place_of(position[-1]) == place_of(seen_from[-1]))
    return "" if same else f" {word} {lines([position], seen_from)}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: float, noun: str) -> str:
    return f"{round(number):,} {noun}{'' if round(number) == 1 else 's'}"


def size(count: float) -> str:
    if count < 1000:
        return counted(count, "byte")
    for unit in ("kB", "MB", "GB"):
        if (count := count / 1000) < 999.5:
            return f"{count:.3g} {unit}"
    return f"{count / 1000:,.1f} TB"
