"""The IR as data: numbered blocks with arguments, holding statements that call Python objects.

An operand is a `Var`, a `Global`, a `Definition`, or else a constant that stands for itself.
Edits keep every variable's name. They may leave the IR malformed for a while: `verify` is what checks it.
"""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tanjit.ir.types import Type
from tanjit.lazy_imports import resolved


class IRError(Exception):
    """IR that is malformed, or an edit that makes no sense."""


def _text(node: Any) -> str:
    from tanjit.ir.text.printer import text_of  # the printer is built on these classes

    return text_of(node)


@dataclass(frozen=True, order=True)
class Var:
    """A variable, which is defined once and prints as `%id`."""

    id: int

    def __repr__(self) -> str:
        return f"%{self.id}"


@dataclass(frozen=True)
class Global:
    """A name that is looked up each time the code runs."""

    name: str
    namespace: Mapping[str, Any] = field(compare=False, repr=False)
    sees_builtins: bool = field(default=True, compare=False, repr=False)
    """False for a name from parsed text, which must not reach `eval` and its kin."""

    def resolve(self) -> Any:
        for scope in (self.namespace, vars(builtins) if self.sees_builtins else {}):
            if self.name in scope:
                return resolved(scope, self.name)
        raise NameError(f"name {self.name!r} is not defined")


@dataclass(frozen=True, eq=False, repr=False)
class Definition:
    """The code of a function. Its IR takes the function itself, then one argument for each parameter.

    Defaults and captured cells belong to the function object, as in Python.
    """

    name: str
    ir: IR
    parameters: tuple[inspect.Parameter, ...]
    captures: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<definition of {self.name}>"


@dataclass(frozen=True)
class Expr:
    """A call of `fn` on operands."""

    fn: Any
    args: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    @property
    def operands(self) -> tuple[Any, ...]:
        return (self.fn, *self.args, *(value for _, value in self.keywords))

    def __str__(self) -> str:
        return _text(self)


@dataclass(frozen=True)
class Statement:
    """An expression, with its declared type and its source line if it has them."""

    expr: Expr
    type: Any = None
    line: int | None = None

    def __str__(self) -> str:
        return _text(self)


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

    def __str__(self) -> str:
        return _text(self)


def _statement(given: Statement | Expr, line: int | None = None) -> Statement:
    if isinstance(given, Expr):
        return Statement(given, line=line)
    if not isinstance(given, Statement):
        raise IRError(f"a statement is a call, and {given!r} is not: make one with `xcall`, or use `substitute`")
    return given


