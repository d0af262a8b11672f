"""The IR as data: numbered blocks with arguments, holding statements that call Python objects.

An operand is a `Var`, a `Global`, a `Definition`, or else a constant that stands for itself.
"""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any


class IRError(Exception):
    """IR that is malformed, or an edit that makes no sense."""


@dataclass(frozen=True, order=True)
class Var:
    id: int

    def __repr__(self) -> str:
        return f"%{self.id}"


@dataclass(frozen=True)
class Global:
    """A name that is looked up each time the code runs."""

    name: str
    namespace: Mapping[str, Any] = field(compare=False, repr=False)

    def resolve(self) -> Any:
        for scope in (self.namespace, vars(builtins)):
            if self.name in scope:
                return scope[self.name]
        raise NameError(f"name {self.name!r} is not defined")


@dataclass(frozen=True, eq=False)
class Definition:
    """The code of a function. Its IR takes the function itself, then one argument for each parameter.

    Defaults and captured cells belong to the function object, as in Python.
    """

    name: str
    ir: IR
    parameters: tuple[inspect.Parameter, ...]
    captures: tuple[str, ...] = ()


@dataclass(frozen=True)
class Expr:
    fn: Any
    args: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    @property
    def operands(self) -> tuple[Any, ...]:
        return (self.fn, *self.args, *(value for _, value in self.keywords))


@dataclass(frozen=True)
class Statement:
    expr: Expr
    type: Any = None
    line: int | None = None


@dataclass(frozen=True)
class Branch:
    """A jump, taken always or only when `unless` is false. Block 0 is the return."""

    to: int
    args: tuple[Any, ...] = ()
    unless: Any = None
    line: int | None = field(default=None, compare=False)

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.args if self.unless is None else (*self.args, self.unless)


class Block:
    """Arguments, statements, then branches: the first that is taken ends the block."""

    def __init__(self, ir: IR, id: int) -> None:
        self.ir, self.id = ir, id
        self.arguments: list[Var] = []
        self.statements: dict[Var, Statement] = {}
        self.branches: list[Branch] = []

    def __iter__(self) -> Iterator[tuple[Var, Statement]]:
        return iter(list(self.statements.items()))

    def add_argument(self) -> Var:
        self.arguments.append(self.ir.fresh())
        return self.arguments[-1]

    def push(self, statement: Statement | Expr) -> Var:
        variable = self.ir.fresh()
        self.statements[variable] = statement if isinstance(statement, Statement) else Statement(statement)
        return variable

    def branch(self, to: Block | int, *args: Any, unless: Any = None, line: int | None = None) -> None:
        self.branches.append(Branch(to.id if isinstance(to, Block) else to, args, unless, line))

    def ret(self, value: Any, line: int | None = None) -> None:
        self.branch(0, value, line=line)


class IR:
    def __init__(self) -> None:
        self.blocks = [Block(self, 1)]
        self._count = 0

    def __iter__(self) -> Iterator[tuple[Var, Statement]]:
        return iter([pair for block in self.blocks for pair in block])

    def fresh(self) -> Var:
        self._count += 1
        return Var(self._count)

    def block(self, id: int) -> Block:
        return self.blocks[id - 1]

    def add_block(self) -> Block:
        self.blocks.append(Block(self, len(self.blocks) + 1))
        return self.blocks[-1]


def map_operands(node: Any, change: Any) -> Any:
    """A copy of an expression, statement or branch with `change` applied to each operand."""
    match node:
        case Expr(fn, args, keywords):
            return Expr(change(fn), tuple(map(change, args)), tuple((k, change(v)) for k, v in keywords))
        case Statement():
            return replace(node, expr=map_operands(node.expr, change))
    unless = None if node.unless is None else change(node.unless)
    return replace(node, args=tuple(map(change, node.args)), unless=unless)
