"""The functions that are written as operators, and the two shorthands for building IR by hand."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tanjit.ir.intrinsics import is_in
from tanjit.ir.nodes import Expr, IRError, Var

_ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul",
    "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip
BINARY: dict[str, Callable[..., Any]] = {
    **{symbol: getattr(operator, f"__{name}__") for symbol, name in _ARITHMETIC.items()},
    **{f"{symbol}=": getattr(operator, f"i{name}") for symbol, name in _ARITHMETIC.items()},
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "is": operator.is_, "is not": operator.is_not, "in": is_in,
}  # fmt: skip
UNARY: dict[str, Callable[..., Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "not": operator.not_,
}


def var(id: int) -> Var:
    """The variable that prints as `%id`."""
    if type(id) is not int or id < 1:
        raise IRError(f"variables are numbered from 1, and {id!r} is not such a number")
    return Var(id)


def xcall(fn: Any, /, *args: Any, **keywords: Any) -> Expr:
    """A call of `fn`, which is any operand, or an operator's symbol."""
    if isinstance(fn, str):
        table = {1: UNARY, 2: BINARY}.get(len(args), {})
        if fn not in table or keywords:
            raise IRError(f"{fn!r} is not an operator with {len(args)} operands")
        fn = table[fn]
    return Expr(fn, args, tuple(keywords.items()))
