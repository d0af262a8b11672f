"""What an `extern` runs: code that Core can't see into, in Python or in a native library.

A routine reads its operands, which are scalars and refs, and writes none of them. Each ref that it gives is a new
buffer. So the passes need to know only the types of its results, and how a derivative goes through it.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.core.boundary.addresses import UNTRUSTED
from tanjit.core.nodes import CoreError, Result, Value
from tanjit.core.types import INT, DType, Layout, List, Ref, Scalar, c_order

if TYPE_CHECKING:
    from tanjit.core.builder import Builder

_NUMERIC = (np.ndarray, np.generic, int, float, complex)


@dataclass(frozen=True)
class Gives:
    """One result of a routine."""

    dtype: DType
    extents: tuple[int | None, ...] | None = None
    """For a ref, the operand that holds each extent, or None where only the routine knows it."""


@dataclass(frozen=True)
class Reversal:
    """What a derivative rule works from. The refs hold what they held when the routine returned."""

    b: Builder
    operands: Sequence[Value]
    results: Sequence[Value]
    cotangents: Sequence[Value | None]
    """A scalar or a tensor for each result, or None where it is zero. At least one is not None."""
    wanted: Sequence[bool]


Pullback = Callable[[Reversal], dict[int, Value]]
"""Emits the cotangents of operands, and gives them by position. It emits ordinary Core, so derivatives nest.

