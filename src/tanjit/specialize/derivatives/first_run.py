"""Spare a Jacobian the first run of its function, which only learns the result's shape and journals the effects.

Most functions have no effects. So the columns are tried first, and the function is compiled only once.
"""

from __future__ import annotations

from typing import NoReturn, cast

from tanjit.core.nodes import Region, next_id
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number, is_number
from tanjit.specialize.derivatives import journal, marked_loops
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values.objects import Term


class _Abandoned(Exception):
    pass


def _abandon(*_: object) -> NoReturn:
    raise _Abandoned


def stacked_at_once(m: Machine, count: Term, column: Term) -> Term:
    """`column(k)` gives the result, its tangents, and whether forward mode is to be used.

    Give a stand-in for the result, or None if it takes a first run; and the stacked tangents, if there are any.
    """
    b, home, like = m.b, m.b.region, list[Term]()
    contents, position, depth, before_call = dict(m.store.contents), b.position, len(m.stack), m.fallback.before_call

    def member(k: Term) -> Term:
        start, first = len(b.region.statements), next_id()
        value, tangents, is_forward = cast(tuple[Term, ...], m.call(column, k))
        if not _is_plain(m, home, value) or journal.writes_to_older(b, start, first):
            _abandon()
        with b.inside(home):
            like[:] = [_stand_in(m, value)]
        return tangents if is_forward is True else _abandon()

    m.fallback.before_call = _abandon
    try:
        with journal.handling(m, _abandon):
            stacks = marked_loops.stacked_by(m, count, member, "directions", members_last=True)
    except (_Abandoned, CompileError) as error:
        if isinstance(error, PastLimit):
            raise
        m.store.contents, b.position, stacks = contents, position, None
        del m.stack[depth:]
    finally:
        m.fallback.before_call = before_call
    return (like[0] if like else None), stacks


def _is_plain(m: Machine, home: Region, x: Term) -> bool:
    """Whether it is a nest of tuples of numbers, and of arrays whose shapes are known in that region."""
    if isinstance(x, tuple):
        return all(_is_plain(m, home, part) for part in x)
    if isinstance(x, Array):
        return marked_loops.is_shape_known(m.b, home, x)
    return type(x) is Number or (is_number(x) and not isinstance(x, Number))


def _stand_in(m: Machine, x: Term) -> Term:
    b = m.b
    if isinstance(x, tuple):
        return cast(Term, tuple.__new__(type(x), [_stand_in(m, part) for part in x]))
    if isinstance(x, Array):
        return Array(b.alloc(b.shape(x.ref), x.ref.dtype))
    return Number(b.stand_in(x.value.type), x.weak) if isinstance(x, Number) else x
