"""Give a buffer to each tensor that can't be computed element by element, and send matrix products to BLAS.

    %s = reduce %t, add, axes=(1,)      %r = alloc %m;  write %r, 0.0
    %r = new %s                    =>   accumulate %r[:, None], %t

What is left for fusion is elementwise work that ends in a `write`, an `accumulate` or a reduction to a scalar.
"""

from __future__ import annotations

from collections import Counter

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value, const
from tanjit.core.operands import whole_ref
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import Layout, c_order


def bufferize(program: Program) -> Program:
    return _Bufferize(program).run()


class _Bufferize(Rewriter):
    edits = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.aliases = Aliases(program)
        self.use_counts = Counter(x for s in program.walk() for x in s.operands if x.is_tensor)
        self.orders = {s.operands[0]: s["order"] for s in program.walk() if s.op is ops.NEW}
        self.buffers: dict[Value, Value] = {}
        homes = {s.result.region for s in program.walk() if s.op is ops.MATMUL}
        self.writes = {s: writes(s) for region in homes if region for s in region.statements}
        """Found beforehand, since a loop or a branch that has been edited names the new refs."""

    def statement(self, s: Statement) -> None:
        b = self.b
        if s.op is ops.MATMUL or (s.op is ops.REDUCE and s.result.rank):
            buffer = self.buffers[s.result] = self._matmul(s) if s.op is ops.MATMUL else self._reduce(s)
            self.values[s.result] = b.read(buffer)
        elif s.op is ops.NEW:
            (x,) = s.operands
            own = self.buffers.get(x)
            if own and self.use_counts[x] == 1 and own.ref.order == s["order"]:
                self.values[s.result] = own
                return
            self.values[s.result] = stored = self._store(self(x), s["order"])
            if x.rank and not x.made_by(ops.READ) and not self.aliases[s.result].written:
                self.values[x] = b.read(stored)
        else:
            self.copy(s)

    def _store(self, x: Value, order: tuple[int, ...] | None = None) -> Value:
        buffer = self.b.alloc(self.b.shape(x), x.dtype, order)
        self.b.write(buffer, x)
        return buffer

    def _reduce(self, s: Statement) -> Value:
        b, x = self.b, self(s.operands[0])
        kept = [axis for axis in range(x.rank) if axis not in s["axes"]]
        extents = b.shape(x)
        out = b.alloc([extents[axis] for axis in kept], x.dtype, self.orders.get(s.result))
        b.write(out, const(ew.identity_of(ew.TABLE[s["by"]], x.dtype), x.dtype))
        b.accumulate(b.rearranged(out, kept, extents), x, by=s["by"])
        return out

    def _matmul(self, s: Statement) -> Value:
        b = self.b
        left, right = (self._for_blas(self._as_ref(x, s)) for x in s.operands)
        (m, k), (_, n) = b.shape(left), b.shape(right)
        out = b.alloc([m, n], left.dtype)
        b.perform(ops.GEMM, out, left, right)

        def again_with_care() -> None:
            # BLAS lets an infinity beat a zero.
            factors = (b.read(b.rearranged(x, axes, [m, k, n])) for x, axes in ((left, (0, 1)), (right, (1, 2))))
            b.write(out, const(0, out.dtype))
            b.accumulate(b.rearranged(out, (0, 2), [m, k, n]), b.emit(ew.CHAIN, *factors))

        if s["chained"]:
            total = b.reduce(b.read(out), "add", (0, 1))
            b.when(b.emit(ew.NOT_EQUAL, total, total), again_with_care)
        return out

    def _as_ref(self, x: Value, consumer: Statement) -> Value:
        if x in self.buffers:
            return self.buffers[x]
        if (expand := x.made_by(ops.EXPAND)) and expand["axes"] == (1, 0):
            return self.b.rearranged(self._as_ref(expand.operands[0], consumer), (1, 0), self.all(expand.operands[1:]))
        if (read := x.statement) and (ref := whole_ref(read, ops.READ)):
            statements = self.old.given
            between = statements[statements.index(read) : statements.index(consumer)]
            if not any(self.aliases.may_alias(other, ref) for s in between for other in self.writes[s]):
                return self(ref)
        self.buffers[x] = self._store(self(x))  # an adjoint takes the same operand twice
        return self.buffers[x]

    def _for_blas(self, ref: Value) -> Value:
        b = self.b
        if ref.ref.layout in (Layout.packed(c_order(2)), Layout.packed((1, 0))):
            return ref
        return b.branch(b.emit(ops.BLAS_READY, ref), lambda: [ref], lambda: [self._store(b.read(ref))])[0]
