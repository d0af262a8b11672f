"""Cut a failing program down, one statement or expression at a time, for as long as it fails in the same way."""

from __future__ import annotations

import ast
import time
from collections.abc import Callable, Iterator


def _edits(tree: ast.AST) -> Iterator[tuple[ast.AST, str, object]]:
    """Each a node, a field, and a simpler value for it. Statements come first, since they take the most with them."""
    nodes = list(ast.walk(tree))
    for node in nodes:
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            for k, statement in reversed(list(enumerate(block))) if isinstance(block, list) else ():
                if not isinstance(statement, ast.Import | ast.Nonlocal):
                    yield node, field, block[:k] + block[k + 1 :]
                if isinstance(statement, ast.For | ast.While | ast.If):
                    yield node, field, block[:k] + statement.body + block[k + 1 :]
    for node in nodes:
        for field, child in ast.iter_fields(node):
            for k, item in enumerate(child if isinstance(child, list) else [child]):
                for part in _parts(item):
                    yield node, field, [*child[:k], part, *child[k + 1 :]] if isinstance(child, list) else part


def _parts(node: object) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.Call(_, parts) | ast.BoolOp(_, parts):
            return parts[:3]
    return []


def shrink(source: str, still_fails: Callable[[str], bool], seconds: float = 60) -> str:
    tree, deadline = ast.parse(source), time.monotonic() + seconds
    position, progress = 0, False
    while time.monotonic() < deadline:
        edits = list(_edits(tree))
        if position >= len(edits):
            if not progress:
                break
            position, progress = 0, False
            continue
        node, field, simpler = edits[position]
        old = getattr(node, field)
        setattr(node, field, simpler)
        if still_fails(ast.unparse(tree) + "\n"):
            progress = True
        else:
            setattr(node, field, old)
            position += 1
    return ast.unparse(tree) + "\n"
