"""`profile`: run a call, and say how its time divides between the user's lines."""

from __future__ import annotations

import functools
import html
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tanjit import progress
from tanjit.analysis.graphs import grouped
from tanjit.api.compiled import Call, deep_recursion, optimized
from tanjit.api.compiler_stack import with_large_stack
from tanjit.api.listings import call_of
from tanjit.api.targets import Entry, Version
from tanjit.backends.cpu.entry.translation import translate
from tanjit.backends.cpu.timers import SYMBOL, Reading, Timers
from tanjit.core.nodes import Program, Statement
from tanjit.core.rewrite import Rewriter
from tanjit.errors import Line, Position, Reverse
from tanjit.inspect.explanation import Report, report_of
from tanjit.inspect.findings import Finding, Place, counted, file_names, lines, own_line, place_of, size
from tanjit.inspect.loops import BLAS
from tanjit.inspect.memory import PYTHON
from tanjit.inspect.page import Page, page_of
from tanjit.inspect.running.instrumented import Instrumented
from tanjit.inspect.stages import Compilation, all_stages, through_core
from tanjit.inspect.work import Part, Share, shares
from tanjit.specialize.entry import Specialized

_SLOW = 0.01
"""A line is printed if it takes this share of the call."""
_LEADING, _MOST_FINDINGS, _FEW_SAMPLES = 5, 4, 50
_FRESH_SHARE, _FRESH_SECONDS = 0.2, 0.025
"""The operating system's time is mentioned if it is over both of these. Its clock is coarse."""
_HEADS = ("share", "forward", "reverse", "Python")


@dataclass(frozen=True)
class LineTime:
    """The time of one line, without that of the user's functions that it calls."""

    file: str
    line: int
    text: str
    forward_seconds: float
    reverse_seconds: float
    python_seconds: float
    is_estimated: bool
    """Most of it was measured together with other lines, and divided by their counts of operations."""

    @property
    def seconds(self) -> float:
        return self.forward_seconds + self.reverse_seconds + self.python_seconds


def profile(f: Callable[..., Any], /, *args: Any, **keywords: Any) -> Profile:
    """Call `f` once, and give the time of each source line: forward, in the reverse sweep, and in calls into Python.

    The call has the effects of an ordinary one. It runs in code of its own, whose compiling is not counted.
    """
    call = call_of(f, args, keywords)
    if call.options.backend != "cpu":
        raise ValueError(f"profile times the CPU back end, and this function is compiled for {call.options.backend!r}")
    runs: list[_Run] = []
    result = Instrumented(call.function, functools.partial(_timed, call, runs))(*call.args, **call.keywords)
    return Profile(runs[-1], result)


@dataclass(frozen=True)
class _Recorded(Call):
    """A call that is specialised already. To look into it again runs no more of the user's code."""

    specialized: Specialized = field(kw_only=True)

    def specialize(self) -> Specialized:
        return _copied(self.specialized)


def _copied(specialized: Specialized) -> Specialized:
    """The passes edit a program in place."""
    with deep_recursion():
        return replace(specialized, program=Rewriter(specialized.program).run())


@dataclass(frozen=True)
class _Run:
    call: _Recorded
    program: Program
    timers: Timers
    reading: Reading
    earlier: list[tuple[Position, float]]
    """Calls into Python that were made while it compiled, or before a miss. The run only recalled them."""


def _timed(original: Call, runs: list[_Run], call: Call) -> Version:
    with progress.reported(call.function.__name__):
        specialized = call.specialize()
        unedited = _copied(specialized)
        program = optimized(specialized)
        with deep_recursion():
            entered = [f for f in program.functions()[1:] if all(own_line(s.position) for s in _placed(f.body.walk()))]
            timers = Timers(program, entered)
            translation = translate(program, specialized.interface, around=timers.around)
        translation.linkage.routines[SYMBOL] = timers.address
        link = translation.load(cache=call.options.cache)
    recorded = _Recorded(original.function, original.args, original.keywords, specialized=unedited)

    def timed(fallback: Entry, /, *args: Any, **keywords: Any) -> Any:
        assert call.session
        spent = (*call.session.seconds.items(), *call.session.callback_seconds.items())
        entry = link(fallback)
        with timers.running() as reading:
            result = entry(*args, **keywords)
        runs.append(_Run(recorded, program, timers, reading, [(origin.position, x) for origin, x in spent]))
        return result

    return Version(specialized.interface, lambda fallback: functools.partial(timed, fallback))


