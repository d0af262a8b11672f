"""The IR as a library: build, read, edit, check and run it."""

from tanjit.ir.evaluate import evalir
from tanjit.ir.function import func
from tanjit.ir.nodes import IR, Block, Branch, Definition, Expr, Global, IRError, Statement, Var
from tanjit.ir.operators import var, xcall
from tanjit.ir.verifier import verify

__all__ = [
    "IR",
    "Block",
    "Branch",
    "Definition",
    "Expr",
    "Global",
    "IRError",
    "Statement",
    "Var",
    "evalir",
    "func",
    "var",
    "verify",
    "xcall",
]
