"""Recover nested control flow from a reducible graph, by its dominators and natural loops.

Each block appears once: what several paths share follows the construct that they leave.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tanjit.errors import CompileError
from tanjit.ir import cfg, intrinsics
from tanjit.ir.nodes import IR, Block, Branch, Statement, Var
from tanjit.ir.suspension import suspends
from tanjit.ir.walks import uses


@dataclass(frozen=True)
class If:
    condition: Any
    then: Node
    otherwise: Node
    line: int | None


@dataclass(frozen=True)
class Code:
    """A block's statements, as far as it runs without suspending, and what follows them."""

    block: Block
    exit: Node
    part: tuple[tuple[Var, Statement], ...]


@dataclass(frozen=True, eq=False)
class Suspend:
    """A `yield`, or the start of a generator. `onward` is the rest of its block."""

    at: Var
    statement: Statement
    live: tuple[Var, ...]
    onward: Node


@dataclass(frozen=True)
class Jump:
    """A branch. If it is the only way into its target, `onward` is the target's code."""

    branch: Branch
    onward: Node | None


@dataclass(frozen=True)
class Sequence:
    """`first`, and then each of `joins` in order, for the paths that jumped to its block."""

    first: Node
    joins: tuple[tuple[int, Node], ...]


@dataclass(frozen=True)
class Loop:
    """Run `body` for as long as it jumps to `header`."""

    header: Block
    body: Node


@dataclass(frozen=True)
class For:
    """A loop that runs `body` once for each item of `cursor`, and then takes `exhausted`."""

    header: Block
    cursor: Var
    test: Var
    body: Node
    exhausted: Node


Node = If | Code | Jump | Sequence | Loop | For | Suspend


@dataclass(frozen=True, eq=False)
class Structured:
    ir: IR
    root: Node
    live: dict[int, set[Var]]
    stepped: frozenset[Var]
    """The cursors that no `For` owns, which must be advanced item by item."""
    cursors: frozenset[Var]
    """Those that one does."""
    suspending: frozenset[int]
    """The headers of the loops that may suspend."""
    always_suspending: frozenset[int]
    """Of those that do in every iteration."""
    routes: dict[Suspend, tuple[Node, ...]]
    """The nodes from the root down to each."""


def structure(ir: IR) -> Structured:
    order = {block: k for k, block in enumerate(cfg.reverse_postorder(ir))}
    above, loops = cfg.dominators(ir), cfg.loops(ir)
    entries: dict[int, list[int]] = {block: [] for block in order}
    for block in order:
        for branch in ir.block(block).branches:
            if branch.to and order[branch.to] > order[block]:
                entries[branch.to].append(block)
            elif branch.to and branch.to not in above[block]:
                raise CompileError(f"block {branch.to} is in a loop that has two ways in", "Give each loop one header.")

    inside: dict[int, list[int]] = {block: [] for block in order}
    after: dict[int, list[int]] = {header: [] for header in loops}
    for block, parent in cfg.immediate_dominators(ir).items():
        left = [header for header, body in loops.items() if parent in body and block not in body]
        if left and not _stays_in_loop(ir.block(block), entries[block], left):
            after[min(left, key=order.__getitem__)].append(block)
        elif len(entries[block]) > 1:
            inside[parent].append(block)
    deferred = {block for blocks in [*inside.values(), *after.values()] for block in blocks}

    cursors = {v for v, statement in ir if statement.expr.fn is intrinsics.iterate}
    users, stepped, live = uses(ir), set(cursors), cfg.liveness(ir)

    def followed(first: Node, blocks: list[int]) -> Node:
        return Sequence(first, tuple((block, tree(block)) for block in blocks)) if blocks else first

    def exits(block: int, branches: list[Branch]) -> Node:
        first = branches[0]
        direct = first.to and first.to not in deferred and order[first.to] > order[block]
        jump = Jump(first, tree(first.to) if direct else None)
        return jump if first.unless is None else If(first.unless, exits(block, branches[1:]), jump, first.line)

    def tree(id: int) -> Node:
        block = ir.block(id)
        exit = exits(id, block.branches)
        code = followed(_code(block, exit, live), inside[id])
        if id not in loops:
            return code
        match list(block), exit:
            case [(test, step)], If(Var() as condition, body, Jump(leaving, None) as exhausted) if (
                condition == test and leaving.to not in loops[id] and _owns_cursor(ir, block, loops, entries, users)
            ):
                stepped.discard(step.expr.args[0])
                code = For(block, step.expr.args[0], test, followed(body, inside[id]), exhausted)
            case _:
                code = Loop(block, code)
        return followed(code, after[id])

    root = tree(1)
    stops = {block.id for block in ir.blocks if any(map(suspends, block.statements.values()))}
    suspending = frozenset(header for header, body in loops.items() if body & stops)
    always = frozenset(header for header in suspending if not _may_repeat(ir, header, loops[header] - stops))
    routes = dict(_routes(root, ())) if stops else {}
    return Structured(ir, root, live, frozenset(stepped), frozenset(cursors - stepped), suspending, always, routes)


