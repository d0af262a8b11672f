"""Replace a read by the value that is known to be there.

    %r = new %t
    %u = read %r       =>     %y = exp %t
    %y = exp %u

This is what turns the arrays of a NumPy expression into tensors. It also follows the elements of small local
arrays through writes, and drops a copy of memory that nobody writes.
"""

from __future__ import annotations

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import accesses
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Statement, Value, uses
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import fits
from tanjit.opt.scalar.scalarize import indices_of, is_small

Contents = dict[tuple[int, ...], Value]


def forward_stores(program: Program) -> Program:
    return _Forward(program).run()


class _Forward(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.aliases = Aliases(program)
        self.pinned = _needed_as_refs(program)
        self.contents: dict[Value, Contents] = {}

    def statement(self, s: Statement) -> None:
        if (s.op is ops.NEW and s.result not in self.pinned) or (
            s.op is ops.READ and s.operands[0].made_by(ops.NEW) and s.operands[0] not in self.pinned
        ):
            self.values[s.result] = self(s.operands[0])
        elif s.op is ops.NEW and (original := self._needless_copy(s)):
            self.values[s.result] = self(original)
        elif s.op is ops.READ and (known := self._element(s.operands[0], s.operands[1:])):
            self.values[s.result] = known
        else:
            self._follow_writes(s)
            self.copy(s)
            self._note(s)

    def _needless_copy(self, s: Statement) -> Value | None:
        read, copy = s.operands[0].made_by(ops.READ), self.aliases[s.result]
        if read is None or len(read.operands) > 1 or copy.written or copy.returned:
            return None
        original = read.operands[0]
        return original if not self.aliases[original].written and fits(self(original).type, s.result.type) else None

    def _key(self, ref: Value, indices: tuple[Value, ...]) -> tuple[int, ...] | None:
        known = [int(x.value) for x in self.all(indices) if isinstance(x, Const)]
        return tuple(known) if len(known) == ref.rank else None

    def _element(self, ref: Value, indices: tuple[Value, ...]) -> Value | None:
        key = self._key(ref, indices) if ref in self.contents else None
        return None if key is None else self.contents[ref].get(key)

    def _follow_writes(self, s: Statement) -> None:
        if not self.contents:
            return
        ref = s.operands[0] if s.op in (ops.WRITE, ops.ACCUMULATE) else None
        if ref in self.contents and ref.region is self.old and (key := self._key(ref, s.operands[2:])) is not None:
            old, x = self.contents[ref].pop(key, None), self(s.operands[1])
            if s.op is ops.WRITE or old:
                self.contents[ref][key] = (
                    self.b.emit(ew.TABLE[s["by"]], old, x) if s.op is ops.ACCUMULATE and old else x
                )
            return
        for access in accesses(s):
            if access.writes and (group := self.aliases[access.ref]).is_local:
                self.contents.get(group.roots[0], {}).clear()

    def _note(self, s: Statement) -> None:
        if s.op in (ops.PACK, ops.ALLOC) and is_small(s.result):
            group = self.aliases[s.result]
            if group.is_local or not group.written:
                items = self.all(s.operands) if s.op is ops.PACK else ()
                self.contents[s.result] = dict(zip(indices_of(s.result), items))


def _needed_as_refs(program: Program) -> set[Value]:
    """The refs that are used in any way but to be read whole in their own region."""
    pinned = {x for function in program.functions() for x in function.body.yields}
    for s in program.walk():
        if not (s.op is ops.READ and len(s.operands) == 1 and s.result.region is s.operands[0].region):
            pinned.update(uses(s))
    return pinned
