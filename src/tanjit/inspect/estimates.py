"""How often each statement runs, and how large its arrays are, for the arguments given and without running anything.

What depends on the contents of an array is unknown. Both arms of an `if` count as taken.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Region, Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.symbolic.affine import Affine, Atom

_SAMPLES = (8, 4)
"""How many iterations stand for all, at each depth of a nest. Deeper down it is the middle one."""
Known = dict[Value, Any]


class _Unknown(Exception):
    pass


class Estimates:
    def __init__(self, program: Program, examples: Sequence[Any]) -> None:
        main = self.main = program.main.body
        self.given: Known = {x: example for x, example in zip(main.parameters, examples) if not x.is_memory}
        self.around = {path[-1]: path[:-1] for function in program.functions() for path in function.body.paths()}
        """For each statement, those that hold it, outermost first."""
        self.in_main = set(main.walk())

    def loops_around(self, s: Statement) -> list[Statement]:
        """Outermost first."""
        return [owner for owner in self.around[s] if owner.op is ops.LOOP]

    def repeats(self, s: Statement) -> bool:
        return bool(self.loops_around(s)) or s not in self.in_main

    def is_conditional(self, s: Statement) -> bool:
        """Then its counts and sizes are upper bounds."""
        return any(owner.op is ops.IF for owner in self.around[s])

    def runs(self, s: Statement) -> float | None:
        return self._total(s, lambda known: 1)

    def bytes_made(self, s: Statement, array: Value) -> float | None:
        """The sum of the array's size over all runs of `s`."""
        return self._total(
            s, lambda known: math.prod(max(self._form(n, known), 0) for n in array.extents) * array.dtype.itemsize
        )

    def mean(self, s: Statement, count: Value) -> float | None:
        """The mean of a count over all runs of `s`."""
        total, runs = self._total(s, lambda known: max(int(self._value(count, known)), 0)), self.runs(s)
        return total / runs if total is not None and runs else None

    def first_checks(self) -> Iterator[tuple[Statement, list[Any]]]:
        """Checks that the call comes to unless it has raised, each with its operands, where those are known."""
        return self._checks(self.main, dict(self.given))

    def _checks(self, region: Region, known: Known) -> Iterator[tuple[Statement, list[Any]]]:
        for s in region.statements:
            with contextlib.suppress(_Unknown):
                if s.op is ops.CHECK:
                    yield s, [self._value(x, known) for x in s.operands]
                elif s.op is ops.IF:
                    yield from self._checks(s.regions[not self._value(s.operands[0], known)], known)
                elif s.op is ops.LOOP and self._value(Loop.of(s).limit, known) > 0:
                    yield from self._checks(s.body, known | {s.body.counter: np.int64(0)})

    def _total(self, s: Statement, weight: Callable[[Known], float]) -> float | None:
        if s not in self.in_main:
            return None
        try:
            return self._sum([Loop.of(loop) for loop in self.loops_around(s)], 0, dict(self.given), weight)
        except _Unknown:
            return None

    def _sum(self, loops: list[Loop], depth: int, known: Known, weight: Callable[[Known], float]) -> float:
        if depth == len(loops):
            return weight(known)
        loop = loops[depth]
        if not loop.is_counted:
            raise _Unknown
        iterations = max(int(self._value(loop.limit, known)), 0)
        samples = min(iterations, _SAMPLES[depth] if depth < len(_SAMPLES) else 1)
        counters = [np.int64((2 * k + 1) * iterations // (2 * samples)) for k in range(samples)]
        total = sum(self._sum(loops, depth + 1, known | {loop.counter: i}, weight) for i in counters)
        return total * iterations / max(samples, 1)

    def _form(self, form: Affine, known: Known) -> int:
        return form.constant + sum(k * self._atom(atom, known) for atom, k in form.terms.items())

    def _atom(self, atom: Atom, known: Known) -> int:
        if atom.example is not None:
            return atom.example
        if atom.axis is not None:
            raise _Unknown
        return int(self._value(atom.source, known))

    def _value(self, x: Value, known: Known) -> Any:
        if isinstance(x, Const):
            return x.value
        if x not in known:
            s = x.statement
            if s and s.op is ops.DIM:
                known[x] = np.int64(self._form(s.operands[0].extents[s["axis"]], known))
            elif s and isinstance(s.op, ew.Elementwise):
                with np.errstate(all="ignore"):
                    known[x] = s.op.evaluate(*(self._value(y, known) for y in s.operands), **s.attributes)
            else:
                raise _Unknown
        return known[x]
