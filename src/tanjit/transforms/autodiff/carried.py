"""Arrays that a loop carries, where its reverse can carry their shadows and needs no tape for them.

- `u, v = v, u`: the reverse loop swaps them back, so they stay known to be different buffers.
- `u = u + f(u)`: nobody writes these, so they are values, and each reverse step makes the previous cotangent.
- `v[1:] = f(u); u = v`: so are these, if each iteration makes its own `v`, and fills it before it gets another name.
"""

from __future__ import annotations

from collections import defaultdict

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import is_fresh, nested, target_of
from tanjit.core import ops
from tanjit.core.nodes import Region, Value, uses, walk_with_callees
from tanjit.core.operands import Carried, Loop
from tanjit.core.types import Layout, Ref, c_order


def rotated(loop: Loop) -> dict[Carried, Carried]:
    """For each ref that only goes round with others, the one from which it comes."""
    refs = {x.parameter: x for x in loop.carried if isinstance(x.parameter.type, Ref)}
    sources = {x: refs[x.next] for x in refs.values() if x.next in refs}
    while lost := [x for x, y in sources.items() if y not in sources or list(sources.values()).count(x) != 1]:
        sources = {x: y for x, y in sources.items() if x not in lost}
    alike = all(x.parameter.type == y.parameter.type for x, y in sources.items())
    return sources if alike and not any(x.first.made_by(ops.UNDEFINED) for x in sources) else {}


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
        if changed := target_of(s):
            root = root_of(changed)
            is_new = (
                is_fresh(root.statement) and root.statement.op is not ops.LIST
                if root.statement
                else root.region is body
            )
            if root in renamed or not is_new or not body.encloses(root.region):
                found.add(aliases[root])
    return found


def value_classes(body: Region, aliases: Aliases) -> set[AliasClass]:
    """Those that are not open, and that cross no edge but whole, from one iteration of a loop to the next."""
    fitting: defaultdict[AliasClass, list[bool]] = defaultdict(list)
    for s in body.walk():
        carried = {x.result: x for x in Loop.of(s).carried} if s.op is ops.LOOP else {}
        for x in s.results if s.regions else ():
            if isinstance(x.type, Ref):
                fitting[aliases[x]].append(x in carried and _is_handed_on(carried[x], s.body))
    excluded = open_classes(body, aliases) if fitting else set()
    return {x for x, fits in fitting.items() if all(fits) and not (x in excluded or x.listed or x.passed)}


def _is_handed_on(x: Carried, body: Region) -> bool:
    is_own = x.next.region is body and not x.next.made_by(*ops.VIEWS) and body.yields.count(x.next) == 1
    packed = x.next.ref.layout == x.parameter.ref.layout == Layout.packed(c_order(x.parameter.rank))
    return is_own and packed and not x.first.made_by(ops.UNDEFINED)
