"""Forward mode: the original code, with a tangent beside each active value.

    %y = exp %x          =>      %y = exp %x
    write %r, %y                 write %r, %y;  write %dr, chain(%y, %dx)

The tangent of a ref or a list is a shadow, as in reverse mode, and both modes read the same table of partials.
"""

from __future__ import annotations

import functools

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import Marks
from tanjit.core.nans import forbid_nan
from tanjit.core.nodes import Effect, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import DType, List, Scalar, Type
from tanjit.transforms.autodiff import externs
from tanjit.transforms.autodiff.activity import Activity
from tanjit.transforms.autodiff.augmented_primal import ForwardSweep
from tanjit.transforms.autodiff.partials import partials_of
from tanjit.transforms.autodiff.undo import Keeping


class TangentSweep(ForwardSweep):
    def __init__(self, outer: Rewriter, activity: Activity) -> None:
        super().__init__(outer, activity, Keeping())

    def marks(self, loop: Statement) -> Marks:
        return loop.marks

    def travels(self, value: Value) -> bool:
        return value in self.activity

    def shadow_type(self, value: Value) -> Type:
        return super().shadow_type(value) if value.is_memory else Scalar(self.activity.derivative_dtype(value))

    def shadow(self, value: Value, like: Type) -> Value:
        if value.is_memory:
            return super().shadow(value, like)
        assert not isinstance(like, List)
        found = self.shadows.get(value) or self.b.spread(const(0, value.dtype), self(value))
        return self.b.cast(found, like.dtype)

    def tangent(self, value: Value, dtype: DType | None = None) -> Value:
        """As a scalar or a tensor, by default in the dtype of the value."""
        if value.is_memory and value not in self.activity:
            return self.b.spread(const(0, value.dtype), self(value))
        found = self.b.read(self.shadow(value, value.type)) if value.is_memory else self.shadows.get(value)
        return self.b.cast(found or self.shadow(value, value.type), dtype or value.dtype)

    def set_tangent(self, value: Value, tangent: Value) -> None:
        """From a scalar or a tensor."""
        tangent = self.b.cast(tangent, self.activity.derivative_dtype(value))
        self.shadows[value] = self.b.new(tangent, value.ref.order) if value.is_memory else tangent

    def stored(self, value: Value, like: Type) -> Value:
        return self.shadow(value, like)

    def statement(self, s: Statement) -> None:
        b = self.b
        if s.op in ops.EXTERNS:
            externs.push_forward(self, s)
        elif s.op in ops.STORES:
            self.copy(s)
            ref, x, *indices = s.operands
            if ref in self.activity and (s.op is ops.WRITE or x in self.activity):
                shadow = self.shadow(ref, self.shadow_type(ref))
                b.perform(s.op, shadow, self.tangent(x, shadow.dtype), *self.all(indices), **s.attributes)
        elif s.op in (ops.NEW, ops.PACK) and s.result in self.activity:
            self.copy(s)
            dtype = self.activity.derivative_dtype(s.result)
            self.shadows[s.result] = b.emit(s.op, *(self.tangent(x, dtype) for x in s.operands), **s.attributes)
        else:
            super().statement(s)
            computed = s.op is ops.READ or (s.op.effect is Effect.PURE and not s.result.is_memory)
            if computed and s.result in self.activity:
                self.set_tangent(s.result, b.spread(self._linearised(s), self(s.result)))
        for x in s.results if self.program.debug_nans and s.op.effect is not Effect.CONTROL else ():
            if x in self.shadows and (s.op in ops.EXTERNS or not x.is_memory):
                forbid_nan(b, self.shadows[x], "derivative", beside=self(x))

    def _linearised(self, s: Statement) -> Value:
        b, (x, *rest), dtype = self.b, s.operands, self.activity.derivative_dtype(s.result)
        if s.op is ops.READ:
            return b.read(self.shadow(x, x.type), *self.all(rest))
        if s.op is ew.WHERE:
            return b.where(self(x), *(self.tangent(y, dtype) for y in rest))
        if s.op in (ew.CONJUGATE, ops.EXPAND, ops.ROTATE) or (s.op is ops.REDUCE and s["by"] == "add"):
            return b.emit(s.op, self.tangent(x), *self.all(rest), **s.attributes)
        if s.op is ops.REDUCE:
            kept = tuple(axis for axis in range(x.rank) if axis not in s["axes"])
            wins = b.emit(ew.EQUAL, self(x), b.emit(ops.EXPAND, self(s.result), *b.shape(self(x)), axes=kept))
            total = b.reduce(b.where(wins, self.tangent(x), const(0, x.dtype)), "add", s["axes"])
            return b.emit(ew.DIVIDE, total, b.reduce(b.cast(wins, x.dtype), "add", s["axes"]))
        if s.op is ops.MATMUL:
            pairs = [
                [self.tangent(y) if j == k else self(y) for j, y in enumerate(s.operands)]
                for k, z in enumerate(s.operands)
                if z in self.activity
            ]
            return functools.reduce(b.add, (b.emit(ops.MATMUL, *pair, chained=True) for pair in pairs))
        terms = [
            b.cast(b.emit(ew.CHAIN, self.tangent(y, partial.dtype), partial), dtype)
            for y, partial in partials_of(b, s, self, self.activity, dtype)
        ]
        return functools.reduce(b.add, terms)
