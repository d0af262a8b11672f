"""Write structured control flow as untyped IR, and keep track of which arrays are views of which.

A tensor of rank 0 is a NumPy scalar, and any other is an array.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tanjit.errors import Line
from tanjit.interop.importer import primitives
from tanjit.interop.importer.module import Shape
from tanjit.ir import IR, Definition, Statement, Var, intrinsics, prune, renumber, xcall

Operand = Any
"""A variable of the IR, or a constant."""
Operands = Sequence[Operand]

_VIEWING = (primitives.argument, primitives.window, np.reshape, np.transpose, np.flip, np.real, np.imag)
"""These may share memory with their first operand. Every other call gives a scalar, or an array of its own."""


class Code:
    def __init__(self, line: Line) -> None:
        self.ir, self.line = IR(), line
        self.block = self.ir.block(1)
        self.ir.add_argument()
        self._bases: dict[Var, Var | None] = {}

    def parameter(self) -> Var:
        return self.ir.add_argument()

    def finish(self, name: str, result: Operand) -> Definition:
        self.block.ret(result, self.line)
        names = [f"arg{k}" for k in range(len(self.ir.arguments) - 1)]
        parameters = tuple(inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names)
        return Definition(name, renumber(prune(self.ir)), parameters)

    def call(self, function: Any, /, *args: Operand, **keywords: Operand) -> Var:
        result = self.block.push(Statement(xcall(function, *args, **keywords), line=self.line))
        if function in _VIEWING:
            self._bases[result] = self.base(args[0])
        return result

    def base(self, x: Operand) -> Var | None:
        """The variable that owns the memory of `x`, or None for a constant and its views."""
        return self._bases.get(x, x) if isinstance(x, Var) else None

    # Arrays

    def items(self, pack: Operand, count: int) -> list[Var]:
        return [self.call(operator.getitem, pack, k) for k in range(count)]

    def copy(self, x: Operand) -> Var:
        return self.call(np.ndarray.copy, x)

    def full(self, shape: Shape, x: Operand) -> Operand:
        return self.call(primitives.expand, x, shape, ()) if shape else x

    def window(self, x: Operand, starts: Operands, sizes: Sequence[int | None], steps: Sequence[int] = ()) -> Operand:
        """A view, in which a size of None drops its axis. If all are dropped, this is the element itself."""
        if not sizes:
            return x
        view = self.call(primitives.window, x, tuple(sizes), tuple(steps) or (1,) * len(sizes), *starts)
        return self.call(operator.getitem, view, ()) if all(n is None for n in sizes) else view

    def element(self, x: Operand, index: Operands) -> Operand:
        return self.window(x, index, [None] * len(index))

    def store(
        self, x: Operand, value: Operand, starts: Operands, sizes: Sequence[int | None] = (), steps: Sequence[int] = ()
    ) -> None:
        """Write to a window of `x`, or by default to one element."""
        shape = tuple(sizes) or (None,) * len(starts)
        view = self.call(primitives.window, x, shape, tuple(steps) or (1,) * len(starts), *starts)
        self.call(operator.setitem, view, ..., value)

    def transposed(self, x: Operand, order: Sequence[int]) -> Operand:
        return x if list(order) == sorted(order) else self.call(np.transpose, x, tuple(order))

    # Control flow

    def _begin(self, count: int = 0) -> list[Var]:
        """Go on in a new block, and give its arguments."""
        self.block = self.ir.add_block()
        return [self.block.add_argument() for _ in range(count)]

    def choose(self, condition: Operand, then: Callable[[], Operands], otherwise: Callable[[], Operands]) -> list[Var]:
        """Each arm must give arrays that it owns."""
        fork, arms, ends = self.block, [], []
        for build in (then, otherwise):
            self._begin()
            arms.append(self.block)
            yields = build()
            ends.append((self.block, yields))
        fork.branch(arms[1], unless=condition, line=self.line)
        fork.branch(arms[0], line=self.line)
        results = self._begin(len(yields))
        for end, yields in ends:
            end.branch(self.block, *yields, line=self.line)
        return results

    def repeat(self, first: Operands, test: Callable[..., Operand], step: Callable[..., Operands]) -> list[Var]:
        """While `test(*carried)`, go on with `step(*carried)`. The loop must own the arrays that it carries."""
        before, carried = self.block, self._begin(len(first))
        header = self.block
        before.branch(header, *first, line=self.line)
        condition, fork = test(*carried), self.block
        self._begin()
        body, following = self.block, step(*carried)
        self.block.branch(header, *following, line=self.line)
        self._begin()
        fork.branch(self.block, unless=condition, line=self.line)
        fork.branch(body, line=self.line)
        return carried

    def count(self, start: Operand, stop: Operand, first: Operands, step: Callable[..., Operands]) -> list[Var]:
        """`carried = step(i, *carried)` for each `i` of a range."""
        cursor = self.call(intrinsics.iterate, self.call(range, start, stop))
        return self.repeat(
            first,
            lambda *_: self.call(intrinsics.advance, cursor),
            lambda *carried: step(self.call(intrinsics.current, cursor), *carried),
        )

    def nest(self, shape: Sequence[int], step: Callable[..., Operands | None], *first: Operand) -> Operands:
        """`carried = step(index, *carried)` for each index of a shape, in C order."""

        def inside(index: Operands, *carried: Operand) -> Operands:
            if len(index) == len(shape):
                return step(index, *carried) or ()
            if shape[len(index)] == 1:
                return inside([*index, 0], *carried)
            return self.count(0, shape[len(index)], carried, lambda i, *state: inside([*index, i], *state))

        return inside([], *first)
