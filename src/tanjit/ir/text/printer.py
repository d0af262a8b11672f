"""IR as text that `parse` reads back to the same text. Malformed IR prints too, so that its faults can be seen.

The definitions that a function refers to follow it, each once. An object that has neither a literal nor a listed
name prints as `$name`, and `namespace_of` gives those objects by name.
"""

from __future__ import annotations

import operator
from inspect import Parameter
from typing import Any

from tanjit.ir import names
from tanjit.ir.guards import Guarded
from tanjit.ir.nodes import IR, Block, Branch, Definition, Expr, Global, Statement, Var
from tanjit.ir.operators import BINARY, UNARY
from tanjit.ir.primitive import Primitive
from tanjit.ir.text.literals import literal

_BINARY = {id(fn): symbol for symbol, fn in BINARY.items()}
_UNARY = {id(fn): "not " if symbol == "not" else symbol for symbol, fn in UNARY.items()}


def text_of(node: Any) -> str:
    printer = Printer()
    match node:
        case IR():
            return printer.module(node)
        case Block():
            return printer.block(node)
        case Branch():
            return printer.branch(node)
    return printer.statement(node)


def namespace_of(ir: IR) -> dict[str, Any]:
    """What `parse` must be given to read `str(ir)` back, with each global as it is now."""
    printer = Printer()
    printer.module(ir)
    bound = {name: g.namespace[name] for name, g in printer.globals.items() if name in g.namespace}
    return bound | {f"${label}": value for label, value in printer.objects.values()}


def _word(name: Any) -> str:
    return name if isinstance(name, str) and name.isidentifier() else repr(name)


def _typed(text: str, type: Any) -> str:
    return text if type is None else f"{text} :: {type}"


def _signature(parameters: tuple[Parameter, ...]) -> str:
    kinds = [p.kind for p in parameters]
    stars: dict[Any, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
    parts = [stars.get(p.kind, "") + p.name for p in parameters]
    if Parameter.KEYWORD_ONLY in kinds and Parameter.VAR_POSITIONAL not in kinds:
        parts.insert(kinds.index(Parameter.KEYWORD_ONLY), "*")
    if Parameter.POSITIONAL_ONLY in kinds:
        parts.insert(kinds.count(Parameter.POSITIONAL_ONLY), "/")
    return ", ".join(parts)


class Printer:
    """Within one text, different things never share a name."""

    def __init__(self) -> None:
        self.definitions: dict[Definition, str] = {}
        self.pending: list[Definition] = []
        self.globals: dict[str, Global] = {}
        self.objects: dict[Any, tuple[str, Any]] = {}
        self.counts: dict[str, int] = {}

    def module(self, ir: IR) -> str:
        sections = ["\n".join(map(self.block, ir.blocks))]
        for definition in self.pending:
            header = f"def {self.definitions[definition]}({_signature(definition.parameters)})"
            if definition.captures:
                header += f" captures ({', '.join(map(_word, definition.captures))})"
            if definition.ir is ir:
                sections.append(f"{header} = top")
            else:
                sections.append("\n".join([header, *map(self.block, definition.ir.blocks)]))
        return "\n\n".join(sections)

    def block(self, block: Block) -> str:
        arguments = ", ".join(_typed(repr(v), block.types.get(v)) for v in block.arguments)
        lines = [f"{block.id}: ({arguments})" if arguments else f"{block.id}:"]
        lines += [f"  {v!r} = {self.statement(statement)}" for v, statement in block]
        return "\n".join(lines + [f"  {self.branch(branch)}" for branch in block.branches])

    def branch(self, branch: Branch) -> str:
        if not isinstance(branch, Branch):
            return repr(branch)
        args = ", ".join(map(self.operand, branch.args))
        if branch.to == 0 and len(branch.args) == 1:
            text = f"return {args}"
        else:
            text = f"br {branch.to} ({args})" if args else f"br {branch.to}"
        return text if branch.unless is None else f"{text} unless {self.operand(branch.unless)}"

    def statement(self, node: Any) -> str:
        if isinstance(node, Statement):
            return _typed(self.statement(node.expr), node.type)
        return self.expr(node) if isinstance(node, Expr) else repr(node)

    def expr(self, expr: Expr) -> str:
        fn, callee, args = expr.fn, self.operand(expr.fn), list(map(self.operand, expr.args))
        on_variable = bool(args) and isinstance(expr.args[0], Var)
        if not expr.keywords:
            if len(args) == 2 and id(fn) in _BINARY:
                left = f"({args[0]})" if fn is operator.pow and args[0].startswith("-") else args[0]
                return f"{left} {_BINARY[id(fn)]} {args[1]}"
            if len(args) == 1 and id(fn) in _UNARY and on_variable:
                return _UNARY[id(fn)] + args[0]
            if len(args) == 2 and fn is operator.getitem and on_variable:
                return f"{args[0]}[{args[1]}]"
            if len(args) == 3 and fn is operator.setitem and on_variable:
                return f"{args[0]}[{args[1]}] = {args[2]}"
        args += [f"{_word(key)}={self.operand(value)}" for key, value in expr.keywords]
        return f"{callee}({', '.join(args)})"

    def operand(self, x: Any) -> str:
        match x:
            case Var():
                return repr(x)
            case Global():
                return self._global(x)
            case Definition():
                if x not in self.definitions:
                    self.definitions[x] = self._unique(f"@{_word(x.name)}")
                    self.pending.append(x)
                return self.definitions[x]
            case Primitive():
                return "core." + ".".join(map(_word, x.name.split(".")))
            case Guarded():
                x = x.builtin
        return literal(x, self.operand) or names.name_of(x) or self._object(id(x), getattr(x, "__name__", None), x)

    def _global(self, x: Global) -> str:
        if self.globals.setdefault(x.name, x).namespace is not x.namespace:
            return self._object((x.name, id(x.namespace)), x.name, x)
        bare = x.name.isidentifier() and x.name not in names.RESERVED and x.name in x.namespace
        return x.name if bare else f"global.{_word(x.name)}"

    def _object(self, key: Any, name: Any, value: Any) -> str:
        if key not in self.objects:
            label = self._unique(f"${_word(name if isinstance(name, str) else type(value).__name__)}")
            self.objects[key] = label[1:], value
        return f"${self.objects[key][0]}"

    def _unique(self, label: str) -> str:
        count = self.counts[label] = self.counts.get(label, 0) + 1
        return label if count == 1 else f"{label}.{count}"
