"""Visit and replace operands. Each function leaves the IR that it is given as it was."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tanjit.ir.nodes import IR, Block, Branch, Var

User = Var | Branch
"""A statement, known by its variable, or a branch."""


def walk(ir: IR) -> Iterator[tuple[Block, User, Any]]:
    """Every operand, callees too, with the block and the statement or branch that uses it."""
    for block in ir.blocks:
        for variable, statement in block:
            yield from ((block, variable, x) for x in statement.expr.operands)
        for branch in block.branches:
            yield from ((block, branch, x) for x in branch.operands)


def definitions(ir: IR) -> dict[Var, int]:
    """For each argument and statement, the number of its block."""
    return {v: block.id for block in ir.blocks for v in [*block.arguments, *block.statements]}


def uses(ir: IR) -> dict[Var, list[tuple[int, User]]]:
    """For each variable, the block and the user of every operand that names it."""
    found: dict[Var, list[tuple[int, User]]] = {v: [] for v in definitions(ir)}
    for block, user, x in walk(ir):
        if isinstance(x, Var):
            found.setdefault(x, []).append((block.id, user))
    return found


def body_of(ir: IR) -> IR:
    """A copy whose recursive calls go to the function as it is now, however the copy is edited."""
    body = ir.copy()
    for block, intact in zip(body.blocks, ir.copy().blocks):
        block.statements, block.branches = dict(intact.statements), list(intact.branches)
    return body


def rewrite_operands(ir: IR, change: Callable[[Any], Any]) -> IR:
    """A copy with `change(x)` for each operand `x`."""
    result = ir.copy()
    for block in result.blocks:
        block.rewrite_operands(change)
    return result


def substitute(ir: IR, replacements: Mapping[Var, Any]) -> IR:
    """A copy in which each use of these variables is replaced, all at once. Their definitions stay."""
    return rewrite_operands(ir, lambda x: replacements.get(x, x) if isinstance(x, Var) else x)
