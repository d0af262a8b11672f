"""Rewrite a function in one pass. Edits speak of the old variables, and the result is renamed at the end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tanjit.ir import cfg
from tanjit.ir.nodes import IR, Block, Expr, IRError, Statement, Var, map_operands
from tanjit.ir.passes import renumber
from tanjit.ir.verifier import verify


class Pipe:
    """Gives each statement once, definitions before uses, after copying it to the new function.

    What has been copied can be replaced, deleted or added to. What is added is not visited.
    """

    def __init__(self, ir: IR) -> None:
        verify(ir)
        self._ir = ir.copy()
        self._block = self._ir.block(1)
        self._line: int | None = None
        self._replacements: dict[Var, Any] = {}
        self._waiting = {block: list(block) for block in self._ir.blocks}
        for block in self._ir.blocks:
            block.statements = {}
        self._stream = self._copy()

    def _copy(self) -> Iterator[tuple[Var, Statement]]:
        for id in dict.fromkeys([*cfg.reverse_postorder(self._ir), *(block.id for block in self._ir.blocks)]):
            block = self._block = self._ir.block(id)
            for variable, statement in self._waiting[block]:
                block.statements[variable] = map_operands(statement, self._replaced)
                self._line = statement.line
                yield variable, block.statements[variable]
            block.branches = [map_operands(branch, self._replaced) for branch in block.branches]

    def _replaced(self, x: Any) -> Any:
        return self._replacements.get(x, x) if isinstance(x, Var) else x

    def _holder(self, variable: Var) -> Block:
        if variable in self._block:
            return self._block
        if variable not in self._ir:
            raise IRError(f"{variable!r} is not a statement that the pipe has reached and kept")
        return self._ir.block_of(variable)

    def __iter__(self) -> Iterator[tuple[Var, Statement]]:
        return self._stream

    def __contains__(self, variable: object) -> bool:
        """Whether this operand is a statement that has been copied. An argument or a constant is not."""
        return variable in self._block or variable in self._ir

    def __getitem__(self, variable: Var) -> Statement:
        return self._holder(variable)[variable]

    def __setitem__(self, variable: Var, statement: Statement | Expr) -> None:
        self._holder(variable)[variable] = statement

    def __delitem__(self, variable: Var) -> None:
        del self._holder(variable)[variable]

    def insert(self, before: Var, statement: Statement | Expr) -> Var:
        return self._holder(before).insert(before, statement)

    def insert_after(self, after: Var, statement: Statement | Expr) -> Var:
        return self._holder(after).insert_after(after, statement)

    def push(self, statement: Statement | Expr) -> Var:
        """Add a statement after all that the current block has so far."""
        return self._block.push(Statement(statement, line=self._line) if isinstance(statement, Expr) else statement)

    def push_first(self, statement: Statement | Expr) -> Var:
        return self._ir.push_first(statement)

    def substitute(self, variable: Var, operand: Any) -> None:
        """Use `operand` for `variable` in the statements and branches that are still to come."""
        self._replacements[variable] = operand

    def finish(self) -> IR:
        """Copy what is left, and give the new function, verified and renumbered."""
        for _ in self._stream:
            pass
        return renumber(self._ir)
