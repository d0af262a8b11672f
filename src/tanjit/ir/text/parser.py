"""Read IR from text: `str(parse(str(ir)))` is `str(ir)`. Text is never evaluated, and time is linear in its size.

Only the syntax and the names are checked, so that IR with a fault can be stored, read back and shown to `verify`.
"""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Mapping
from inspect import Parameter
from typing import Any

import numpy as np

from tanjit.errors import Line
from tanjit.ir.intrinsics import make_tuple
from tanjit.ir.nodes import IR, Block, Definition, Expr, IRError, Statement, Var
from tanjit.ir.operators import BINARY, UNARY
from tanjit.ir.text.operands import Operands
from tanjit.ir.text.tokens import ParseError
from tanjit.ir.walks import uses, walk

MAX_CHARACTERS = 10_000_000
MAX_BLOCKS = 10_000
_DEFINITION = re.compile(r"[ \t]*def\b")


def parse(text: str, namespace: Mapping[str, Any] | None = None) -> IR:
    """The IR that `text` holds. Its globals are those of `namespace`, looked up each time that it runs."""
    if not isinstance(text, str):
        raise IRError(f"expected text, and got a {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise ParseError(f"the text is longer than {MAX_CHARACTERS:,} characters", 1, 1)
    lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))
    namespace = {} if namespace is None else namespace
    top, definitions = _without_blocks(), dict[str, Definition]()

    # Headers first, since a definition may be used above it, and by itself.
    sections: list[tuple[IR | None, int]] = [(top, 0)]
    for number, line in enumerate(lines, 1):
        if _DEFINITION.match(line):
            label, definition = _header(_Reader(line, number, namespace, definitions), top)
            definitions[label] = definition
            sections.append((None if definition.ir is top else definition.ir, number))

    ends = [start - 1 for _, start in sections[1:]] + [len(lines)]
    for (ir, start), end in zip(sections, ends):
        for number, line in enumerate(lines[start:end], start + 1):
            if line and (reader := _Reader(line, number, namespace, definitions)).peek().kind != "end":
                if ir is None:
                    raise reader.peek().unexpected("`def`")
                reader.add_to(ir)
        if ir is not None and not ir.blocks:
            raise ParseError("a function starts with its first block, `1:`", start or 1, 1)
        if ir is not None:
            _confine_ndarray(ir)
            ir.reserve(max(uses(ir), default=Var(0)))
    return top


def _without_blocks() -> IR:
    ir = IR()
    ir.blocks.clear()
    return ir


def _header(reader: _Reader, top: IR) -> tuple[str, Definition]:
    reader.expect("def")
    label = reader.take()
    if label.kind != "label" or label.text[0] != "@":
        raise label.unexpected("a name such as @f")
    if label.text in reader.definitions:
        raise label.error(f"{label.text!r} is defined twice")
    name = label.text[1:] if label.text[-1] in "'\"" or "." not in label.text else label.text[1:].rpartition(".")[0]
    parameters = _parameters(reader)
    captures = reader.items("(", reader.word, ")") if reader.accept("captures") else []
    if is_top := reader.accept("="):
        reader.expect("top")
    reader.expect("")
    name = label.unquote(name) if name[0] in "'\"" else name
    return label.text, Definition(name, top if is_top else _without_blocks(), parameters, tuple(captures))


def _parameters(reader: _Reader) -> tuple[Parameter, ...]:
    def item() -> tuple[str, str]:
        mark = reader.take().text if reader.peek().text in ("/", "*", "**") else ""
        alone = mark == "/" or (mark == "*" and reader.peek().kind != "name")
        return mark, "" if alone else reader.word()

    start, found = reader.peek(), list[Parameter]()
    items = reader.items("(", item, ")")
    plain: Any = Parameter.POSITIONAL_ONLY if ("/", "") in items else Parameter.POSITIONAL_OR_KEYWORD
    try:
        for mark, name in items:
            if name or mark in ("", "**"):
                kind = {"*": Parameter.VAR_POSITIONAL, "**": Parameter.VAR_KEYWORD}.get(mark, plain)
                found.append(Parameter(name or "?", kind))
            plain = {"/": Parameter.POSITIONAL_OR_KEYWORD, "*": Parameter.KEYWORD_ONLY}.get(mark, plain)
        marks = [mark for mark, _ in items if mark]
        if marks != [mark for mark in ("/", "*", "**") if mark in marks]:
            raise ValueError("`/`, `*` and `**` come once each, in this order")
        inspect.Signature(found)
    except ValueError as error:
        raise start.error(f"these are not a function's parameters: {error}") from None
    return tuple(found)


