"""Replace a read by the value that is known to be there.

    %r = new %t
    %u = read %r       =>     %y = exp %t
    %y = exp %u

This is what turns the arrays of a NumPy expression into tensors. It also follows the elements of small local
arrays through writes, and drops a copy of memory that nobody writes.
"""

from __future__ import annotations

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Statement, Value, uses
from tanjit.core.operands import Access, whole_ref
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import fits
from tanjit.opt.scalar.scalarize import indices_of, is_small

Contents = dict[tuple[int, ...], Value]


def forward_stores(program: Program) -> Program:
    return _Forward(program).run()


class _Forward(Rewriter):
    edits = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.aliases = Aliases(program)
        self.pinned = _needed_as_refs(program)
        self.contents: dict[Value, Contents] = {}

    def statement(self, s: Statement) -> None:
        if isinstance(s.op, ew.Elementwise):
            self.copy(s)
            return
        ref = s.result if s.op is ops.NEW else Access.of(s).ref if s.op is ops.READ else None
        if ref and ref.made_by(ops.NEW) and ref not in self.pinned:
            self.values[s.result] = self(s.operands[0])
        elif s.op is ops.NEW and (original := self._needless_copy(s)):
            self.values[s.result] = self(original)
        elif s.op is ops.READ and (known := self._element(Access.of(s))):
            self.values[s.result] = known
        else:
            self._follow_writes(s)
            self.copy(s)
            self._note(s)

    def _needless_copy(self, s: Statement) -> Value | None:
        original, copy = whole_ref(s.operands[0].statement, ops.READ), self.aliases[s.result]
        if original is None or copy.written or copy.returned:
            return None
        return original if not self.aliases[original].written and fits(self(original).type, s.result.type) else None

    def _key(self, access: Access) -> tuple[int, ...] | None:
        """Which element it takes, if that is one that is followed."""
        if access.ref not in self.contents:
            return None
        known = [int(x.value) for x in self.all(access.indices) if isinstance(x, Const)]
        return tuple(known) if len(known) == access.ref.rank else None

    def _element(self, read: Access) -> Value | None:
        return None if (key := self._key(read)) is None else self.contents[read.ref].get(key)

    def _follow_writes(self, s: Statement) -> None:
        if not self.contents:
            return
        store = Access.of(s) if s.op in ops.STORES else None
        if store and store.ref.region is self.old and (key := self._key(store)) is not None:
            old, x = self.contents[store.ref].pop(key, None), self(store.value)
            if s.op is ops.WRITE:
                self.contents[store.ref][key] = x
            elif old:
                self.contents[store.ref][key] = self.b.emit(ew.TABLE[s["by"]], old, x)
            return
        for ref in writes(s):
            if (group := self.aliases[ref]).is_local:
                self.contents.get(group.roots[0], {}).clear()

    def _note(self, s: Statement) -> None:
        if s.op in (ops.PACK, ops.ALLOC) and is_small(s.result):
            group = self.aliases[s.result]
            if group.is_local or not group.written:
                items = self.all(s.operands) if s.op is ops.PACK else ()
                self.contents[s.result] = dict(zip(indices_of(s.result), items))


def _needed_as_refs(program: Program) -> set[Value]:
    """The refs that are used in any way but to be read whole in their own region."""
    pinned = program.returned()
    for s in program.walk():
        if isinstance(s.op, ew.Elementwise):
            continue
        ref = whole_ref(s, ops.READ)
        if ref is None or s.result.region is not ref.region:
            pinned.update(uses(s))
    return pinned
