"""Make a built-in function of machine code and the Python objects that it refers to. This needs no compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tanjit.backends.cpu.engine import engine
from tanjit.backends.cpu.entry import cpython

Entry = Callable[..., Any]


def only_test(*args: Any, **keywords: Any) -> bool:
    """With this as its fallback, an entry point runs nothing, and says whether the call fits."""
    return False


class Linkage(NamedTuple):
    constants: list[Any]
    """The first is a placeholder for the fallback."""
    objects: dict[str, object]
    """By the symbol that stands for the address of each."""
    routines: dict[str, Callable[[], int]]
    """The way to the address of each symbol that a library has."""

    def load(self, images: Sequence[bytes]) -> Callable[[Entry], Entry]:
        """The way from a fallback to an entry point."""
        symbols = cpython.numpy_symbols() | {name: id(x) for name, x in self.objects.items()}
        library = engine().load(images, symbols | {name: find() for name, find in self.routines.items()})
        return lambda fallback: cpython.builtin(
            library["entry"], [fallback, *self.constants[1:]], (library, self.objects)
        )
