"""Rewrite a `class` inside a function as the function's own statements.

    class Box(Base):                    def <Box area>(self): return self.side**2
        def area(self): ...      =>     <Box> = make_class("Box", (Base,), {"area": <Box area>})
                                        Box = <Box>

The names that its body binds become temporaries, so that its methods do not see them.
"""

from __future__ import annotations

import ast
from typing import Any, cast

from tanjit.frontend import scopes
from tanjit.ir import intrinsics

_PLAIN = (ast.FunctionDef, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Pass, ast.Global, ast.Nonlocal)


def is_plain(node: ast.ClassDef) -> bool:
    """Whether each name in its body is bound or not whatever the path."""
    return all(isinstance(statement, _PLAIN) for statement in node.body) and not getattr(node, "type_params", ())


def flattened(node: ast.ClassDef, key: str, scope: str) -> list[ast.stmt]:
    """`key` is a name for the class that nothing else has, and `scope` is that of the function."""
    body, header = _Body(node.name, key), f"{key}: header"
    operands: list[ast.expr] = [ast.Tuple(node.decorator_list, ast.Load()), ast.Tuple(node.bases, ast.Load())]
    operands.append(
        ast.Dict([ast.Constant(k.arg) if k.arg else None for k in node.keywords], [k.value for k in node.keywords])
    )
    statements: list[ast.stmt] = [ast.Assign([ast.Name(header, ast.Store())], ast.Tuple(operands, ast.Load()))]
    statements += [body.visit(statement) for statement in node.body]

    def part(*places: int) -> ast.expr:
        found: ast.expr = ast.Name(header, ast.Load())
        for k in places:
            found = ast.Subscript(found, ast.Constant(k), ast.Load())
        return found

    members: dict[str, ast.expr] = {
        "__module__": ast.Name("__name__", ast.Load()),
        "__qualname__": ast.Constant(f"{scope}.<locals>.{node.name}"),
        "__doc__": ast.Constant(ast.get_docstring(node, clean=False)),
    }
    if body.annotations:
        members["__annotations__"] = _dict({name: ast.Constant(text) for name, text in body.annotations.items()})
    members |= {name: ast.Name(temporary, ast.Load()) for name, temporary in body.members.items()}
    make: Any = intrinsics.make_class
    made = ast.Call(ast.Constant(make), [ast.Constant(node.name), part(1), _dict(members), part(2)], [])
    result: ast.expr = ast.Name(key, ast.Load())
    for k in reversed(range(len(node.decorator_list))):
        result = ast.Call(part(0, k), [result], [])
    return [
        *statements,
        ast.Assign([ast.Name(key, ast.Store())], made),
        ast.Assign([ast.Name(node.name, ast.Store())], result),
    ]


def _dict(entries: dict[str, ast.expr]) -> ast.Dict:
    return ast.Dict([ast.Constant(name) for name in entries], list(entries.values()))


class _Body(ast.NodeTransformer):
    def __init__(self, name: str, key: str) -> None:
        self.name, self.key = name, key
        self.members: dict[str, str] = {}
        self.annotations: dict[str, str] = {}
        self.receiver: str | None = None
        self.depth = 0
        """How many functions and comprehensions are between the class and the node."""

    def _bound(self, name: str) -> str:
        name = scopes.mangled(self.name, name)
        return self.members.setdefault(name, f"{self.key} {name}")

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Name("__class__") if self.depth:
                node.id = self.key
            case ast.Name(name, ast.Load()) if not self.depth:
                node.id = self.members.get(scopes.mangled(self.name, name), name)
            case ast.Name(name) if not self.depth:
                node.id = self._bound(name)
            case ast.Attribute():
                node.attr = scopes.mangled(self.name, node.attr)
            case ast.Call(ast.Name("super"), []) if self.receiver:
                node.args = [ast.Name(self.key, ast.Load()), ast.Name(self.receiver, ast.Load())]
            case ast.Assign() if not self.depth:
                node.value, node.targets = self.visit(node.value), [self.visit(target) for target in node.targets]
                return node
            case ast.AnnAssign(ast.Name(name), annotation, value) if not self.depth:
                text = annotation.value if isinstance(annotation, ast.Constant) else ast.unparse(annotation)
                self.annotations[scopes.mangled(self.name, name)] = str(text)
                return ast.copy_location(self.visit(ast.Assign([node.target], value)) if value else ast.Pass(), node)
            case ast.FunctionDef() | ast.Lambda():
                return self._function(node)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp() | ast.SetComp():
                first = self.visit(node.generators[0].iter)
                self.depth += 1
                self.generic_visit(node)
                self.depth -= 1
                node.generators[0].iter = first
                return node
        return self.generic_visit(node)

    def _function(self, node: ast.FunctionDef | ast.Lambda) -> ast.AST:
        arguments, outer = node.args, self.receiver
        for given in (getattr(node, "decorator_list", []), arguments.defaults, arguments.kw_defaults):
            given[:] = [self.visit(x) if x else cast(Any, None) for x in given]
        if not self.depth:
            self.receiver = scopes.receiver_of(node)
        self.depth += 1
        for statement in scopes.body_of(node):
            self.visit(statement)
        self.depth, self.receiver = self.depth - 1, outer
        if isinstance(node, ast.FunctionDef) and not self.depth:
            vars(node).setdefault("title", node.name)
            node.name = self._bound(node.name)
        return node
