"""Take in matrices as `np.linalg` does, and apply a function of one matrix to each in a stack."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, Value
from tanjit.core.types import COMPLEX, FLOAT, DType, c_order
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import value_of
from tanjit.lib.numpy import indexing
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.values import Arg, Array, Data, Throw

Result = tuple[DType, Sequence[Value]]
"""The dtype and the shape of what one matrix gives."""


def require_same(b: Builder, m: Value, n: Value, error: type[Exception], message: str) -> None:
    if None not in (m.form.static, n.form.static) and m is not n:
        raise Throw(error(message.format(m.form.static, n.form.static)))
    arrays.require_equal(b, m, n, message, m, n, error=error)


def matrices(b: Builder, a: Arg, error: type[Exception] = np.linalg.LinAlgError) -> Value:
    ref = arrays.as_array(b, a).ref
    if ref.rank < 2:
        raise Throw(error(f"a matrix or a stack of them is needed, and this array is {ref.rank}-dimensional"))
    return ref


def squares(b: Builder, a: Arg, error: type[Exception] = np.linalg.LinAlgError) -> Value:
    ref = matrices(b, a, error)
    *batch, m, n = b.shape(ref)
    require_same(b, m, n, error, "the matrices in the last two axes must be square")
    size = n if m.form.static is None and n.form.static is not None else m
    return ref if b.equal(m.form, n.form) else b.rearranged(ref, c_order(ref.rank), [*batch, size, size])


def result_dtype(*refs: Value) -> DType:
    if any(x.dtype == np.float16 for x in refs):
        raise Throw(TypeError("array type float16 is unsupported in linalg"))
    return np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT for x in refs))


def as_column(b: Builder, ref: Value) -> Value:
    return b.rearranged(ref, [0], [*b.shape(ref), ONE])


def first_column(b: Builder, x: Data) -> Array:
    """Drop a last axis of extent 1."""
    ref = value_of(b, x)
    return Array(b.rearranged(ref, [*range(ref.rank - 1), None], b.shape(ref)[:-1]))


def in_double(
    b: Builder, refs: Sequence[Value], dtypes: Sequence[DType], work: Callable[..., Sequence[Formula]]
) -> list[Value]:
    """Give `work` the refs in one dtype of double precision, and bring its results to `dtypes`."""
    common = COMPLEX if any(x.dtype.kind == "c" for x in refs) else FLOAT
    answers = work(*(Formula(b, x).to(common) for x in refs))
    return [x.to(dtype).value for x, dtype in zip(answers, dtypes, strict=True)]


def for_each_matrix(
    b: Builder, stacks: Sequence[Value], results: Sequence[Result], work: Callable[..., Sequence[Formula]]
) -> list[Data]:
    """The stacks are broadcast together, and `work` gets a matrix of each."""
    dtypes = [dtype for dtype, _ in results]
    batch = arrays.broadcast_shape(b, [b.shape(x)[:-2] for x in stacks])
    if not batch:
        return [arrays.result(b, x) for x in in_double(b, stacks, dtypes, work)]
    sources = [arrays.stretched(b, x, [*batch, *b.shape(x)[-2:]]) for x in stacks]
    rank = len(batch)
    order = layouts.elementwise([Array(b.rearranged(x, [*range(rank), None, None], batch)) for x in sources], rank)
    targets = [b.alloc([*batch, *shape], kind, (*order, *range(rank, rank + len(shape)))) for kind, shape in results]

    def visit(at: Sequence[Value]) -> None:
        operands, outs = ([arrays.subarray(b, x, at) for x in refs] for refs in (sources, targets))
        for target, x in zip(outs, in_double(b, operands, dtypes, work)):
            b.write(target, x)

    indexing.for_each(b, batch, visit)
    return [Array(x) for x in targets]
