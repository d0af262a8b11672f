"""Record at run time which elements of an argument each element of a result depends on, for a sparse Jacobian.

    %z = multiply %x, %y      =>      push %nodes, %dx, %dy;  %dz = %n + length %nodes

It is forward mode with the numbers of nodes for tangents. 0 is a constant, 1 to `n` are the argument's elements, and
each later node joins two earlier ones. So the graph follows the indices and the branches of this very call. The
`Graph` routine gives the node of each element of its operand, and the two that each later node joins.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tanjit.analysis.precision import widened
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Statement, Value, const
from tanjit.core.operands import Access
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Graph
from tanjit.core.types import FLOAT, INT, DType, List, Scalar
from tanjit.lib.numpy.indexing import for_each
from tanjit.transforms.autodiff.activity import Activity
from tanjit.transforms.autodiff.forward_mode import TangentSweep

_CONSTANT = const(0, FLOAT)


def asks_for_graph(grad: Statement) -> bool:
    return any(map(_is_graph, grad.body.statements))


def _is_graph(s: Statement) -> bool:
    return s.op is ops.EXTERN and isinstance(s["routine"], Graph)


class GraphSweep(TangentSweep):
    """The parts of a complex number have a node each."""

    def __init__(self, outer: Rewriter, activity: Activity) -> None:
        super().__init__(outer, activity)
        activity.widen_all()  # a double holds any node's number
        count = outer.integer(activity.body.parameters[0].extents[0])
        self.context = self.b.emit(ops.LIST, type=List((Scalar(FLOAT),) * 2)), count

    def tangent(self, value: Value, dtype: DType | None = None) -> Value:
        return super().tangent(value, dtype or self.activity.derivative_dtype(value))

    def statement(self, s: Statement) -> None:
        if _is_graph(s):
            self.bind(s.results, [self.b.new(self.b.cast(self.tangent(s.operands[0]), INT)), *self._columns()])
        elif s.op in ops.EXTERNS:
            self._extern(s)
        elif s.op is ops.ACCUMULATE and Access.of(s).ref in self.activity and Access.of(s).value in self.activity:
            self.copy(s)
            self._accumulate(Access.of(s))
        else:
            super().statement(s)

    def _linearised(self, s: Statement) -> Value:
        b, dtype = self.b, self.activity.derivative_dtype(s.result)
        if s.op in (ops.READ, ew.WHERE, ops.EXPAND, ops.ROTATE):
            return super()._linearised(s)
        if s.op in (ew.REAL_PART, ew.IMAG_PART, ew.MAKE_COMPLEX):
            return b.emit(s.op, *(self.tangent(x, widened(x.dtype)) for x in s.operands))
        if s.op in (ew.CAST, ew.CONJUGATE, ew.NEGATIVE, ew.SURROGATE):
            return self.tangent(s.operands[-1], dtype)
        if s.op is ops.REDUCE:
            return self._in_both_parts(self._reduced(self._node(s.operands[0]), s["axes"]), dtype)
        if s.op is ops.MATMUL:
            sides = [
                (k, self._reduced(self._node(x), (1 - k,))) for k, x in enumerate(s.operands) if x in self.activity
            ]
            nodes = [b.emit(ops.EXPAND, x, *b.shape(self(s.result)), axes=(k,)) for k, x in sides]
        else:
            nodes = [self._node(x) for x in dict.fromkeys(s.operands) if x in self.activity]
        return self._in_both_parts(functools.reduce(self._joined, nodes), dtype)

    def _node(self, x: Value) -> Value:
        """One for each element."""
        found = self.tangent(x)
        if found.dtype.kind != "c":
            return found
        return self._joined(self.b.emit(ew.REAL_PART, found), self.b.emit(ew.IMAG_PART, found))

    def _in_both_parts(self, node: Value, dtype: DType) -> Value:
        return self.b.emit(ew.MAKE_COMPLEX, node, node) if dtype.kind == "c" else node

    def _joined(self, x: Value, y: Value) -> Value:
        b, (nodes, count) = self.b, self.context
        if x.dtype.kind == "c":
            parts = (self._joined(b.emit(part, x), b.emit(part, y)) for part in (ew.REAL_PART, ew.IMAG_PART))
            return b.emit(ew.MAKE_COMPLEX, *parts)
        if x is y or _CONSTANT in (x, y):
            return y if x is _CONSTANT else x
        if not (x.rank or y.rank):
            b.perform(ops.PUSH, nodes, x, y)
            return b.cast(b.add(count, b.emit(ops.LENGTH, nodes)), FLOAT)
        left, right = b.new(b.spread(x, y)), b.new(b.spread(y, x))
        for_each(b, b.shape(left), lambda at: b.write(left, self._joined(b.read(left, *at), b.read(right, *at)), *at))
        return b.read(left)

    def _reduced(self, x: Value, axes: Sequence[int]) -> Value:
        b, terms = self.b, self.b.new(x)
        totals = b.alloc([n for k, n in enumerate(b.shape(x)) if k not in axes], FLOAT)
        b.write(totals, _CONSTANT)

        def add(at: tuple[Value, ...]) -> None:
            kept = [i for k, i in enumerate(at) if k not in axes]
            b.write(totals, self._joined(b.read(totals, *kept), b.read(terms, *at)), *kept)

        for_each(b, b.shape(x), add)
        return b.read(totals)

    def _accumulate(self, store: Access) -> None:
        b, shadow = self.b, self.shadow(store.ref, self.shadow_type(store.ref))
        parts = [self.tangent(store.value, shadow.dtype), *self.all(store.indices)]
        stored = [b.new(x) if x.rank else x for x in parts]

        def add(at: tuple[Value, ...]) -> None:
            term, *indices = (b.read(x, *at) if x.is_memory else x for x in stored)
            b.write(shadow, self._joined(b.read(shadow, *indices or at), term), *indices or at)

        for_each(b, b.shape(max(stored[1:], key=lambda x: x.rank, default=shadow)), add)

    def _extern(self, s: Statement) -> None:
        """Each result of a routine depends on all that it takes. A copy does so element by element on its original."""
        b, routine = self.b, s["routine"]
        self.copy(s)
        active = [(k, x) for k, x in enumerate(s.results) if x in self.activity]
        node: Value = _CONSTANT
        originals = [s.operands[k] for k in routine.copies or ()]
        for x in routine.inputs(s.operands) if active else ():
            if x in self.activity and x not in originals:
                node = self._joined(node, self._reduced(self._node(x), range(x.rank)) if x.rank else self._node(x))
        for k, x in active:
            dtype = self.activity.derivative_dtype(x)
            found = self._in_both_parts(node, dtype)
            if originals and originals[k] in self.activity:
                own = self.tangent(originals[k], dtype)
                found = own if node is _CONSTANT else self._joined(own, found)
            self.set_tangent(x, b.spread(found, self(x)))

    def _columns(self) -> list[Value]:
        b, nodes = self.b, self.context[0]
        columns = [b.alloc([b.emit(ops.LENGTH, nodes)], INT)]
        columns.append(b.alloc(b.shape(columns[0]), INT))

        def copy(k: Value) -> None:
            for column, x in zip(columns, b.perform(ops.GET, nodes, k)):
                b.write(column, b.cast(x, INT), k)

        b.repeat(b.shape(columns[0])[0], copy)
        return columns
