"""Tidy and combine IR. Each pass verifies what it is given, leaves it alone, and returns IR that does the same."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tanjit.ir import cfg, intrinsics
from tanjit.ir.nodes import IR, Block, Definition, Expr, Global, IRError, Statement, Var
from tanjit.ir.suspension import suspends
from tanjit.ir.verifier import fault, verify
from tanjit.ir.walks import body_of, definitions, walk


def _editable(ir: IR) -> IR:
    verify(ir)
    return ir.copy()


def _rename(blocks: list[Block], names: dict[Var, Var]) -> None:
    for block in blocks:
        block.rewrite_operands(lambda x: names[x] if isinstance(x, Var) else x)
        block.arguments = [names[v] for v in block.arguments]
        block.types = {names[v]: declared for v, declared in block.types.items() if v in names}
        block.statements = {names[v]: statement for v, statement in block}


def renumber(ir: IR) -> IR:
    """Number the variables from 1, in the order in which they are printed."""
    ir = _editable(ir)
    names = {v: Var(k) for k, v in enumerate(definitions(ir), 1)}
    _rename(ir.blocks, names)
    ir._count = len(names)
    return ir


def prune(ir: IR) -> IR:
    """Drop unreachable blocks, and arguments that are unused or have one value; join blocks that always run in a row.

    Statements stay, used or not: any call may have an effect.
    """
    ir = _editable(ir)
    ir.arrange([ir.block(id) for id in sorted(cfg.reverse_postorder(ir))])
    while _drop_arguments(ir):
        pass
    _join_blocks(ir)
    return ir


def _drop_arguments(ir: IR) -> bool:
    used = {x for _, _, x in walk(ir) if isinstance(x, Var)}
    incoming: dict[Var, list[Any]] = {v: [] for block in ir.blocks[1:] for v in block.arguments}
    for branch in (branch for block in ir.blocks for branch in block.branches if branch.to > 1):
        for v, x in zip(ir.block(branch.to).arguments, branch.args):
            incoming[v].append(x)
    same: dict[Var, Any] = {}

    def follow(x: Any) -> Any:
        while isinstance(x, Var) and x in same:
            x = same[x]
        return x

    dropped = False
    for block in ir.blocks[1:]:
        for v in list(block.arguments):
            given = [x for x in map(follow, incoming[v]) if not _identical(x, v)]
            if any(isinstance(x, Global) for x in given):
                continue  # it is looked up where it is passed, and may have another value later
            if single := bool(given) and all(_identical(x, given[0]) for x in given):
                same[v] = given[0]
            if single or v not in used:
                block.delete_argument(v)
                dropped = True
    for block in ir.blocks:
        block.rewrite_operands(follow)
    return dropped


def _identical(a: Any, b: Any) -> bool:
    """Equal constants may differ in type or in the sign of a zero."""
    return a is b or (isinstance(a, Var) and isinstance(b, Var) and a == b)


def _join_blocks(ir: IR) -> None:
    sources, gone = cfg.predecessors(ir), set()
    for block in map(ir.block, cfg.reverse_postorder(ir)):
        while block.id not in gone and len(block.branches) == 1 and (to := block.branches[0].to) > 1:
            following = ir.block(to)
            if len(sources[to]) > 1 or following.arguments:
                break
            block.statements |= following.statements
            block.branches = following.branches
            gone.add(to)
    ir.arrange([block for block in ir.blocks if block.id not in gone])


def merge_returns(ir: IR) -> IR:
    """Make the function return in one place, at the end of its last block."""
    ir = _editable(ir)
    returns = [branch for block in ir.blocks for branch in block.branches if branch.to == 0]
    if not returns or (len(returns) == 1 and any(returns[0] is last for last in ir.blocks[-1].branches[-1:])):
        return ir
    last = ir.add_block()
    for block in ir.blocks:
        block.branches = [replace(branch, to=branch.to or last.id) for branch in block.branches]
    last.ret(last.add_argument(), returns[-1].line)
    return ir


def inline(ir: IR, call: Var, callee: IR | Definition) -> IR:
    """Put `callee` in place of the statement `call`, whose function becomes its %1. `call` keeps naming the result."""
    source = callee.ir if isinstance(callee, Definition) else callee
    verify(source)
    ir, body = _editable(ir), body_of(source)
    block, statement = ir.block_of(call), ir[call]
    if isinstance(callee, Definition) and any(p.kind > p.POSITIONAL_OR_KEYWORD for p in callee.parameters):
        raise IRError(f"`{callee.name}` has parameters that are not positional, and can't be inlined")
    if any(suspends(inner) for _, inner in body):
        raise IRError("a generator can't be inlined")
    if statement.expr.keywords or len(statement.expr.operands) != len(body.arguments):
        raise fault(f"the callee takes {len(body.arguments) - 1} arguments, all by position", block, call)

    # A global is looked up once, at the call.
    operands = [
        ir.insert(call, Statement(Expr(intrinsics.bound, (x, x.name)), line=statement.line))
        if isinstance(x, Global)
        else x
        for x in statement.expr.operands
    ]
    offset, original = len(ir.blocks), list(ir.blocks)
    _rename(body.blocks, {v: ir.fresh() for v in definitions(body)})
    for inner in body.blocks:
        inner.ir, inner.id = ir, inner.id + offset
        inner.branches = [replace(b, to=offset + (b.to or len(body.blocks) + 1)) for b in inner.branches]
    ir.blocks += body.blocks

    rest, pairs = ir.add_block(), list(block)
    k = list(block.statements).index(call)
    rest.arguments, rest.types = [call], {} if statement.type is None else {call: statement.type}
    rest.statements, rest.branches = dict(pairs[k + 1 :]), block.branches
    block.statements, block.branches = dict(pairs[:k]), []
    block.branch(offset + 1, *operands, line=statement.line)
    ir.arrange([*original[: block.id], *body.blocks, rest, *original[block.id :]])
    return ir
