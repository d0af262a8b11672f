"""Whether the trips of a loop can meet: in what it carries, or in memory.

They can't if all that it carries are sums, and memory that it writes is everywhere reached through one and the same
index that moves with the counter. What else a trip may do, such as raise or allocate, is for the caller to judge.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.memory import Access, accesses
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.affine import Affine
from tanjit.core.nodes import TRUE, Program, Region, Statement, Value, uses


class Trips:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.use_counts = Counter(x for s in program.walk() for x in uses(s))

    def only_sum(self, loop: Statement) -> bool:
        """Whether the loop never leaves early, and carries nothing but sums."""
        (body,) = loop.regions
        return body.yields[0] is TRUE and all(map(self._is_sum, body.parameters[1:], body.yields[1:]))

    def is_private(self, memory: Value, body: Region) -> bool:
        """Whether it is made anew each time that `body` runs, and is not seen outside."""
        return all(body.encloses(root.region) for root in self.aliases[memory].roots)

    def contended(self, loop: Statement, outer: Statement | None = None) -> list[list[Statement]]:
        """For each class of memory in which two trips may meet, the statements that touch it.

        With `outer`, a loop around this one, the two may also belong to different trips of that.
        """
        (body,), (scope,) = loop.regions, (outer or loop).regions
        touched: defaultdict[AliasClass, list[tuple[Statement, Access]]] = defaultdict(list)
        for s in scope.walk():
            for access in () if s.regions else accesses(s):
                exact = Access(access.ref, s.operands[2:], writes=False) if s.op is ops.READ_IF else access
                touched[self.aliases[access.ref]].append((s, exact))
        return [
            [s for s, _ in group]
            for group in touched.values()
            if any(access.writes for _, access in group)
            and not self.is_private(group[0][1].ref, body)
            and not _keeps_to_its_own([access for _, access in group], body.parameters[0], scope)
        ]

    def _is_sum(self, first: Value, last: Value) -> bool:
        """Whether `last` is `first` plus terms, and nothing looks at the total on the way."""
        if first.is_memory or first.dtype.char not in "dDlq" or self.use_counts[last] != 1:
            return False
        s = last.statement
        if last is first or s is None or last.region is not first.region:
            return last is first
        if s.op is ops.LOOP:
            k, (body,) = s.results.index(last), s.regions
            return k > 0 and self._is_sum(body.parameters[k], body.yields[k]) and self._is_sum(first, s.operands[k])
        totals = s.operands if s.op is ew.ADD else s.operands[:1] if s.op is ew.SUBTRACT else ()
        return any(self._is_sum(first, x) for x in totals)


def _keeps_to_its_own(group: list[Access], counter: Value, scope: Region) -> bool:
    ref = group[0].ref
    if scope.encloses(ref.region) or any(access.ref is not ref for access in group):
        return False
    columns = ({index.form for index in column} for column in zip(*(access.indices for access in group)))
    return any(len(forms) == 1 and _moves(forms.pop(), counter, scope) for forms in columns)


def _moves(form: Affine, counter: Value, scope: Region) -> bool:
    inside = [atom for atom in form.terms if not isinstance(atom.source, int) and scope.encloses(atom.source.region)]
    return inside == [counter.form.newest]
