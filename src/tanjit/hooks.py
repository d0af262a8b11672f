"""What a layer needs of one above it. The package's `__init__`, which stands above all, says who provides each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Hook:
    """A function whose provider is imported when it is first called."""

    provider: Callable[[], Callable[..., Any]]

    def __call__(self, *args: Any) -> Any:
        return self.provider()(*args)


lower = Hook()
"""From a Python function to its IR, for a dynamo."""
primitives = Hook()
"""Typed IR's operations by name, for the parser."""
jit = Hook()
"""For a part of a rewrite that is compiled apart."""
dumping = Hook()
"""From a call and a folder to the context in which to compile it."""
name_suspects = Hook()
"""For a failed `check_grads`, the lines that may be at fault."""
warn_of_versions = Hook()
warn_of_modules = Hook()
