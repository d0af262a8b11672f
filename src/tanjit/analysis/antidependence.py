"""Whether a write that runs after a read can touch what was read.

    loop k:                                  The write's row, in this iteration or a later one, is past k.
      loop i in k + 1..n:                    So no row is written once it has been read, and
        %a[i] -= %a[k, i] * %a[k]            a derivative may read it again.

The write comes later at one of the loops round both, or else in the same iteration of them all. In each case,
what differs from then on gets new atoms, and some axis must be proved to keep the two apart.
"""

from __future__ import annotations

from collections.abc import Iterator

from tanjit.analysis.memory import Footprint, footprint
from tanjit.core.nodes import Region, Statement
from tanjit.core.operands import Access
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.symbolic.facts import Facts


def may_overwrite(write: Statement, read: Statement, loops: list[Region], follows: bool, facts: Facts) -> bool:
    """`loops` are the bodies round both. With `follows`, the write also comes after the read within one iteration."""
    written, taken = (footprint(x.ref, x.indices) for x in map(Access.of, (write, read)))
    if written.base is not taken.base or any(body.encloses(taken.base.region) for body in loops):
        return True
    cases = [*[None] * follows, *loops]
    return not all(_are_apart(written, taken, _Later(body), facts) for body in cases)


def _are_apart(written: Footprint, taken: Footprint, later: _Later, facts: Facts) -> bool:
    return any(facts.prove([gap - 1]) for gap in _gaps(written, taken, later))


def _gaps(written: Footprint, taken: Footprint, later: _Later) -> Iterator[Affine]:
    for axis in range(len(taken.axes)):
        if (ours := written.span(axis)) and (theirs := taken.span(axis)):
            yield later(ours[0]) - theirs[1]
            yield theirs[0] - later(ours[1])


class _Later:
    """Gives a form as it is in some later iteration of a loop, or if there is none, as it is."""

    def __init__(self, body: Region | None) -> None:
        self.body, self.atoms = body, dict[Atom, Affine]()

    def __call__(self, form: Affine) -> Affine:
        total = Affine(form.constant)
        for atom, k in form.terms.items():
            total += self._atom(atom) * k
        return total

    def _atom(self, old: Atom) -> Affine:
        if not (self.body and self.body.encloses(old.region)):
            return Affine.of(old)
        if old not in self.atoms:
            for form in (*old.constraints, *old.cases):  # first, so that the new atom is the newest in them too
                self(Affine(0, {atom: k for atom, k in form.terms.items() if atom is not old}))
            new = Atom(old.source, old.axis, old.low, old.high)
            self.atoms[old] = Affine.of(new)
            new.constraints, new.cases = list(map(self, old.constraints)), list(map(self, old.cases))
            if old.source is self.body.counter:
                new.constraints.append(Affine.of(new) - Affine.of(old) - 1)
        return self.atoms[old]
