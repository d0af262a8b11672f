"""Prove inequalities between symbolic integers, if need be by assuming something of the program's inputs.

    for i in range(n):          to prove  len(x) - 1 - i >= 0,
        x[i] = 0.0              drop i by n - 1 - i >= 0, which leaves  len(x) - n >= 0.

What is left speaks of inputs alone. If it holds in the call being compiled, it becomes a guard: the entry point
tests it once, and a call that fails it goes to another version. So an affine bounds check costs nothing in a loop,
and the checked loop is compiled only for a caller who needs it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tanjit.core.symbolic.affine import Affine, Atom

_STEPS = 300


class Inequalities:
    """The forms that are non-negative at some point of a program."""

    def __init__(self, around: Inequalities | None = None) -> None:
        self.by_newest: dict[Atom, tuple[Affine, ...]] = dict(around.by_newest) if around else {}
        self.has_news: bool = around is not None and around.has_news
        """A pass that edits the program knows more here than the pass before it did."""

    def __iadd__(self, forms: Iterable[Affine]) -> Inequalities:
        self.add(forms, is_news=True)
        return self

    def add(self, forms: Iterable[Affine], *, is_news: bool) -> None:
        for form in forms:
            self.by_newest[form.newest] = (*self.by_newest.get(form.newest, ()), form)
            self.has_news |= is_news

    def __iter__(self) -> Iterator[Affine]:
        return (form for forms in self.by_newest.values() for form in forms)


_NOTHING = Inequalities()


class Facts:
    def __init__(self, speculate: bool = False) -> None:
        self.speculate = speculate
        self.guards: list[Affine] = []
        """Forms over the inputs that the code takes to be non-negative."""
        self.has_news = False
        """One has been added since a pass that edits the program last began."""

    def prove(self, goals: Sequence[Affine], known: Inequalities = _NOTHING, *, speculate: bool = False) -> bool:
        """Whether all `goals` are non-negative, given that `known` are. With `speculate`, guards may be added."""
        wanted: list[Affine] = []
        for goal in goals:
            if goal.low < 0 and _Search(known, assume=False).run(goal) is None:
                more = _Search(known, assume=True).run(goal) if speculate and self.speculate else None
                if more is None:
                    return False
                wanted += more
        for guard in wanted:
            self._guard(guard)
        return True

    def equal(self, a: Affine, b: Affine, known: Inequalities = _NOTHING, *, speculate: bool = False) -> bool:
        return a == b or self.prove([a - b, b - a], known, speculate=speculate)

    def pin(self, form: Affine) -> int | None:
        """Specialise on the value that `form` has in this call, if it depends on inputs alone."""
        value = form.example
        if value is not None and form.terms:
            self._guard(form - value)
            self._guard(-form + value)
        return value

    def _guard(self, form: Affine) -> None:
        """Of the guards that differ only in their constant, the strongest is kept."""
        like = next((guard for guard in self.guards if guard.terms == form.terms), None)
        if like is None or like.constant > form.constant:
            self.has_news = True
            for forms in (self.guards, form.newest.constraints):
                forms[:] = [*(x for x in forms if x is not like), form]


class _Search:
    """Fourier-Motzkin elimination of the newest atom, one constraint at a time."""

    def __init__(self, known: Inequalities, assume: bool) -> None:
        self.known, self.assume, self.steps = known.by_newest, assume, _STEPS

    def run(self, goal: Affine) -> list[Affine] | None:
        """The guards under which `goal` is non-negative, or None."""
        if goal.low >= 0:
            return []
        self.steps -= 1
        if goal.high < 0 or self.steps < 0:
            return None
        example = goal.example
        if example is not None:
            if self.assume and example >= 0:
                return [goal]
            if example < 0 and not self.known:
                return None
        atom = goal.newest
        k = goal.terms[atom]
        for constraint in (*self.known.get(atom, ()), *atom.constraints):
            m = constraint.terms[atom]
            if m * k > 0 and (found := self.run(goal * abs(m) + constraint * -abs(k) + (abs(m) - 1))) is not None:
                return found
        if atom.cases:
            proofs = [self.run(goal.substitute(atom, case)) for case in atom.cases]
            if all(proof is not None for proof in proofs):
                return [guard for proof in proofs for guard in proof or ()]
        return self.run(goal.substitute(atom, Affine(atom.low if k > 0 else atom.high)))
