"""The derivatives that a rewritten function may take. They exist only in compiled code.

`specialize/derivatives/for_rewrites.py` gives each its meaning there.
"""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

from tanjit.lib.signatures import Function

T = TypeVar("T")


def _only_compiled() -> NoReturn:
    raise TypeError("a rewrite takes derivatives only in compiled code")


def held(x: T) -> T:
    """A nest of numbers and arrays, as constants of every derivative. Its arrays are read-only copies."""
    return x


def order() -> int:
    """How many derivatives are being taken round this place. It is known at compile time."""
    return 0


def gradient(f: Function) -> Function:
    """By its first argument, which may be a nest."""
    _only_compiled()


def push_forward(f: Function, x: Any, tangent: Any) -> tuple[Any, Any]:
    """`f(x)` and its derivative along `tangent`. Both `x` and the result may be nests."""
    _only_compiled()


def dense_jacobian(f: Function, x: Any) -> Any:
    """In forward mode, with the result's axes first."""
    _only_compiled()
