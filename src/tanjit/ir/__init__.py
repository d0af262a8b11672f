"""The IR as a library: build, read, edit, check and run it. What is not exported here may change."""

from tanjit.ir import intrinsics
from tanjit.ir.cfg import dominators, immediate_dominators, liveness, loops, predecessors, reverse_postorder, successors
from tanjit.ir.display import graphviz, show
from tanjit.ir.dynamos import Dynamo, dynamo, recurse
from tanjit.ir.evaluate import evalir
from tanjit.ir.function import func
from tanjit.ir.nodes import IR, Block, Branch, Definition, Expr, Global, IRError, Statement, Var, map_operands
from tanjit.ir.operators import var, xcall
from tanjit.ir.passes import inline, merge_returns, prune, renumber
from tanjit.ir.pipe import Pipe
from tanjit.ir.text.parser import parse
from tanjit.ir.text.printer import namespace_of
from tanjit.ir.text.tokens import ParseError
from tanjit.ir.types import ArrayType, ListType, ScalarType, TupleType
from tanjit.ir.verifier import verify
from tanjit.ir.walks import definitions, rewrite_operands, substitute, uses, walk

__all__ = [
    "IR",
    "ArrayType",
    "Block",
    "Branch",
    "Definition",
    "Dynamo",
    "Expr",
    "Global",
    "IRError",
    "ListType",
    "ParseError",
    "Pipe",
    "ScalarType",
    "Statement",
    "TupleType",
    "Var",
    "definitions",
    "dominators",
    "dynamo",
    "evalir",
    "func",
    "graphviz",
    "immediate_dominators",
    "inline",
    "intrinsics",
    "liveness",
    "loops",
    "map_operands",
    "merge_returns",
    "namespace_of",
    "parse",
    "predecessors",
    "prune",
    "recurse",
    "renumber",
    "reverse_postorder",
    "rewrite_operands",
    "show",
    "substitute",
    "successors",
    "uses",
    "var",
    "verify",
    "walk",
    "xcall",
]