def _placed(statements: Iterator[Statement]) -> Iterator[Statement]:
    return (s for s in statements if s.position)


class _Account:
    """The seconds of each line so far."""

    def __init__(self) -> None:
        self.lines: dict[Place, Line] = {}
        self.seconds: defaultdict[Place, list[float]] = defaultdict(lambda: [0.0] * len(Part))
        self.estimated: defaultdict[Place, float] = defaultdict(float)

    def add(self, parts: list[Share], seconds: float) -> None:
        total = sum(x.work for x in parts)
        for place, group in grouped((place_of(x.line), x) for x in parts if x.line).items():
            self.lines[place] = next(x.line for x in group if x.line)
            for x in group:
                self.seconds[place][x.part] += seconds * x.work / total
            share = sum(x.work for x in group) / total
            self.estimated[place] += seconds * share * (share < 0.9)

    def rows(self) -> Iterator[LineTime]:
        for place, line in self.lines.items():
            forward, reverse, python = self.seconds[place]
            is_estimated = self.estimated[place] > sum(self.seconds[place]) / 2
            yield LineTime(*place, line.text, forward, reverse, python, is_estimated)


class Profile:
    """It prints, and shows in a notebook."""

    seconds: float
    """Of the whole call."""
    lines: list[LineTime]
    """Slowest first."""
    result: Any

    def __init__(self, run: _Run, result: Any) -> None:
        self._run, self.result, account = run, result, _Account()
        with deep_recursion():
            for stretch, seconds in zip(run.timers.stretches, run.reading.seconds):
                parts = shares(stretch.statements)
                is_head = stretch.is_python or stretch.is_test
                account.add([next(parts)] if is_head else [x for x in parts if x.part is not Part.PYTHON], seconds)
            self._shares = list(shares(run.program.main.body.statements))
        for position, seconds in run.earlier:
            account.add([Share(own_line(position), Part.PYTHON, 1.0)], seconds)
        self.seconds = run.reading.whole + sum(seconds for _, seconds in run.earlier)
        self._calls = {place_of(x.line) for x in self._shares if x.line and x.part is Part.PYTHON}
        rows = (x for x in account.rows() if x.seconds or (x.file, x.line) in self._calls)
        self.lines = sorted(rows, key=lambda x: -x.seconds)

    @functools.cached_property
    @with_large_stack
    def _report(self) -> Report:
        compilation = Compilation(self._run.call)
        through_core(compilation)
        return report_of(compilation, versions=False)

    @with_large_stack
    def explore(self) -> Page:
        """The explorer, with each source line shaded by its time."""
        compilation = all_stages(self._run.call)
        if compilation.failure:
            raise compilation.failure
        times = {(x.file, x.line): (x.seconds / self.seconds, _spoken(_parts(x))) for x in self.lines}
        return page_of(compilation, replace(self._report, notes=list(self._notes())), times)

    def _notes(self) -> Iterator[str]:
        parts, reading = [sum(_parts(x)[part] for x in self.lines) for part in Part], self._run.reading
        rest = self.seconds - sum(parts)
        outside = f"{duration(rest)} on entry and exit" * (rest > _SLOW * self.seconds)
        yield f"The call took {duration(self.seconds)}: {', '.join(filter(None, [_spoken(parts), outside]))}."
        yield from self._report.notes
        if reading.held_bytes:
            yield f"Tapes and arrays took {size(reading.held_bytes)} when the reverse sweep began."
        if reading.system_seconds > max(_FRESH_SHARE * self.seconds, _FRESH_SECONDS):
            taken = duration(reading.system_seconds)
            yield f"The operating system took {taken} of CPU time, as it does for a first call's fresh memory."
        if reading.samples < _FEW_SAMPLES and not all(x.is_account for x in self._run.timers.stretches):
            samples = counted(reading.samples, "sample")
            yield f"The times of lines inside loops are rough, with only {samples}. Profile a longer call for more."

    def _table(self) -> Iterator[tuple[list[str], str, list[Finding]]]:
        """For each slow line and each call into Python: its figures, the line, and what `explain` knows of it."""
        # Where the time is spread thinly, the slowest few are shown all the same.
        leading = [x.seconds for x in self.lines[:_LEADING] if x.seconds >= self.lines[0].seconds / 2]
        least = min([_SLOW * self.seconds, *leading])
        shown = [x for x in self.lines if x.seconds >= least or (x.file, x.line) in self._calls]
        placed = ((own_line(x.position), x) for _, group in self._report.lines for x in group)
        findings = grouped((place_of(line), x) for line, x in placed if line)
        own = [findings.pop((x.file, x.line), []) for x in shown]
        loops = grouped((place_of(x.line), x.loops) for x in self._shares if x.line)
        names = file_names(x.file for x in shown)
        for row, said in zip(shown, own):
            place = row.file, row.line
            calls = [x for x in said if x.text.startswith(PYTHON)]
            said = [*calls, *_foremost([x for x in said if x not in calls], row)]
            for loop in (x for chain in loops.get(place, ()) for x in reversed(chain)):
                # What is known of a loop is filed under its own line, which takes no time.
                prefix = f"around it, at {lines([(loop,)], (Line(row.line, row.file),))}: "
                around = _foremost([x for x in findings.pop(place_of(loop), ()) if x.costly], row)
                said += [Finding((), f"{prefix}{x}", x.costly) for x in around]
            share = f"{'~' * row.is_estimated}{row.seconds / self.seconds:.1%}"
            figures = [share, *(duration(x) if x else "" for x in _parts(row))]
            yield figures, f"{names[row.file]}:{row.line}  {row.text}".rstrip(), said
        if rest := [x.seconds for x in self.lines if x not in shown]:
            yield [f"{sum(rest) / self.seconds:.1%}", "", "", ""], counted(len(rest), "other line"), []

    def __str__(self) -> str:
        text = [self._report.title, *self._notes()]
        if self.lines:
            text += ["", "".join(f"{x:>9}" for x in _HEADS)]
        for figures, line, findings in self._table():
            text.append("".join(f"{x:>9}" for x in figures) + f"  {line}")
            text += [f"{'':11}{x.bulleted}" for x in findings]
        return "\n".join(text)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def cells(tag: str, texts: Sequence[str]) -> str:
            return "".join(f'<{tag} style="vertical-align: top; white-space: nowrap">{x}</{tag}>' for x in texts)

        rows = [f"<tr>{cells('th', _HEADS)}<th></th></tr>"]
        for figures, line, findings in self._table():
            share = figures[0].lstrip("~")
            style = f"text-align: left; background: linear-gradient(90deg, #e8590c38 {share}, transparent {share})"
            said = "".join(f"<br><small>{html.escape(x.bulleted)}</small>" for x in findings)
            rows.append(
                f'<tr>{cells("td", figures)}<td style="{style}"><code>{html.escape(line)}</code>{said}</td></tr>'
            )
        head = "<br>".join(map(html.escape, [self._report.title, *self._notes()]))
        return f"<p>{head}</p><table>{''.join(rows)}</table>"


def _parts(row: LineTime) -> tuple[float, float, float]:
    return row.forward_seconds, row.reverse_seconds, row.python_seconds


def _spoken(parts: Sequence[float]) -> str:
    return ", ".join(f"{duration(x)} {name}" for name, x in zip(("forward", "in reverse", "in Python"), parts) if x)


def _foremost(findings: list[Finding], row: LineTime) -> list[Finding]:
    """A few: what may be slow first, and of that what concerns the slower sweep. BLAS explains a line by itself."""
    is_reverse = row.reverse_seconds > row.forward_seconds

    def rank(x: Finding) -> tuple[bool, ...]:
        return x.text.startswith(BLAS), x.costly, isinstance(x.position, Reverse) == is_reverse

    return sorted(findings, key=rank, reverse=True)[:_MOST_FINDINGS]


def duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{max(seconds * scale, 0.01):.3g} {unit}"
    return f"{seconds:,.2f} s"
