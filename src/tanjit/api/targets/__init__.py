"""The back ends, as the rest of the package sees them: one module each, imported when it is first used."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast

from tanjit.core.boundary.interface import Interface
from tanjit.errors import Position

if TYPE_CHECKING:
    from tanjit.api.compiled import Call
    from tanjit.core.target import Target

NAMES = ("cpu", "xla", "spirv", "cuda")
Entry = Callable[..., Any]


@dataclass(frozen=True)
class Version:
    interface: Interface
    link: Callable[[Entry], Entry]
    """Gives an entry point, which hands a call that it does not fit to the fallback that it was given."""


class Backend(Protocol):
    def target(self) -> Target:
        """What the passes and the library may know of it."""

    def version(self, call: Call) -> Version:
        """Compile for this call."""

    def artifacts(self, call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
        """The back end's own stages in order, each by its file name, with those of its passes that match."""

    def hardware(self) -> dict[str, Any]:
        """What the code is made for, as JSON."""

    def placements(self, call: Call) -> list[tuple[Position, str]]:
        """How each piece of the program runs, in order. Only a back end that launches kernels is asked."""


def backend(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"{__name__}.{name}"))
