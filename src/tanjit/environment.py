"""Our environment variables. One that is blank is unset, and a bad value is an error that names the variable."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

from tanjit.errors import SettingError

T = TypeVar("T")

_TRUTHS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def text(name: str) -> str | None:
    given = os.environ.get(name, "")
    return given if given.strip() else None


def parsed(name: str, parse: Callable[[str], T], expected: str) -> T | None:
    given = text(name)
    try:
        return None if given is None else parse(given)
    except (KeyError, ValueError):
        raise SettingError(f"{name} must be {expected}, and is {given!r}") from None


def whole_number(name: str, least: int) -> int | None:
    def parse(given: str) -> int:
        if int(given) < least:
            raise ValueError
        return int(given)

    return parsed(name, parse, f"a whole number from {least} up")


def flag(name: str) -> bool:
    return bool(parsed(name, lambda given: _TRUTHS[given.strip().lower()], "1 or 0"))


def path(name: str) -> str | None:
    def expanded(given: str) -> str:
        if (found := os.path.expanduser(given)).startswith("~"):
            raise ValueError
        return found

    return parsed(name, expanded, "a path that starts with ~ only for a user who has a home")
