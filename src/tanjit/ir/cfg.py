"""Analyses of the control-flow graph. Blocks are known by number, and unreachable ones are left out."""

from __future__ import annotations

import functools

from tanjit.ir.nodes import IR, IRError, Var


def successors(ir: IR) -> dict[int, list[int]]:
    """For each block, those that it may branch to."""
    for block in ir.blocks:
        for branch in block.branches:
            if not 0 <= branch.to <= len(ir.blocks):
                raise IRError(f"block {block.id} branches to block {branch.to}, which does not exist")
    return {block.id: list(dict.fromkeys(b.to for b in block.branches if b.to)) for block in ir.blocks}


def reverse_postorder(ir: IR) -> list[int]:
    """Reachable blocks, each before its successors except along a loop's back edge."""
    edges, seen, order = successors(ir), {1}, []
    stack = [(1, iter(edges[1]))]
    while stack:
        block, rest = stack[-1]
        target = next((t for t in rest if t not in seen), None)
        if target is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(target)
            stack.append((target, iter(edges[target])))
    return order[::-1]


def predecessors(ir: IR) -> dict[int, list[int]]:
    """For each reachable block, those that may branch to it."""
    edges, order = successors(ir), sorted(reverse_postorder(ir))
    sources: dict[int, list[int]] = {block: [] for block in order}
    for block in order:
        for target in edges[block]:
            sources[target].append(block)
    return sources


def dominators(ir: IR) -> dict[int, set[int]]:
    """For each block, those that every path from the entry to it passes, itself included."""
    found = {1: {1}}
    for block, parent in immediate_dominators(ir).items():
        found[block] = found[parent] | {block}
    return found


def immediate_dominators(ir: IR) -> dict[int, int]:
    """For each block but the entry, the nearest other block that dominates it; in reverse postorder."""
    order, sources = reverse_postorder(ir), predecessors(ir)
    rank, parent = {block: k for k, block in enumerate(order)}, {1: 1}

    def common(a: int, b: int) -> int:
        while a != b:
            a, b = (parent[a], b) if rank[a] > rank[b] else (a, parent[b])
        return a

    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            known = sorted((p for p in sources[block] if p in parent), key=rank.__getitem__, reverse=True)
            new = functools.reduce(common, known)
            changed |= parent.get(block) != new
            parent[block] = new
    return {block: parent[block] for block in order[1:]}


def loops(ir: IR) -> dict[int, set[int]]:
    """Natural loops: the blocks of each, by its header."""
    above, sources = dominators(ir), predecessors(ir)
    found: dict[int, set[int]] = {}
    for header in sources:
        pending = [p for p in sources[header] if header in above[p]]
        if pending:
            body = found[header] = {header}
            while pending:
                block = pending.pop()
                if block not in body:
                    body.add(block)
                    pending += sources[block]
    return found


def liveness(ir: IR) -> dict[int, set[Var]]:
    """For each block, the variables from other blocks that it or a later one may still use."""
    order, edges = reverse_postorder(ir), successors(ir)
    live: dict[int, set[Var]] = {}
    defined: dict[int, set[Var]] = {}
    for block in map(ir.block, order):
        operands = [x for s in block.statements.values() for x in s.expr.operands]
        operands += [x for branch in block.branches for x in branch.operands]
        defined[block.id] = {*block.arguments, *block.statements}
        live[block.id] = {x for x in operands if isinstance(x, Var)} - defined[block.id]
    changed = True
    while changed:
        changed = False
        for id in reversed(order):
            new = set().union(*(live[t] for t in edges[id])) - defined[id] - live[id]
            live[id] |= new
            changed |= bool(new)
    return live
