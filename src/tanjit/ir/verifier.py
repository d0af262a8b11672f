"""Check that IR is well formed. IR that passes has a meaning on every path, and each fault names its place.

Declared types are checked here only for being types: whether values have them is seen when the IR runs.
"""

from __future__ import annotations

import os
from typing import Any

from tanjit.errors import Line
from tanjit.ir import cfg
from tanjit.ir.nodes import IR, Block, Branch, Definition, Expr, Global, IRError, Statement, Var
from tanjit.ir.types import Type


def fault(problem: str, block: Block, at: Var | Branch | None = None) -> IRError:
    """An error in `block`, at one of its statements or branches."""
    node: Any = block.statements.get(at) if isinstance(at, Var) else at
    place = f"block {block.id}"
    if node is not None:
        place += f", `{at} = {node}`" if isinstance(at, Var) else f", `{node}`"
        if isinstance(node.line, Line):
            place += f" ({os.path.basename(node.line.file)}:{int(node.line)})"
    return IRError(f"{place}: {problem}")


def verify(ir: IR) -> None:
    """Raise `IRError` at the first fault of `ir`, or of a definition that it refers to."""
    pending: list[tuple[Any, str]] = [(ir, "")]
    seen = {id(ir)}
    for code, name in pending:
        try:
            _check_shape(code)
            _check_branches(code)
            found = _check_uses(code)
        except IRError as error:
            raise IRError(f"in `{name}`, {error}" if name else str(error)) from None
        for definition in found:
            if id(definition.ir) not in seen:
                seen.add(id(definition.ir))
                pending.append((definition.ir, definition.name))


def _check_shape(ir: Any) -> None:
    if not isinstance(ir, IR):
        raise IRError(f"expected IR, and got a {type(ir).__name__}")
    if not ir.blocks:
        raise IRError("there is no block 1")
    for number, block in enumerate(ir.blocks, 1):
        if not isinstance(block, Block) or block.id != number:
            raise IRError(f"what stands in place {number} of the blocks is not block {number}")
        for v in [*block.arguments, *block.statements]:
            if not isinstance(v, Var):
                raise fault(f"{v!r} is not a variable", block)
        for v, statement in block:
            if not isinstance(statement, Statement) or not _is_call(statement.expr):
                raise fault(f"{v} is not a call", block)
            if len(dict(statement.expr.keywords)) != len(statement.expr.keywords):
                raise fault("a keyword is repeated", block, v)
        for v, declared in [*block.types.items(), *((v, statement.type) for v, statement in block)]:
            if declared is not None and not isinstance(declared, Type):
                raise fault(f"{v} is declared as {declared!r}, which is not a type of the IR", block)
        for branch in block.branches:
            if not (isinstance(branch, Branch) and isinstance(branch.to, int) and isinstance(branch.args, tuple)):
                raise fault(f"{branch!r} is not a branch", block)


def _is_call(expr: Any) -> bool:
    if not (isinstance(expr, Expr) and isinstance(expr.args, tuple) and isinstance(expr.keywords, tuple)):
        return False
    return all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in expr.keywords)


def _check_branches(ir: IR) -> None:
    for block in ir.blocks:
        for k, branch in enumerate(block.branches):
            if not 0 <= branch.to <= len(ir.blocks):
                raise fault(f"there is no block {branch.to}", block, branch)
            wanted = len(ir.block(branch.to).arguments) if branch.to else 1
            if len(branch.args) != wanted:
                target = f"block {branch.to}" if branch.to else "a return"
                raise fault(f"{target} takes {wanted} arguments, and gets {len(branch.args)}", block, branch)
            if k and block.branches[k - 1].unless is None:
                raise fault("it follows a branch that is always taken", block, branch)
    for block in map(ir.block, cfg.reverse_postorder(ir)):
        if not block.branches or block.branches[-1].unless is not None:
            raise fault("it must end with a return, or with a branch that is always taken", block)


def _check_uses(ir: IR) -> list[Definition]:
    places: dict[Var, tuple[int, int]] = {}
    for block in ir.blocks:
        for k, v in [*((-1, v) for v in block.arguments), *enumerate(block.statements)]:
            if v in places:
                raise fault(f"{v} is already defined in block {places[v][0]}", block)
            places[v] = block.id, k
    spans, found = _dominator_spans(ir), []
    for block in ir.blocks:
        users: list[tuple[Var | Branch, tuple[Any, ...]]] = [(v, s.expr.operands) for v, s in block]
        users += [(branch, branch.operands) for branch in block.branches]
        for k, (user, operands) in enumerate(users):
            if isinstance(user, Var) and not (callable(fn := operands[0]) or isinstance(fn, Var | Global | Definition)):
                raise fault(f"a {type(fn).__name__} can't be called", block, user)
            for x in operands:
                if isinstance(x, Definition):
                    found.append(x)
                elif isinstance(x, Var):
                    if x not in places:
                        raise fault(f"{x} is not defined", block, user)
                    home, position = places[x]
                    if home == block.id and position >= k:
                        raise fault(f"{x} is used before it is defined", block, user)
                    if block.id in spans and spans[block.id].start not in spans.get(home, ()):
                        raise fault(f"{x} is defined in block {home}, which not every path here passes", block, user)
                elif not isinstance(x, Global) and _holds_code(x):
                    raise fault("a constant holds a variable or a call: give that a statement of its own", block, user)
    return found


def _holds_code(constant: Any) -> bool:
    pending, seen = [constant], set()
    while pending:
        x = pending.pop()
        if isinstance(x, Var | Global | Expr | Statement):
            return True
        if isinstance(x, tuple | list | dict | slice) and id(x) not in seen:
            seen.add(id(x))
            pending += (x.start, x.stop, x.step) if isinstance(x, slice) else x.values() if isinstance(x, dict) else x
    return False


def _dominator_spans(ir: IR) -> dict[int, range]:
    """Number the dominator tree in preorder: a block dominates those whose span starts within its own."""
    parents = cfg.immediate_dominators(ir)
    sizes = dict.fromkeys([1, *parents], 1)
    for block in reversed(parents):
        sizes[parents[block]] += sizes[block]
    spans, free = {1: range(sizes[1])}, {1: 1}
    for block, parent in parents.items():
        spans[block] = range(free[parent], free[parent] + sizes[block])
        free[parent], free[block] = spans[block].stop, spans[block].start + 1
    return spans
