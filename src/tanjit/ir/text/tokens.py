"""Split one line of IR text into tokens. Every error about text is made here, with its line and column."""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

from tanjit.ir.nodes import IRError

_NAME = r"[A-Za-z_\x80-\U0010ffff][A-Za-z0-9_\x80-\U0010ffff]*+"
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
TOKEN = re.compile(
    rf"""(?P<space>[ \t]+)
    |(?P<comment>\#.*)
    |(?P<variable>%[0-9]+)
    |(?P<label>[@$](?:{_NAME}|{_QUOTED})(?:\.[0-9]+)?)
    |(?P<string>b?{_QUOTED})
    |(?P<number>0x[0-9a-fA-F]+|[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?j?)
    |(?P<name>{_NAME})
    |(?P<symbol>\.\.\.|::|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=])=?|!=|[~()\[\]{{}},.:?])""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_MAX_DIGITS = 600


class ParseError(IRError):
    """Text that is not IR. Lines and columns count from 1."""

    def __init__(self, problem: str, line: int, column: int) -> None:
        super().__init__(problem, line, column)
        self.problem, self.line, self.column = problem, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.problem}"


class Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int

    def error(self, problem: str) -> ParseError:
        return ParseError(problem, self.line, self.column)

    def unexpected(self, wanted: str) -> ParseError:
        found = "the end of the line" if self.kind == "end" else repr(self.text[:40])
        return self.error(f"expected {wanted}, and found {found}")

    def unquote(self, quoted: str) -> str:
        def unescape(match: re.Match[str]) -> str:
            code = match[1]
            if code in _ESCAPED:
                return _ESCAPED[code]
            if len(code) == 1 or int(code[1:], 16) > sys.maxunicode:
                raise self.error(f"{match[0]!r} is not an escape")
            return chr(int(code[1:], 16))

        return _ESCAPE.sub(unescape, quoted[1:-1])


class Tokens:
    """A line, read from left to right. A token is made when it is looked at, so a fault stops the reading at once."""

    def __init__(self, text: str, line: int) -> None:
        self.text, self.line, self.offset = text, line, 0
        self.ahead: list[Token] = []

    def _scan(self) -> Token:
        while self.offset < len(self.text):
            match, column = TOKEN.match(self.text, self.offset), self.offset + 1
            if match is None:
                first = self.text[self.offset]
                problem = "this string has no end" if first in "'\"" else f"{first!r} has no meaning here"
                raise ParseError(problem, self.line, column)
            token, self.offset = Token(match.lastgroup or "", match[0], self.line, column), match.end()
            if token.kind == "name" and not token.text.isidentifier():
                raise token.error(f"{token.text[:40]!r} is not a name")
            if token.kind in ("number", "variable") and len(token.text) > _MAX_DIGITS and token.text[1] != "x":
                raise token.error(f"a number may have at most {_MAX_DIGITS} digits, unless it is hexadecimal")
            if token.kind not in ("space", "comment"):
                return token
        return Token("end", "", self.line, len(self.text) + 1)

    def peek(self, skip: int = 0) -> Token:
        while len(self.ahead) <= skip:
            self.ahead.append(self._scan())
        return self.ahead[skip]

    def take(self) -> Token:
        self.peek()
        return self.ahead.pop(0)

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        if found:
            self.take()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.peek().unexpected(repr(text) if text else "the end of the line")

    def count(self, wanted: str) -> int:
        token = self.take()
        if token.kind != "number" or not token.text.isdigit():
            raise token.unexpected(wanted)
        return int(token.text)

    def word(self) -> str:
        """A name, which is quoted if it is no identifier."""
        token = self.take()
        if token.kind == "string" and token.text[0] != "b":
            return token.unquote(token.text)
        if token.kind != "name":
            raise token.unexpected("a name")
        return token.text
