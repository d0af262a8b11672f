"""What the solvers of equations share: their report, and the derivatives of what they find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tanjit.lib.derivatives import held, order
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.solvers import if_solved

COMPILED = True
T = TypeVar("T")
Found = tuple[Any, int, int, bool]
"""The point, the iterations, the calls that were made, and whether it converged."""


def as_root(found: T, residual: Callable[[T], Any]) -> T:
    """`found`, differentiated through `residual(found) == 0` and not through the steps that found it.

    Compiled code has `specialize/derivatives/implicit.py` in its place.
    """
    return found


def by_chord_steps(x: NDArray, residual: Function, solve: Function) -> Any:
    """The constant `x`, with the derivatives of a root. `solve` inverts the derivative of the residual at `x`.

    Each step has length zero, and makes one more order of derivatives right.
    """
    for _ in (None,) * order():
        r = residual(x)
        x = x - solve(r - held(r))
    return x


def if_converged(root: T, converged: bool) -> T:
    message = "a derivative is taken through a solve that has failed: start nearer, or allow more iterations"
    return if_solved(root, converged, message) if order() else root


@dataclass
class RootResults:
    """What SciPy's class of this name is in compiled code."""

    root: Any
    iterations: int
    function_calls: int
    converged: bool
    method: str

    @property
    def flag(self) -> str:
        from scipy.optimize._zeros_py import CONVERGED, CONVERR  # this module is loaded without SciPy too

        return str(CONVERGED) if self.converged else str(CONVERR)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)
