"""Python's scoping rules: the names that a piece of syntax binds, and those it takes from around it."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

from tanjit.frontend.source import FunctionNode

Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp


class Inline(ast.Lambda):
    """A function of statements that stands where an expression does. It has the name of the function around it."""

    _fields = ("args", "statements")
    name: str
    statements: list[ast.stmt]

    @classmethod
    def of(cls, name: str, statements: list[ast.stmt], *parameters: str) -> Inline:
        function = cls.__new__(cls)
        function.args = ast.arguments([], [ast.arg(parameter) for parameter in parameters], None, [], [], None, [])
        function.name, function.statements = name, statements
        return function


class Block(Inline):
    """The body of a `try` or a `with`. If it yields, it does so for the function around it."""


class Relay(ast.Yield):
    """A `yield` whose value is what it is sent and what is thrown into it, as a pair."""


def mangled(owner: str | None, name: str) -> str:
    """What a name stands for inside the class `owner`."""
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{owner.lstrip('_')}{name}" if owner and is_private else name


def yields(statements: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk_scope(statements))


def body_of(function: FunctionNode) -> list[ast.stmt]:
    if isinstance(function, Inline):
        return function.statements
    if isinstance(function, ast.Lambda):
        return [ast.copy_location(ast.Return(function.body), function.body)]
    return function.body


def parameters_of(function: FunctionNode) -> list[str]:
    a = function.args
    return [p.arg for p in [*a.posonlyargs, *a.args, a.vararg, *a.kwonlyargs, a.kwarg] if p]


def receiver_of(function: FunctionNode) -> str | None:
    """The parameter that `super()` takes for its object."""
    return next((p.arg for p in [*function.args.posonlyargs, *function.args.args]), None)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node that runs in this scope, in source order. Comprehensions count; nested functions' bodies don't."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if type(node) is ast.Name or type(node) is ast.Constant:
            continue
        if isinstance(node, FunctionNode):
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            pending += [*getattr(node, "decorator_list", ()), *defaults][::-1]
            continue
        for name in reversed(node._fields):  # but for contexts and operators, which are nearly half of a tree
            if type(part := getattr(node, name, None)) is list:
                pending += [x for x in reversed(part) if isinstance(x, ast.AST)]
            elif isinstance(part, ast.AST) and part._fields:
                pending.append(part)


def declared(function: FunctionNode, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in _statements_in(body_of(function)) if isinstance(node, kind) for name in node.names}


def _statements_in(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those that run in this scope."""
    for node in body:
        yield node
        for part in () if isinstance(node, ast.FunctionDef) else ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements_in(getattr(node, part, ()))


def targets_of(comprehension: Comprehension) -> list[ast.Name]:
    nodes = walk_scope(generator.target for generator in comprehension.generators)
    return [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def locals_of(function: FunctionNode) -> list[str]:
    """The function's variables: its parameters, then the rest in order of first assignment."""
    names, private = parameters_of(function), []
    for node in walk_scope(body_of(function)):
        if isinstance(node, Comprehension):
            private += targets_of(node)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in private:
            names.append(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            names += [node.name] if node.name else []
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.append(node.rest)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    foreign = declared(function, ast.Global) | declared(function, ast.Nonlocal)
    return [name for name in dict.fromkeys(names) if name not in foreign]


def mentions(nodes: Iterable[ast.AST]) -> Counter[str]:
    """How often each identifier stands in them, in any scope and for any purpose but as an attribute."""
    found = Counter[str]()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        names = [getattr(node, field, None) for field in ("id", "arg", "name", "asname", "rest")]
        names += node.names if isinstance(node, ast.Global | ast.Nonlocal) else []
        found.update(name.partition(".")[0] for name in names if isinstance(name, str))
    return found


def assigned_first(statements: Iterable[ast.AST]) -> set[str]:
    """Names whose earlier values `statements` can't see, since they are plainly assigned before any other mention."""
    seen, found = set[str](), set[str]()
    for statement in statements:
        if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
            found |= mentions(statement.targets).keys() - seen - mentions([statement.value]).keys()
        seen |= mentions([statement]).keys()
    return found


def captured_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that functions nested in `nodes` may take from this scope or beyond."""
    return {name for node in walk_scope(nodes) if isinstance(node, FunctionNode) for name in free_in(node)}


def free_in(function: FunctionNode) -> set[str]:
    body = body_of(function)
    used = {node.id for node in walk_scope(body) if isinstance(node, ast.Name)}
    used |= declared(function, ast.Nonlocal) | ({"__class__"} if "super" in used else set())
    return (used | captured_in(body)) - set(locals_of(function)) - declared(function, ast.Global)