class _Statements:
    """What a block and a whole IR share: their statements as an ordered collection, indexed by variable.

    A bare expression takes the source line of the statement that it replaces or stands beside, and has no type.
    """

    def block_of(self, variable: Var) -> Block:
        """The block that holds the statement `variable`."""
        raise NotImplementedError

    def __getitem__(self, variable: Var) -> Statement:
        return self.block_of(variable).statements[variable]

    def __setitem__(self, variable: Var, statement: Statement | Expr) -> None:
        statements = self.block_of(variable).statements
        statements[variable] = _statement(statement, statements[variable].line)

    def __delitem__(self, variable: Var) -> None:
        del self.block_of(variable).statements[variable]

    def insert(self, before: Var, statement: Statement | Expr) -> Var:
        return self._beside(before, statement, before=True)

    def insert_after(self, after: Var, statement: Statement | Expr) -> Var:
        return self._beside(after, statement, before=False)

    def _beside(self, anchor: Var, statement: Statement | Expr, before: bool) -> Var:
        block = self.block_of(anchor)
        statement = _statement(statement, block.statements[anchor].line)
        # Only the tail moves, so that an edit near the end of a long block is cheap.
        tail = []
        while anchor in block.statements if before else next(reversed(block.statements)) != anchor:
            tail.append(block.statements.popitem())
        variable = block.push(statement)
        block.statements.update(reversed(tail))
        return variable

    def __repr__(self) -> str:
        return _text(self)

    def _repr_html_(self) -> str:
        from tanjit.ir.display import html_of

        return html_of(repr(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from tanjit.ir.display import for_terminal

        printer.text(for_terminal(repr(self)))


class Block(_Statements):
    """Arguments, statements, then branches: the first that is taken ends the block."""

    def __init__(self, ir: IR, id: int) -> None:
        self.ir, self.id = ir, id
        self.arguments: list[Var] = []
        self.types: dict[Var, Type] = {}
        """The types of those arguments that declare one."""
        self.statements: dict[Var, Statement] = {}
        self.branches: list[Branch] = []

    def __iter__(self) -> Iterator[tuple[Var, Statement]]:
        return iter(list(self.statements.items()))

    def __contains__(self, variable: object) -> bool:
        return isinstance(variable, Var) and variable in self.statements

    def block_of(self, variable: Var) -> Block:
        if variable not in self:
            raise IRError(f"{variable!r} is not a statement of block {self.id}")
        return self

    def add_argument(self, type: Type | None = None) -> Var:
        """A new last argument. The branches that lead here are left as they are."""
        self.arguments.append(variable := self.ir.fresh())
        if type is not None:
            self.types[variable] = type
        return variable

    def delete_argument(self, variable: Var) -> None:
        """Remove an argument, and what each branch passes for it."""
        if variable not in self.arguments:
            raise IRError(f"{variable!r} is not an argument of block {self.id}")
        k = self.arguments.index(variable)
        del self.arguments[k]
        self.types.pop(variable, None)
        for block in self.ir.blocks:
            block.branches[:] = [
                replace(b, args=b.args[:k] + b.args[k + 1 :]) if b.to == self.id else b for b in block.branches
            ]

    def push(self, statement: Statement | Expr) -> Var:
        statement = _statement(statement)
        variable = self.ir.fresh()
        self.statements[variable] = statement
        return variable

    def push_first(self, statement: Statement | Expr) -> Var:
        return self.insert(next(iter(self.statements)), statement) if self.statements else self.push(statement)

    def branch(self, to: Block | int, *args: Any, unless: Any = None, line: int | None = None) -> None:
        self.branches.append(Branch(to.id if isinstance(to, Block) else to, args, unless, line))

    def ret(self, value: Any, line: int | None = None) -> None:
        """End the block by returning `value`, in place of the return that ends it now, if one does."""
        if self.branches and self.branches[-1].to == 0 and self.branches[-1].unless is None:
            replaced = self.branches.pop()
            line = replaced.line if line is None else line
        self.branch(0, value, line=line)

    def rewrite_operands(self, change: Callable[[Any], Any]) -> None:
        self.statements = {v: map_operands(statement, change) for v, statement in self.statements.items()}
        self.branches = [map_operands(branch, change) for branch in self.branches]


class IR(_Statements):
    """A function's blocks. Arguments and `push_first` go to the first block; `push` and `ret` to the last."""

    def __init__(self) -> None:
        self.blocks = [Block(self, 1)]
        self._count = 0

    def __iter__(self) -> Iterator[tuple[Var, Statement]]:
        return iter([pair for block in self.blocks for pair in block])

    def __contains__(self, variable: object) -> bool:
        return any(variable in block for block in self.blocks)

    @property
    def arguments(self) -> list[Var]:
        return self.block(1).arguments

    def fresh(self) -> Var:
        self._count += 1
        return Var(self._count)

    def reserve(self, variable: Var) -> None:
        """Keep `fresh` from ever giving `variable`."""
        self._count = max(self._count, variable.id)

    def block(self, id: int) -> Block:
        if not isinstance(id, int) or not 1 <= id <= len(self.blocks):
            raise IRError(f"there is no block {id!r}")
        return self.blocks[id - 1]

    def block_of(self, variable: Var) -> Block:
        for block in self.blocks:
            if variable in block:
                return block
        raise IRError(f"{variable!r} is not a statement of this IR")

    def add_block(self) -> Block:
        self.blocks.append(Block(self, len(self.blocks) + 1))
        return self.blocks[-1]

    def delete_block(self, block: Block | int) -> None:
        """Remove a block that no other branches to. Those after it move up by one."""
        gone = self.block(block.id if isinstance(block, Block) else block)
        if gone.id == 1:
            raise IRError("block 1 is the entry, and can't be deleted")
        self.arrange([other for other in self.blocks if other is not gone])

    def arrange(self, blocks: list[Block]) -> None:
        """Keep only `blocks`, numbered in this order, with their branches following them."""
        numbers = {0: 0} | {block.id: k for k, block in enumerate(blocks, 1)}
        for block in blocks:
            for branch in block.branches:
                if branch.to not in numbers:
                    raise IRError(f"block {block.id} still branches to block {branch.to}")
        for block in blocks:
            block.id = numbers[block.id]
            block.branches = [replace(branch, to=numbers[branch.to]) for branch in block.branches]
        self.blocks = list(blocks)

    def add_argument(self, type: Type | None = None) -> Var:
        return self.block(1).add_argument(type)

    def delete_argument(self, variable: Var) -> None:
        self.block(1).delete_argument(variable)

    def push(self, statement: Statement | Expr) -> Var:
        return self.blocks[-1].push(statement)

    def push_first(self, statement: Statement | Expr) -> Var:
        return self.block(1).push_first(statement)

    def branch(self, to: Block | int, *args: Any, unless: Any = None, line: int | None = None) -> None:
        self.blocks[-1].branch(to, *args, unless=unless, line=line)

    def ret(self, value: Any, line: int | None = None) -> None:
        self.blocks[-1].ret(value, line)

    def copy(self) -> IR:
        """A copy that shares nothing editable: the definitions that it refers to are copied too, cycles and all."""
        copies = {self: IR()}
        definitions: dict[Definition, Definition] = {}
        pending = [self]

        def copied(x: Any) -> Any:
            if not isinstance(x, Definition) or not isinstance(x.ir, IR):
                return x
            if x.ir not in copies:
                copies[x.ir] = IR()
                pending.append(x.ir)
            if x not in definitions:
                definitions[x] = replace(x, ir=copies[x.ir])
            return definitions[x]

        for source in pending:
            target = copies[source]
            target.blocks, target._count = [Block(target, block.id) for block in source.blocks], source._count
            for old, new in zip(source.blocks, target.blocks):
                new.arguments, new.types = list(old.arguments), dict(old.types)
                new.statements, new.branches = old.statements, old.branches
                new.rewrite_operands(copied)
        return copies[self]


def map_operands(node: Any, change: Any) -> Any:
    """A copy of an expression, statement or branch with `change` applied to each operand."""
    match node:
        case Expr(fn, args, keywords):
            return Expr(change(fn), tuple(map(change, args)), tuple((k, change(v)) for k, v in keywords))
        case Statement():
            return replace(node, expr=map_operands(node.expr, change))
        case Branch(_, args, None):
            return replace(node, args=tuple(map(change, args)))
        case Branch(_, args, unless):
            # `None` would make the branch unconditional; as a condition it means the same as `False`.
            args, unless = tuple(map(change, args)), change(unless)
            return replace(node, args=args, unless=False if unless is None else unless)
    raise IRError(f"{node!r} is not an expression, a statement or a branch")
