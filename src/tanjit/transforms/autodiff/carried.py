"""Arrays that a loop carries, where its reverse can carry their shadows and needs no tape for them.

u, v = v, u          The reverse loop swaps them back, so they stay known to be different buffers.
u = u + f(u)         Nobody writes these, so they are values: each reverse step makes the previous cotangent.
v[1:] = f(u); u = v  So are these, if each iteration makes its own `v`, and has filled it before it gets another name.
"""

from __future__ import annotations

from collections import defaultdict

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import nested
from tanjit.core import ops
from tanjit.core.nodes import Effect, Region, Statement, Value, uses, walk_with_callees
from tanjit.core.types import Layout, Ref, c_order


def rotated(loop: Statement) -> dict[int, int]:
    """For each place in which a ref only goes round with others, the place from which it comes."""
    (body,) = loop.regions
    places = {x: k for k, x in enumerate(body.parameters) if isinstance(x.type, Ref)}
    sources = {k: places[body.yields[k]] for k in places.values() if body.yields[k] in places}
    while lost := [k for k, j in sources.items() if j not in sources or list(sources.values()).count(k) != 1]:
        sources = {k: j for k, j in sources.items() if k not in lost}
    alike = all(body.parameters[k].type == body.parameters[j].type for k, j in sources.items())
    return sources if alike and not any(loop.operands[k].made_by(ops.UNDEFINED) for k in sources) else {}


def open_classes(body: Region, aliases: Aliases) -> set[AliasClass]:
    """Those in which a buffer may be written after it has got a second name.

    In any other, a write changes only what is read through the very root that it goes to.
    """
    found: set[AliasClass] = set()
    renamed: set[Value] = set()
    for s in walk_with_callees([body]):
        for inner in nested(s) if s.regions else ():  # all at once, since the statement may repeat
            handed = (root_of(x) for x in uses(inner) if x.is_memory) if inner.regions else ()
            renamed.update(root for root in handed if not any(r.encloses(root.region) for r in s.regions))
        if s.op.effect is Effect.WRITE:
            root = root_of(s.operands[0])
            is_new = root.made_by(ops.ALLOC, ops.NEW, ops.PACK) if root.statement else root.region is body
            if root in renamed or not is_new or not body.encloses(root.region):
                found.add(aliases[root])
    return found


def value_classes(body: Region, aliases: Aliases) -> set[AliasClass]:
    """Those that are not open, and that cross no edge but whole, from one iteration of a loop to the next."""
    fitting: defaultdict[AliasClass, list[bool]] = defaultdict(list)
    for s in body.walk():
        for k, x in enumerate(s.results if s.regions else ()):
            if isinstance(x.type, Ref):
                fitting[aliases[x]].append(s.op is ops.LOOP and _is_handed_on(s, k))
    excluded = open_classes(body, aliases) if fitting else set()
    return {x for x, fits in fitting.items() if all(fits) and not (x in excluded or x.listed or x.passed)}


def _is_handed_on(loop: Statement, k: int) -> bool:
    (body,) = loop.regions
    carried, following = body.parameters[k], body.yields[k]
    is_own = following.region is body and not following.made_by(*ops.VIEWS) and body.yields.count(following) == 1
    packed = following.ref.layout == carried.ref.layout == Layout.packed(c_order(carried.rank))
    return is_own and packed and not loop.operands[k].made_by(ops.UNDEFINED)
