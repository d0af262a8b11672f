"""Let a loop that updates an array from its own neighbours write a new buffer, and carry that instead.

    loop t:                                      loop t, %u:
      write %u[1:-1], f(read %u[2:])      =>       yield new where(inside, f(read %u[2:]), read %u)
                                                 write the last one back

Lanes and work-items keep no order, so the first form needs a temporary and a copy. Once a buffer is replaced and
not overwritten, a copy of the whole of it is the buffer itself. That covers `old = u.copy()` and `u[:] = new`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.effects import may_raise, writes
from tanjit.analysis.memory import Memory, footprint, offsets
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import TRUE, Effect, Program, Region, Statement, Value, const, uses
from tanjit.core.operands import Access, Loop, whole_ref
from tanjit.core.rewrite import Rewriter, steady_extents
from tanjit.core.target import Target
from tanjit.core.types import Ref, copied

_LOOKS = (*ops.VIEWS, *ops.ACCESSES, ops.DIM, ops.EXTERN)


@dataclass(frozen=True)
class _Swaps:
    roots: list[Value]
    replacing: dict[Statement, list[int]]
    """The stores that make a new buffer, each with where its view starts."""
    sharing: dict[Statement, Statement]
    """The copies that are not made, each with the read of its source."""


def swap_buffers(program: Program) -> Program:
    target, limits = program.target, program.target.thresholds
    stored = (whole_ref(s, *ops.STORES) for s in program.main.body.walk() if s.op in ops.STORES)
    if not any(ref and _may_swap(ref, target) for ref in stored):
        return program
    memory, chosen = Memory(Aliases(program), program.facts), dict[Statement, _Swaps]()
    for *around, s in program.main.body.paths():
        is_long = s.op is ops.LOOP and sizes.trip_count_of(s) >= limits.swapped_iterations
        if is_long and chosen.keys().isdisjoint(around) and (found := _Survey(s.body, memory, target).swaps()):
            chosen[s] = found
    return _Swap(program, chosen).run() if chosen else program


def _may_swap(ref: Value, target: Target) -> bool:
    """On the CPU, the temporary of an array that has rows is only a ring of those."""
    is_large = ref.rank > 0 and sizes.elements(ref) >= target.thresholds.swapped_elements
    return is_large and (target.has_work_items or ref.rank == 1)


class _Survey:
    def __init__(self, body: Region, memory: Memory, target: Target) -> None:
        self.body, self.memory, self.aliases, self.target = body, memory, memory.aliases, target
        self.stores = {s: starts for s in body.statements if (starts := self._starts(s)) is not None}

    def swaps(self) -> _Swaps | None:
        if not self.stores or any(s.op in (ops.CALL, ops.EFFECT) for s in self.body.walk()):
            return None
        free = {root for root in {_root(s) for s in self.stores} if self._is_free(root)}
        self.stores = {s: starts for s, starts in self.stores.items() if _root(s) in free}
        replacing = {s for s in self.stores if self._reads_neighbours(s)}
        sharing = {}
        for s in self.body.statements:
            if (read := _copied_read(s)) and read.operands[0] in free and (later := self._spoilers(s, read)):
                replacing.update(later)
                sharing[s] = read
        ordered = {s: starts for s, starts in self.stores.items() if s in replacing}
        return _Swaps(list(dict.fromkeys(map(_root, ordered))), ordered, sharing) if ordered else None

    def _starts(self, s: Statement) -> list[int] | None:
        """If it stores to all of a large array from outside but for a thin border."""
        if not (ref := whole_ref(s, *ops.STORES)) or not _may_swap(ref, self.target):
            return None
        root = root_of(ref)
        if self.body.encloses(root.region) or root.type != copied(root.type):
            return None
        margins = offsets(footprint(ref), footprint(root), self.memory.facts)
        return margins[0] if margins and ref.rank == root.rank and min(margins[0]) >= 0 >= max(margins[1]) else None

    def _is_free(self, root: Value) -> bool:
        """Whether the loop reaches it by no other name, and hands it on to none, nor to the caller by an error."""
        if self.aliases[root].outlives_errors and any(map(may_raise, self.body.statements)):
            return False
        for s in self.body.walk():
            for x in (x for x in uses(s) if isinstance(x.type, Ref) and self.aliases.may_alias(x, root)):
                if root_of(x) is not root or s.op not in _LOOKS:
                    return False
        return not any(x.is_memory and self.aliases.may_alias(x, root) for x in self.body.yields)

    def _reads_neighbours(self, s: Statement) -> bool:
        ref = Access.of(s).ref
        own = (read for read in _reads(Access.of(s).value, set()) if root_of(read.operands[0]) is root_of(ref))
        return any(not whole_ref(read, ops.READ) or not self.memory.in_step(read.operands[0], ref) for read in own)

    def _spoilers(self, copy: Statement, read: Statement) -> list[Statement]:
        """The next stores to either side of a copy, if they can all make new buffers. The copy itself is one."""
        source = read.operands[0]
        if copy.op is ops.NEW:
            group = self.aliases[copy.result]
            is_fit = copy.result.type == source.type and not (group.written or group.returned)
            found = [self._next_store(source, read)]
        else:
            is_fit = copy in self.stores and copy.operands[0].type == source.type
            found = [copy, self._next_store(source, read), self._next_store(_root(copy), copy)]
        return found if is_fit and all(s in self.stores for s in found) else []

    def _next_store(self, root: Value, after: Statement) -> Statement:
        """In this iteration or the next."""
        statements, place = self.body.statements, self.body.statements.index(after) + 1
        return next((s for s in (*statements[place:], *statements[:place]) if root in map(root_of, writes(s))), after)


def _root(store: Statement) -> Value:
    return root_of(store.operands[0])


def _copied_read(s: Statement) -> Statement | None:
    """If it copies an array to the whole of another."""
    is_whole = s.op is ops.NEW or (s.op is ops.WRITE and whole_ref(s, ops.WRITE) is _root(s))
    read = s.operands[-1].made_by(ops.READ) if is_whole else None
    return read if read and read.result.rank and whole_ref(read, ops.READ) else None


def _reads(x: Value, seen: set[Value]) -> Iterator[Statement]:
    if x.is_tensor and x not in seen and (s := x.statement):
        seen.add(x)
        yield from [s] * (s.op is ops.READ)
        for y in s.operands if s.op.effect is Effect.PURE and s.op not in (ops.REDUCE, ops.MATMUL) else ():
            yield from _reads(y, seen)


class _Swap(Rewriter):
    def __init__(self, program: Program, chosen: dict[Statement, _Swaps]) -> None:
        super().__init__(program)
        self.chosen = chosen

    def statement(self, s: Statement) -> None:
        if s not in self.chosen:
            self.copy(s)
            return
        b, loop, swaps = self.b, Loop.of(s), self.chosen[s]
        given = self.all(swaps.roots)
        first = [*self.all(loop.first), *(b.new(b.read(x), x.ref.order) for x in given)]
        body, count = b.loop_body(self(loop.limit)), len(loop.first)
        for x, start in zip(loop.carried, first):
            b.parameter(body, x.parameter.type, steady_extents(x.parameter, x.first, start))
        inner = _Iteration(self, swaps, [b.parameter(body, x.type, x.extents) for x in given])
        inner.bind(loop.body.parameters, body.parameters[: count + 1])
        with b.inside(body):
            body.yields = (*inner.block(loop.body), *inner.current.values())
        results = self.close_loop(s, self(loop.limit), first, body)
        self.bind(s.results, results[: count + 1])
        for root, last in zip(given, results[count + 1 :]):
            b.write(root, b.read(last))


class _Iteration(Rewriter):
    def __init__(self, outer: Rewriter, swaps: _Swaps, buffers: Sequence[Value]) -> None:
        super().__init__(outer.program, outer)
        self.swaps, self.current = swaps, dict(zip(swaps.roots, buffers))
        self.sources: dict[Statement, Value] = {}

    def __call__(self, old: Value) -> Value:
        if old.is_memory and root_of(old) in self.current:
            view = old.made_by(*ops.VIEWS)
            return self.b.emit(view.op, *self.all(view.operands), **view.attributes) if view else self.current[old]
        return super().__call__(old)

    def statement(self, s: Statement) -> None:
        if s in self.swaps.sharing:
            buffer = self.sources[self.swaps.sharing[s]]
            if s.results:
                self.values[s.result] = buffer
            else:
                self.current[_root(s)] = buffer
        elif s in self.swaps.replacing:
            self.current[_root(s)] = self._replaced(s, self.swaps.replacing[s])
        else:
            if s.op is ops.READ:
                self.sources[s] = self(s.operands[0])
            self.copy(s)

    def _replaced(self, s: Statement, starts: list[int]) -> Value:
        b, (view, x), old = self.b, self.all(s.operands), self.current[_root(s)]
        x, inside = b.spread(x, view), TRUE
        if s.operands[0] is not _root(s):
            x, inside = (b.emit(ops.SHIFT, b.spread(y, view), *map(const, starts), *b.shape(old)) for y in (x, TRUE))
        x = b.emit(ew.TABLE[s["by"]], b.read(old), x) if s.op is ops.ACCUMULATE else x
        return b.new(b.where(inside, x, b.read(old)), old.ref.order)