It must be linear in the cotangents, and say so where they are zero: forward mode differentiates it there.
"""


@dataclass(frozen=True)
class Ambiguity:
    """At some operands other results would do as well, and the pullback is right only if the choice doesn't matter."""

    message: str
    """The warning, where nothing more can be found out than that it arises."""
    arises: Callable[[Builder, Sequence[Value]], Value]
    """Whether it may, at these operands."""
    audit: Callable[[Reversal], None]
    """Emits checks that fail if the cotangents show that the choice matters."""
    vary: Callable[[Builder, Sequence[Value]], Sequence[Value]] | None = None
    """The operands for another choice, if one is needed for the audit to be sure."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Routine:
    name: str
    """As the user knows it."""
    gives: tuple[Gives, ...]
    pullback: Pullback | None = None
    """Without one, a derivative that needs it is refused."""
    pushforward: Callable[[Builder, Sequence[Value], Sequence[Value]], Sequence[Value]] | None = None
    """From the operands and the tangents of the inputs to those of the results. By default, the transposed pullback."""
    varies_with: tuple[int, ...] | None = None
    """The operands that a derivative is taken by, if not all."""
    ambiguity: Ambiguity | None = None
    reason: str = ""
    """Why Python runs it, if the user did not ask for that."""
    remedy: str = ""
    """Another way to a derivative than a rule."""
    may_raise: bool = True
    """False if the checks before it leave it no way to fail. It may then be moved past a write, or dropped."""

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def copies(self) -> Sequence[int] | None:
        """If it is there only for its rule, the operand of which each result is a copy."""
        return None

    def order(self, rank: int) -> tuple[int, ...]:
        return c_order(rank)

    def takes_threads(self, results: Sequence[Value]) -> str | None:
        """If it may run on several threads when its operands are large, its name in `explain`."""
        return "BLAS"

    def inputs(self, operands: Sequence[Value]) -> Sequence[Value]:
        return operands if self.varies_with is None else [operands[k] for k in self.varies_with]

    def infer(self, operands: Sequence[Value]) -> list[Result]:
        if any(x.is_tensor or isinstance(x.type, List) for x in operands):
            raise CoreError("an extern takes scalars and refs")
        results: list[Result] = []
        for gives in self.gives:
            if gives.extents is None:
                results.append((Scalar(gives.dtype), ()))
                continue
            if not all(k is None or (0 <= k < len(operands) and operands[k].is_index) for k in gives.extents):
                raise CoreError("an extent of an extern's result must be an int operand")
            extents = tuple(None if k is None else operands[k].form for k in gives.extents)
            shape = tuple(None if n is None else n.static for n in extents)
            results.append((Ref(gives.dtype, shape, Layout.packed(self.order(len(shape)))), extents))
        return results

    def run(self, *operands: Any) -> Sequence[Any]:
        """The results, as NumPy scalars and new arrays."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Identity(Routine):
    """Gives copies of its first operands. It is there only for its rule, or for its lack of one."""

    count: int
    may_raise: bool = False

    @property
    def copies(self) -> Sequence[int]:
        return range(self.count)

    def infer(self, operands: Sequence[Value]) -> list[Result]:
        return [
            (Ref(x.dtype, x.ref.shape, Layout.packed(c_order(x.rank))) if x.is_memory else x.type, x.extents)
            for x in operands[: self.count]
        ]

    def run(self, *operands: Any) -> Sequence[Any]:
        return [x.copy() for x in operands[: self.count]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Probe(Identity):
    """Stands for the derivative of its operand along some direction: see `transforms/autodiff/probes.py`."""

    level: int
    """Which of the derivatives round it is meant, from the innermost. If there are fewer, it gives zeros."""
    of_switches: bool = False
    """It stands for the fastest relative change of a switch's margin, in the iteration of its loop so far."""
    name: str = "probe"
    gives: tuple[Gives, ...] = ()
    count: int = 1
    varies_with: tuple[int, ...] | None = ()

    def run(self, *operands: Any) -> Sequence[Any]:
        return [np.zeros_like(operands[0])]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Graph(Routine):
    """Stands for what each element of a vector depends on: see `transforms/autodiff/dependence_graph.py`."""

    name: str = "graph"
    gives: tuple[Gives, ...] = (Gives(INT, (None,)),) * 3
    varies_with: tuple[int, ...] | None = ()
    may_raise: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Varies(Identity):
    """Gives its first operand, a bool, which a derivative sets if the second depends on its arguments."""

    count: int = 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Python(Routine):
    function: Callable[..., Sequence[Any]]
    """From NumPy scalars and read-only copies of the arrays, to a number or an array for each result."""
    is_auxiliary: bool = False
    """It only serves another call into Python, or follows from one whose result is unknown."""
    keeps: bool = False
    """For its first result the function gives an object and the bytes that it takes. The result is a buffer of that
    size, so that tapes count it, which is never touched and keeps the object alive."""
    takes_kept: bool = False
    """Its first operand is such a buffer, and the function gets the object. For a copy it gets something else."""

    def conformed(self, results: Sequence[Any], /, *operands: Any) -> tuple[Any, ...]:
        """NumPy scalars and plain arrays of exactly the declared types, which native code may then trust."""
        found = list(results[: self.keeps])
        for result, gives in zip(results[self.keeps :], self.gives[self.keeps :], strict=True):
            if isinstance(result, np.ma.MaskedArray) or not isinstance(result, _NUMERIC):
                kind = type(result).__name__
                raise TypeError(f"`{self.name}` gave a `{kind}`, where a number or an array was expected")
            x, extents = np.asarray(result), gives.extents or ()
            if x.dtype != gives.dtype or x.ndim != len(extents):
                wanted = f"{gives.dtype} of rank {len(extents)}"
                raise TypeError(f"`{self.name}` gave {x.dtype} of rank {x.ndim}, where {wanted} was expected")
            if any(k is not None and operands[k] != n for k, n in zip(extents, x.shape)):
                raise ValueError(f"`{self.name}` gave an array of the unexpected shape {x.shape}")
            found.append(x[()] if gives.extents is None else x)
        return tuple(found)

    def run(self, *operands: Any) -> Sequence[Any]:
        copies = [_frozen(x) if isinstance(x, np.ndarray) else x for x in operands]
        context = contextvars.copy_context()
        context.run(UNTRUSTED.set, True)
        results = self.conformed(context.run(self.function, *copies), *copies)
        return [np.empty(0, np.uint8)] * self.keeps + [x.copy() for x in results[self.keeps :]]


def _frozen(x: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    copy = x.copy(order="K")
    copy.flags.writeable = False
    return copy
