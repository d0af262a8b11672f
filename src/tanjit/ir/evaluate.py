"""Run IR in Python, one call a statement. This is the meaning that compiled code is held against."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tanjit.ir import suspension
from tanjit.ir.nodes import IR, Block, Branch, Definition, Global, IRError, Statement, Var
from tanjit.ir.primitive import Primitive
from tanjit.ir.verifier import fault, verify


def evalir(ir: IR, *args: Any) -> Any:
    """Verify `ir`, and run it on one value for each of its arguments, %1 too."""
    verify(ir)
    return run(ir, args)


def signature_of(definition: Definition, defaults: Mapping[str, Any]) -> inspect.Signature:
    return inspect.Signature([p.replace(default=defaults.get(p.name, p.empty)) for p in definition.parameters])


def bind(signature: inspect.Signature, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """One value for each parameter, as Python would give them."""
    bound = signature.bind(*args, **keywords)
    bound.apply_defaults()
    return list(bound.arguments.values())


def call(fn: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if isinstance(fn, Definition):
        return run(fn.ir, [fn, *(bind(signature_of(fn, {}), args, keywords) if keywords else args)])
    return fn(*args, **keywords)


def run(ir: IR, args: Sequence[Any]) -> Any:
    """Run IR that was verified. A closure can outlive that check, so what a later edit breaks is still an `IRError`."""
    frame = _Frame(ir, args)
    result = frame.proceed(suspension.NO_ANSWER)
    if frame.waiting is None:
        return result
    return suspension.generated(frame) if frame.waiting[1].expr.fn is suspension.generator else frame


class _Frame:
    def __init__(self, ir: IR, args: Sequence[Any]) -> None:
        self.ir = ir
        self.values: dict[Var, Any] = {}
        self.item: Any = None
        self.waiting: tuple[Var, Statement] | None = None
        self._enter(ir.block(1), args)

    @property
    def is_suspended(self) -> bool:
        return self.waiting is not None

    def _enter(self, block: Block, args: Sequence[Any]) -> None:
        if len(args) != len(block.arguments):
            raise fault(f"it takes {len(block.arguments)} arguments, and gets {len(args)}", block)
        for v, value in zip(block.arguments, args):
            self.values[v] = _checked(value, block.types.get(v), block, v)
        self.block, self.rest = block, iter(block.statements.items())

    def _read(self, x: Any, user: Var | Branch) -> Any:
        if isinstance(x, Var):
            if x not in self.values:
                raise fault(f"{x} is not defined", self.block, user)
            return self.values[x]
        return x.resolve() if isinstance(x, Global) else x

    def proceed(self, answer: suspension.Answer) -> Any:
        """Run until it returns or suspends."""
        read = self._read
        if self.waiting:
            self.values[self.waiting[0]], self.waiting = answer, None
        while True:
            block = self.block
            for v, statement in self.rest:
                expr = statement.expr
                fn, operands = read(expr.fn, v), [read(x, v) for x in expr.args]
                if suspension.suspends(statement):
                    self.item, self.waiting = next(iter(operands), None), (v, statement)
                    return None
                try:
                    value = call(fn, operands, {key: read(x, v) for key, x in expr.keywords})
                except IRError as error:
                    raise (fault(str(error), block, v) if isinstance(fn, Primitive) else error) from None
                self.values[v] = _checked(value, statement.type, block, v)
            for branch in block.branches:
                if branch.unless is None or not read(branch.unless, branch):
                    break
            else:
                raise fault("no branch is taken", block)
            args = [read(x, branch) for x in branch.args]
            if branch.to == 0:
                return args[0]
            self._enter(self.ir.block(branch.to), args)


def _checked(value: Any, declared: Any, block: Block, v: Var) -> Any:
    if declared is None or declared.admits(value):
        return value
    actual = f"{value.dtype} array of shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__
    raise fault(f"{v} is declared as {declared}, and its value is of type {actual}", block, v)
