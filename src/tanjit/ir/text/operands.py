"""Read operands and types from text. Nothing is evaluated, and a name means only what is listed or was passed in."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from tanjit import hooks
from tanjit.ir import names
from tanjit.ir.guards import GUARDED
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.ir.nodes import Definition, Global, Var
from tanjit.ir.text.literals import MAX_ARRAY
from tanjit.ir.text.tokens import Token, Tokens
from tanjit.ir.types import ArrayType, ListType, ScalarType, TupleType, Type, dtype_named

MAX_NESTING = 32
_CONSTANTS = {"True": True, "False": False, "None": None, "undefined": UNDEFINED, "nan": math.nan, "inf": math.inf}

T = TypeVar("T")


class Operands(Tokens):
    def __init__(
        self, text: str, line: int, namespace: Mapping[str, Any], definitions: Mapping[str, Definition]
    ) -> None:
        super().__init__(text, line)
        self.namespace, self.definitions = namespace, definitions
        self.depth = 0

    def items(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        return self._items(opening, item, closing)[0]

    def _items(self, opening: str, item: Callable[[], T], closing: str) -> tuple[list[T], bool]:
        """What stands between brackets, and whether a comma follows the last."""
        if self.depth == MAX_NESTING:
            raise self.peek().error(f"brackets may nest at most {MAX_NESTING} deep")
        self.expect(opening)
        self.depth += 1
        found, comma = [], True
        while not self.accept(closing):
            if not comma:
                raise self.peek().unexpected(f"',' or {closing!r}")
            found.append(item())
            comma = self.accept(",")
        self.depth -= 1
        return found, comma

    def variable(self) -> Var:
        token = self.take()
        if token.kind != "variable" or int(token.text[1:]) == 0:
            raise token.unexpected("a variable, such as %1")
        return Var(int(token.text[1:]))

    def operand(self) -> Any:
        token = self.peek()
        if token.kind == "variable":
            return self.variable()
        if token.text == "(":
            items, comma = self._items("(", self.constant, ")")
            return tuple(items) if comma or len(items) > 1 else items[0]
        self.take()
        if token.text == "...":
            return Ellipsis
        if token.text == "-":
            token = self.take()
            if token.kind != "number" and token.text not in ("inf", "nan"):
                raise token.unexpected("a number")
            return -(_number(token.text) if token.kind == "number" else float(token.text))
        match token.kind:
            case "number":
                return _number(token.text)
            case "string":
                return _string(token)
            case "label":
                return self._labelled(token)
            case "name":
                return self._braced(token) if self.peek().text == "{" else self._named(token)
        raise token.unexpected("a variable, a constant or a name")

    def constant(self) -> Any:
        token, value = self.peek(), self.operand()
        if isinstance(value, Var | Global):
            raise token.error("only constants may stand here: use `py.make_tuple` for variables and globals")
        return value

    def type(self) -> Type:
        token = self.take()
        if token.text == "list":
            return ListType(tuple(self.items("[", self.type, "]")))
        if token.text == "tuple":
            return TupleType(tuple(self.items("[", self.type, "]")))
        dtype = dtype_named(token.text)
        if dtype is None:
            raise token.unexpected("a type")
        if self.peek().text != "[":
            return ScalarType(dtype)
        shape = self.items("[", lambda: None if self.accept("?") else self.count("an extent or '?'"), "]")
        return ArrayType(dtype, tuple(shape))

    def _labelled(self, token: Token) -> Any:
        if token.text[0] == "@":
            if token.text not in self.definitions:
                raise token.error(f"there is no definition {token.text!r}")
            return self.definitions[token.text]
        for key in (token.text, token.text[1:]):
            if key in self.namespace:
                return self._given(key, token)
        raise token.error(f"{token.text!r} is an object that text can't hold: pass it in the namespace")

    def _given(self, name: str, token: Token) -> Any:
        """A module's globals come with its builtins and its loader, which nobody means to hand over."""
        value = self.namespace[name]
        if name.startswith("__") and name.endswith("__") and not isinstance(value, str):
            raise token.error(f"{name!r} belongs to the interpreter")
        return value

    def _named(self, token: Token) -> Any:
        path = [token.text]
        while self.accept("."):
            path.append(self.word())
        name = ".".join(path)
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if name == "type" and (self.depth or self.peek().text != "("):
            raise token.error("`type` may only be called")
        if name in GUARDED:
            return GUARDED[name]
        if name in names.known():
            return names.known()[name]
        if path[0] == "core" and ".".join(path[1:]) in hooks.primitives():
            return hooks.primitives()[".".join(path[1:])]
        explicit = path[0] == "global" and len(path) == 2
        if explicit or (len(path) == 1 and name not in names.RESERVED):
            if path[-1] in self.namespace:
                self._given(path[-1], token)
            elif not explicit or path[-1] in vars(builtins):
                raise token.error(f"{path[-1]!r} is not in the namespace")
            return Global(path[-1], self.namespace, sees_builtins=False)
        raise token.error(f"{name[:80]!r} is not among the names that text may use")

    def _braced(self, token: Token) -> Any:
        """A literal with its kind before it, such as `float32{0.5}`."""
        if token.text in ("type", "dtype", "array"):
            start = self.peek(1).column
            parts = self.items("{", lambda: self.type() if self.peek().column == start else self.constant(), "}")
        else:
            parts = self.items("{", self.constant, "}")
        try:
            return _build(token.text, parts)
        except (ValueError, TypeError, OverflowError, FloatingPointError) as error:
            raise token.error(f"this is no {token.text} literal: {error}") from None


def _number(text: str) -> int | float | complex:
    if text.startswith("0x"):
        return int(text, 16)
    return int(text) if text.isdigit() else complex(text) if text.endswith("j") else float(text)


def _string(token: Token) -> str | bytes:
    if token.text[0] != "b":
        return token.unquote(token.text)
    content = token.unquote(token.text[1:])
    if not token.text.isascii() or max(content, default="") > "\xff":
        raise token.error("bytes hold only ASCII and \\x escapes")
    return content.encode("latin-1")


def _build(kind: str, parts: list[Any]) -> Any:
    match kind, parts:
        case "type", [declared]:
            return declared
        case "dtype", [ScalarType(dtype)]:
            return dtype
        case "slice", [_, _, _]:
            return slice(*parts)
        case "range", [int(), int(), int()]:
            return range(*parts)
        case "complex", [float() | int() as real, float() | int() as imaginary]:
            return complex(real, imaginary)
        case "array", [ArrayType(dtype, shape), *elements]:
            extents = [n for n in shape if n is not None]
            if len(extents) != len(shape) or math.prod(extents) > MAX_ARRAY:
                raise ValueError(f"it needs a known shape, and at most {MAX_ARRAY} elements")
            array = _elements(dtype, elements).reshape(extents)
            array.flags.writeable = False  # a write would change the program itself
            return array
    scalar = dtype_named(kind)
    if scalar is None:
        raise ValueError("no literal has this form")
    return _elements(scalar, parts).reshape(())[()]


def _elements(dtype: np.dtype[Any], numbers: list[Any]) -> np.ndarray[Any, Any]:
    allowed = {"b": (bool,), "i": (int,), "u": (int,)}.get(dtype.kind, (int, float))
    if not all(type(x) in allowed for x in numbers):
        raise ValueError(f"it holds what is not a {dtype.name}")
    with np.errstate(over="raise", under="ignore"):
        return np.array(numbers, np.finfo(dtype).dtype if dtype.kind == "c" else dtype).view(dtype)