def _may_repeat(ir: IR, header: int, blocks: set[int]) -> bool:
    """Whether there is a way round the loop through `blocks` alone."""
    seen, pending = set[int](), [header] if header in blocks else []
    while pending:
        following = {branch.to for branch in ir.block(pending.pop()).branches} & blocks - seen
        seen |= following
        pending += following
    return header in seen


def live_after(block: Block, at: Var, live: dict[int, set[Var]]) -> set[Var]:
    """The variables that may be used after the statement `at`, given those that are `live` at each block."""
    needed = {x for branch in block.branches for x in branch.operands if isinstance(x, Var)}
    needed.update(*(live[branch.to] for branch in block.branches if branch.to))
    for v, statement in itertools.takewhile(lambda pair: pair[0] != at, reversed(block.statements.items())):
        needed = needed - {v} | {x for x in statement.expr.operands if isinstance(x, Var)}
    return needed


def _code(block: Block, exit: Node, live: dict[int, set[Var]]) -> Code:
    """The block, cut where it suspends."""
    statements = tuple(block)
    end = len(statements)
    for k, (v, statement) in reversed(list(enumerate(statements))):
        if suspends(statement):
            kept = tuple(sorted(live_after(block, v, live) - {v}, key=lambda x: x.id))
            exit, end = Suspend(v, statement, kept, Code(block, exit, statements[k + 1 : end])), k
    return Code(block, exit, statements[:end])


def _children(node: Node) -> list[Node]:
    match node:
        case If():
            return [node.then, node.otherwise]
        case Code():
            return [node.exit]
        case Jump() | Suspend():
            return [node.onward] if node.onward else []
        case Sequence():
            return [node.first, *(code for _, code in node.joins)]
    return [node.body]


def _routes(node: Node, above: tuple[Node, ...]) -> Iterator[tuple[Suspend, tuple[Node, ...]]]:
    route = (*above, node)
    if isinstance(node, Suspend):
        yield node, route
    for child in _children(node):
        yield from _routes(child, route)


def following(parent: Node, child: Node) -> tuple[tuple[int, Node], ...]:
    """The code that `parent` has for the paths that jump out of `child`, by their target."""
    if isinstance(parent, Sequence):
        return parent.joins[next(k for k, node in enumerate(_children(parent)) if node is child) :]
    return ((parent.header.id, parent),) if isinstance(parent, Loop | For) else ()


def _owns_cursor(
    ir: IR, header: Block, loops: dict[int, set[int]], entries: dict[int, list[int]], users: dict[Var, list[Any]]
) -> bool:
    """Whether the header advances a cursor made for this run of the loop, whose item only the next block takes."""
    ((test, step),) = header
    if step.expr.fn is not intrinsics.advance or step.expr.keywords or len(step.expr.args) != 1 or step.type:
        return False
    cursor, first = step.expr.args[0], header.branches[-1].to
    if not (isinstance(cursor, Var) and cursor in ir and ir[cursor].expr.fn is intrinsics.iterate):
        return False
    home = ir.block_of(cursor).id
    if any(header.id in body and home not in body for other, body in loops.items() if other != header.id):
        return False

    def takes_item(block: int, user: Any) -> bool:
        plain = isinstance(user, Var) and ir[user].expr.fn is intrinsics.current and not ir[user].expr.keywords
        plain = plain and len(ir[user].expr.args) == 1
        return plain and block == first and entries[first] == [header.id] and first not in loops and not ir[user].type

    alone = len(users[test]) == 1 and len(header.branches) == 2
    return alone and all(user == test or takes_item(block, user) for block, user in users[cursor])


def _stays_in_loop(block: Block, entries: list[int], headers: list[int]) -> bool:
    """A `raise` leaves the loop, but nothing follows it, so it needs no exit."""
    return len(entries) == 1 and entries[0] not in headers and _throws(block)


def _throws(block: Block) -> bool:
    return any(s.expr.fn is intrinsics.throw for s in block.statements.values()) and block.branches[0].to == 0


def only_raises(node: Node) -> bool:
    return isinstance(node, Jump) and isinstance(node.onward, Code) and _throws(node.onward.block)
