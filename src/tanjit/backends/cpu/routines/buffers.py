"""The memory that a native routine reads and writes. It takes no strides, so each array that it gets is contiguous."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tanjit.backends.llvm import heap
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.text import V
from tanjit.backends.llvm.values import Strided, copy_elements
from tanjit.core.nodes import Statement, Value
from tanjit.core.types import Layout, Ref


def result_buffer(e: Emitter, s: Statement, result: Value, extents: Sequence[V]) -> Strided:
    """A small one that never leaves its region is on the stack."""
    return e.buffer(s, result.ref, extents, local=e.unit.aliases[result].is_local)


@contextlib.contextmanager
def packed(e: Emitter, s: Statement, x: Value, held: Strided, order: tuple[int, ...]) -> Iterator[Strided]:
    """An operand that is only read, contiguous in this order: itself, or a copy that is released afterwards."""
    type = Ref(x.dtype, x.ref.shape, Layout.packed(order))
    if x.type == type:
        yield held
        return
    copy = e.buffer(s, type, held.extents, local=True)
    copy_elements(e.w, copy, held, x.dtype, type.order)
    yield copy
    heap.release(e.w, type, copy)
