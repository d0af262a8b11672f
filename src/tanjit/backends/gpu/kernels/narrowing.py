"""Find the arrays in which 32 bits reach every element. A GPU takes several instructions for a product of 64."""

from __future__ import annotations

import math

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import is_fresh
from tanjit.core.nodes import Program, Value
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import Ref

_REACH = 2**31
_LEAST_GROWTH = 2


def narrow_classes(program: Program, aliases: Aliases) -> set[AliasClass]:
    """Guards keep them so. They leave each extent the same room to grow."""
    made = (x for s in program.walk() if is_fresh(s) for x in s.results)
    buffers = [x for x in (*program.main.body.parameters, *made) if isinstance(x.type, Ref)]
    return {aliases[x] for x in buffers} - {aliases[x] for x in buffers if not _is_kept_small(x, program.facts)}


def _is_kept_small(x: Value, facts: Facts) -> bool:
    varying = [n for n in x.extents if n.static is None]
    size = x.dtype.itemsize * math.prod(max(sizes.typical(n), 1) for n in x.extents)
    growth = int((_REACH / (size + 1)) ** (1 / max(len(varying), 1)))
    room = [-n + growth * max(sizes.typical(n), 1) for n in varying]
    return x.ref.layout.dense and growth >= _LEAST_GROWTH and facts.prove(room, speculate=True)
