"""The derivatives that a rewritten function may take. They exist only in compiled code.

`specialize/derivatives/for_rewrites.py` gives each its meaning there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.routines import Probe
from tanjit.lib.registry import emits
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import only_compiled
from tanjit.lib.values import Array

T = TypeVar("T")


def held(x: T) -> T:
    """A nest of numbers and arrays, as constants of every derivative. Its arrays are read-only copies."""
    return x


def held_call(f: Callable[..., T], /, *args: Any) -> T:
    """`held(f(*args))`, where no derivative looks into `f`, even by what it captures. `order()` is 0 inside."""
    return f(*args)


def order() -> int:
    """How many derivatives are being taken around this point. It is known at compile time."""
    return 0


def varies(x: Any) -> bool:
    """Whether a number or an array depends on the arguments of a derivative around this point.

    That is found when the derivative is taken, so the specialiser sees a run-time bool. It may err towards true.
    """
    return False


def gradient(f: Function) -> Function:
    """By its first argument, which may be a nest."""
    only_compiled()


def push_forward(f: Function, x: Any, tangent: Any) -> tuple[Any, Any]:
    """`f(x)` and its derivative along `tangent`. Both `x` and the result may be nests."""
    only_compiled()


def dense_jacobian(f: Function, x: Any) -> Any:
    """In forward mode, with the result's axes first."""
    only_compiled()


def sparse_jacobian(f: Function, x: NDArray, most: int) -> tuple[tuple[NDArray, NDArray, NDArray], bool]:
    """For real vectors: the `(data, indices, indptr)` of a CSC matrix, and whether it is the Jacobian.

    It is not, if the compressed Jacobian would have more than `most` entries. Call it inside a `held_call`.
    """
    only_compiled()


def probe(x: NDArray, level: int) -> NDArray:
    """The derivative of `x` along an arbitrary direction in the arguments of a derivative that is being taken.

    `level` counts those from the innermost. An adaptive method controls the error of its derivatives by this.
    """
    only_compiled()


@emits(probe)
def _probe(b: Builder, x: Array, level: int) -> Array:
    return Array(b.emit(ops.EXTERN, x.ref, routine=Probe(level=level)))


def switching(like: NDArray, level: int) -> NDArray:
    """How near the innermost loop's iteration has come to a switch or a kink that moves along the direction of `probe`.

    That is the largest ratio of a margin's derivative to the margin, or zero. It fills an array `like` this one.
    """
    only_compiled()


@emits(switching)
def _switching(b: Builder, like: Array, level: int) -> Array:
    return Array(b.emit(ops.EXTERN, like.ref, routine=Probe(level=level, of_switches=True)))


def traits(f: Function, /, *args: Any) -> tuple[bool, bool, bool]:
    """Whether all that `f(*args)` calls has a derivative, it has switches, and it writes to `args`. It is not run."""
    only_compiled()


def switches(f: Function, kinks: bool, /, *args: Any) -> tuple[Any, NDArray, NDArray, NDArray]:
    """`f(*args)`, and of each switch that it runs, in order, the site, the outcome and the margin.

    A switch is an operation at which a function of floats may jump, such as a comparison or `floor`. Its margin is zero
    where its outcome changes. With `kinks`, so is one at which a derivative may jump, such as `abs`.
    """
    only_compiled()


def as_solution(x: T, residual: Function, solve: Function) -> T:
    """A held array, differentiated through `residual(x) == 0`, which has its shape and its dtype.

    `solve(r, is_adjoint)` gives the `dx` that takes `r` off the residual, or applies the adjoint of that map. It is
    held, and runs only where a derivative passes through. So it is the place to raise if the solver has failed.
    """
    return x
