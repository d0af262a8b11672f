"""Keep a command from writing over a file that it has read, under whatever name."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from tanjit.cli.options import UsageError

_Identity = tuple[int, int]
_watching: list[set[_Identity]] = []


class Output:
    """The file that a command was told to write."""

    def __init__(self, name: str, opened: set[_Identity]) -> None:
        self.name, self._opened = name, opened
        self._path = Path(name).absolute()  # the user's module may change the directory

    def path(self) -> Path:
        """Unless it is one of the inputs so far. An import from cached bytecode does not open its source."""
        if identity := _identity(self._path):
            modules = [x for x in list(sys.modules.values()) if isinstance(x, ModuleType)]
            sources = (_identity(object.__getattribute__(x, "__dict__").get("__file__")) for x in modules)
            if identity in self._opened or identity in sources:
                raise UsageError(f"{self.name} is an input of this command, and would be lost: name another output")
        return self._path


@contextlib.contextmanager
def guarded(name: str | None) -> Iterator[Output | None]:
    """Files that are opened for reading inside this are inputs, even those that the user's own code opens."""
    if _identity(name):
        _start_watching()
    _watching.append(opened := set[_Identity]())
    try:
        yield Output(name, opened) if name else None
    finally:
        _watching.pop()


@functools.cache
def _start_watching() -> None:
    """A hook slows Python a little and can't be removed, so it waits until there is a file to lose."""
    sys.addaudithook(_note)


def _note(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and _watching and not details[2] & os.O_WRONLY and (identity := _identity(details[0])):
        _watching[-1].add(identity)


def _identity(file: Any) -> _Identity | None:
    """The same through every link. Only a regular file has one, since writing to a device loses nothing."""
    try:
        found = os.stat(file)
    except (OSError, TypeError, ValueError):
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