class _Reader(Operands):
    def add_to(self, ir: IR) -> None:
        first = self.peek()
        if first.kind == "number":
            self._block(ir)
        elif not ir.blocks:
            raise first.unexpected("the first block, `1:`")
        elif first.kind == "variable":
            self._statement(ir.blocks[-1])
        elif first.text in ("br", "return"):
            self._branch(ir.blocks[-1])
        else:
            raise first.unexpected("a block, a statement, `br` or `return`")
        self.expect("")

    def _block(self, ir: IR) -> None:
        token = self.peek()
        if self.count("a block's number") != len(ir.blocks) + 1:
            raise token.error(f"blocks are numbered in order, so this must be block {len(ir.blocks) + 1}")
        if len(ir.blocks) == MAX_BLOCKS:
            raise token.error(f"a function may have at most {MAX_BLOCKS:,} blocks")
        self.expect(":")
        block = ir.add_block()

        def argument() -> Var:
            variable = self.variable()
            if self.accept("::"):
                block.types[variable] = self.type()
            return variable

        if self.peek().text == "(":
            block.arguments = self.items("(", argument, ")")

    def _statement(self, block: Block) -> None:
        token, variable = self.peek(), self.variable()
        if block.branches:
            raise token.error("a statement can't follow a branch: start a new block")
        if variable in block.statements:
            raise token.error(f"{variable} is already defined in this block")
        self.expect("=")
        expr = self._expr()
        block.statements[variable] = Statement(expr, self.type() if self.accept("::") else None, Line(self.line))

    def _expr(self) -> Expr:
        if self.peek().text in UNARY and (self.peek().text != "-" or self.peek(1).kind == "variable"):
            return Expr(UNARY[self.take().text], (self.operand(),))
        first = self.operand()
        if self.peek().text == "(":
            return self._call(first)
        if self.accept("["):
            index = self.operand()
            self.expect("]")
            if self.accept("="):
                return Expr(operator.setitem, (first, index, self.operand()))
            return Expr(operator.getitem, (first, index))
        token = self.take()
        symbol = "is not" if token.text == "is" and self.accept("not") else token.text
        if symbol not in BINARY:
            raise token.unexpected("an operator, '(' or '['")
        return Expr(BINARY[symbol], (first, self.operand()))

    def _call(self, fn: Any) -> Expr:
        args: list[Any] = []
        keywords: dict[str, Any] = {}

        def argument() -> None:
            token = self.peek()
            if self.peek(1).text == "=":
                key = self.word()
                if key in keywords:
                    raise token.error(f"the keyword {key!r} is repeated")
                self.expect("=")
                keywords[key] = self.operand()
            elif keywords:
                raise token.error("a positional argument can't follow a keyword")
            else:
                args.append(self.operand())

        self.items("(", argument, ")")
        return Expr(fn, tuple(args), tuple(keywords.items()))

    def _branch(self, block: Block) -> None:
        if self.take().text == "return":
            to, args = 0, [self.operand()]
        else:
            to = self.count("a block's number")
            args = self.items("(", self.operand, ")") if self.peek().text == "(" else []
        unless = None
        if self.accept("unless") and (unless := self.operand()) is None:
            unless = False
        block.branch(to, *args, unless=unless, line=Line(self.line))


def _confine_ndarray(ir: IR) -> None:
    """`np.ndarray` may only be tested for, alone or in a tuple: called, it makes objects of raw memory."""
    tuples = {v for v, s in ir if s.expr.fn is make_tuple and any(map(_holds_ndarray, s.expr.args))}
    for block, user, x in walk(ir):
        if x in tuples if isinstance(x, Var) else _holds_ndarray(x):
            node = block[user] if isinstance(user, Var) else user
            fn = node.expr.fn if isinstance(node, Statement) else None
            if not (fn is isinstance or fn is issubclass or (fn is make_tuple and not isinstance(x, Var))):
                raise ParseError("`np.ndarray` may be used only by `isinstance` and `issubclass`", node.line or 1, 1)


def _holds_ndarray(x: Any) -> bool:
    parts = (x.start, x.stop, x.step) if isinstance(x, slice) else x if isinstance(x, tuple) else ()
    return x is np.ndarray or any(map(_holds_ndarray, parts))
