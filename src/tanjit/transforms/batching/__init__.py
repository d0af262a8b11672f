"""Run the members of `vmap`, or the directions of a Jacobian, together: each value that differs gets a last axis.

    loop k < %n, members:                       loop c < %n / 64:
      %e = exp %a                               %e = exp %a
      %y = reduce (%w * %x[k]), add     =>      %y = matmul %w, %x[64c : 64c + 64].T
      write %out[k], %y * %e                    write %out[64c : 64c + 64].T, %y * %e

What is the same in all members is done once for a chunk of them, and a chunk is short enough to stay in the cache.
A loop whose members take different paths stays a plain loop, and so does one that would gain nothing.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterable

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import UNMARKED
from tanjit.core.nodes import ZERO, Program, Statement, Value, const
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.types import List
from tanjit.opt.scalar.scalarize import is_small
from tanjit.transforms.batching.rules import BatchedBody, as_matrix_product
from tanjit.transforms.batching.varying import Divergent, Varying

_SPELLED_OUT = 4
"""This many members or fewer, if the number is constant, become scalar code."""
_CACHED_ELEMENTS = 1 << 16
_TYPICAL_EXTENT = 256


def has_batches(program: Program) -> bool:
    return any(map(_is_ready, program.walk()))


def batch_loops(program: Program) -> Program:
    """Settle each loop over members that has no other inside it, and no `grad`."""
    return rewrite(program, set(filter(_is_ready, program.walk())), functools.partial(_batch, Dependences(program)))


def _is_ready(s: Statement) -> bool:
    if not s.marks.batch:
        return False
    return not any(x is not s and (x.op is ops.GRAD or x.marks.batch) for x in nested(s))


def _batch(dependences: Dependences, new: Rewriter, s: Statement) -> tuple[Value, ...]:
    directions, s.marks = s.marks.batch == "directions", UNMARKED
    with contextlib.suppress(Divergent):  # what was emitted by then is in a region that is thrown away
        varying = Varying(s, dependences)
        if width := _chunk_width(s, varying, directions):
            return (_in_chunks(new, s, varying, width),)
    new.b.position = s.position
    return new.copy(s)


def _in_chunks(new: Rewriter, s: Statement, varying: Varying, width: int) -> Value:
    b = new.b
    count = b.trip_count(new(Loop.of(s).limit))
    few = count.form.static is not None and 0 < count.form.constant <= _SPELLED_OUT

    def chunk(c: Value) -> None:
        start = ZERO if few else b.multiply(c, const(width))
        size = count if few else b.emit(ew.MINIMUM, b.subtract(count, start), const(width))
        BatchedBody(new, varying, start, size).block(s.body)
        b.position = s.position

    b.repeat(b.divide_up(count, const(width)), chunk)
    return count


def _chunk_width(loop: Statement, varying: Varying, directions: bool) -> int | None:
    """None where a plain loop is as good: each member has arrays of its own that are long enough to fill a vector."""
    statements = nested(loop)[1:]
    products = {s for s in statements if as_matrix_product(s, varying)}
    inside = {x for s in products for x in _terms(s)}
    arrays = [x for s in statements for x in s.results if x in varying and x.rank and x not in inside]
    if not (directions or products or all(map(is_small, arrays))):
        return None
    fitting = _CACHED_ELEMENTS // max((_size(x) for x in arrays if not isinstance(x.type, List)), default=1)
    least, most = (64, 256) if products else (8, 64)
    return min(max(fitting // 8 * 8, least), most)


def _terms(s: Statement) -> Iterable[Value]:
    """The tensors that a matrix product stands for, and that are never made."""
    product = s.operands[0].statement
    return (product.result, *product.operands) if s.op is ops.REDUCE and product else ()


def _size(x: Value) -> int:
    return math.prod(max(n.example or min(n.high, _TYPICAL_EXTENT), 1) for n in x.extents)
