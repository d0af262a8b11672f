"""Tell one option of a union from all the others, with no branch for each."""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, TRUE, Value, const
from tanjit.specialize.values.objects import Term, Union


def without(b: Builder, x: Term, marker: Term) -> tuple[Value, Term]:
    """Whether `x` is anything but `marker`, and what it is if so."""
    places = [k for k, option in enumerate(x.options) if option is marker] if isinstance(x, Union) else []
    if not places or not isinstance(x, Union):
        return FALSE if x is marker else TRUE, x
    (k,) = places
    others = (*x.options[:k], *x.options[k + 1 :])
    tag = b.where(b.emit(ew.LESS, const(k), x.tag), b.subtract(x.tag, ONE), x.tag)
    return b.emit(ew.NOT_EQUAL, x.tag, const(k)), Union(tag, others) if others[1:] else others[0]
