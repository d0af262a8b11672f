"""Name the lines at which the derivative of a program may not be that of the function which it computes.

The program runs at the point, and a small step to each side. A statement is a suspect if it meets a point where it is
not smooth, or if what it decides differs between the runs. So a branch that is far from its threshold is never named.
"""

from __future__ import annotations

import enum
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tanjit.api.compiled import Compiled
from tanjit.api.transforms import options_of
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Op, Statement, Value
from tanjit.core.routines import Probe
from tanjit.core.routines.draws import Draw
from tanjit.core.routines.sorts import Sort
from tanjit.errors import Line
from tanjit.inspect.findings import Place, file_names, own_line, place_of
from tanjit.inspect.running.instrumented import Instrumented
from tanjit.inspect.running.watching import Full, Involvement, Recorder, Visits, Watch
from tanjit.specialize.derivatives import custom_rules, vjp

Array = np.ndarray[Any, Any]
_MOST_LINES, _WIDTH = 5, 100
_IMPLICIT = "Wrap the solver in `tj.implicit`, which differentiates the equation that it solves."
_MOVE = "If the function is really smooth here, write it without the branch or kink. Otherwise check at another point."

_NOTHING = (
    "No line stands out. Finite differences may be what is wrong, if the function loses digits to rounding, or varies"
    " far faster than its arguments."
)


class Reason(enum.Enum):
    """The likeliest to be the cause come first."""

    RANDOM = (
        "It draws different numbers at each call, and finite differences measure that. Draw them outside the function,"
        " or make the generator inside it from a fixed seed."
    )
    BISECTS = (
        "It closes in on a root by comparisons, as bisection does, and a comparison has no derivative. " + _IMPLICIT
    )
    STEEP = (
        "The derivative of `{name}` is infinite or undefined at the value that it gets here. Use a form that is smooth"
        " there, such as `arctan2` for an angle or a squared distance, or check at another point."
    )
    SHORTCUT = (
        "It takes a special branch because two numbers are exactly equal. The value may be right, but the derivative"
        " with respect to those numbers is lost. Remove the special case, or add the next term of the series to it."
    )
    THRESHOLD = "Its two sides are exactly equal, so the derivative is that of one branch alone. " + _MOVE
    RULE = "The derivative of `{name}` comes from a rule of your own. Run `tj.check_grads` on that function alone."
    STOPPED = "`stop_gradient` hides a dependence that finite differences see. Check the function without it."
    ITERATES = (
        "The loop stops once its value has converged. Its derivative may not have, especially after a good first guess"
        " or few iterations. " + _IMPLICIT
    )
    VANISHES = (
        "It divides by a number that shrinks to rounding error, as in an iteration that goes on after it has converged."
        " The derivative of those steps is noise. " + _IMPLICIT
    )
    JUMPS = (
        "A tiny step changes its outcome, so the function jumps here, or skips work that the derivative"
        " needs. Give each branch the right derivative, or check at another point."
    )
    ROUNDS = (
        "A tiny step changes the value that it rounds to. Rounding has a derivative of zero, but finite differences"
        " see its jumps. Leave the rounding out, or check at another point."
    )
    TIE = "It is exactly at a kink or a tie, where the derivative is a convention. " + _MOVE
    NARROWS = "It rounds to {name}, which is too coarse for finite differences. Check it in float64."
    SOLVES = (
        "A solver's result is only as accurate as its tolerance, and finite differences magnify that error. Tighten"
        " the tolerance for the check, or if it is direct, try a system that is better conditioned."
    )


_COMPARISONS = (ew.EQUAL, ew.NOT_EQUAL, ew.LESS, ew.LESS_EQUAL)
_SINGULAR: dict[Op, Callable[..., Array]] = {
    **dict.fromkeys((ew.SQRT, ew.CBRT, ew.LOG, ew.LOG2, ew.LOG10), lambda x: x),
    **dict.fromkeys((ew.ARCSIN, ew.ARCCOS, ew.ARCTANH, ew.ARCCOSH), lambda x: 1 - abs(x)),
    **dict.fromkeys((ew.HYPOT, ew.ARCTAN2), np.hypot),
    ew.POWER: lambda x, y: np.where(y == np.rint(abs(y)), 1.0, x),
    ew.LOG1P: lambda x: 1 + x,
}
"""The distance from the point where the derivative is infinite."""
_KINKED: dict[Op, Callable[..., Array]] = {ew.ABSOLUTE: abs, ew.MAXIMUM: np.subtract, ew.MINIMUM: np.subtract}
"""The distance from the kink."""
_STEPPED: dict[Op, Callable[..., Array]] = {
    **{op: op.evaluate for op in (ew.FLOOR, ew.CEIL, ew.TRUNC, ew.RINT, ew.FLOOR_DIVIDE)},
    ew.CAST: np.trunc,
    ew.REMAINDER: np.floor_divide,
    ew.FMOD: lambda x, y: np.trunc(x / y),
}
_SIGNED: dict[Op, Callable[..., Array]] = {
    ew.SIGN: np.sign,
    ew.SIGNBIT: np.signbit,
    ew.COPYSIGN: lambda x, y: np.signbit(y) & (x != 0),
    ew.ARCTAN2: lambda y, x: np.signbit(y) & (x < 0),
}
"""Like `_STEPPED`, each gives a quantity that is constant between the operation's jumps."""
_HAS_TEST = re.compile(r"[<>]|[=!]=|\b(if|elif|while|allclose|isclose)\b")
"""Where a line has none, the comparison is in a function that it calls."""


def _as_a_whole(s: Statement, involved: Involvement) -> tuple[Reason, str] | None:
    """What is a suspect wherever it runs, with the name in its reason."""
    routine = s.attributes.get("routine")
    if isinstance(routine, Draw):
        return Reason.RANDOM, ""
    if routine and custom_rules.is_users(routine):
        return (Reason.RULE, routine.name) if involved.is_needed(*s.results) else None
    if routine and (isinstance(routine, Probe) or routine.name == "solution"):
        return (Reason.SOLVES, "") if involved.depends(*s.operands) else None
    if s.op is ew.DETACH and s.position and "stop_gradient" in s.position[-1].text:  # the library detaches too
        return (Reason.STOPPED, "") if involved.depends(*s.operands) else None
    if s.op is ew.CAST and s.result.dtype.kind == "f" and s.result.dtype.itemsize < s.operands[0].dtype.itemsize:
        return (Reason.NARROWS, s.result.dtype.name) if involved.is_needed(s.result) else None
    return None


def _operands(s: Statement, involved: Involvement) -> Sequence[Value] | None:
    """Of a statement that is a suspect at some values."""
    if isinstance(s.attributes.get("routine"), Sort):
        return s.operands[:1] if s.operands[0].dtype.kind == "f" else None
    if not s.operands or s.operands[0].is_memory or not involved.depends(*s.operands):
        return None
    if s.op in _COMPARISONS or s.operands[0].dtype.kind == "c":
        return s.operands if s.op in _COMPARISONS else None
    if s.op in _STEPPED or s.op in _SIGNED:
        return s.operands if s.op is not ew.CAST or s.result.dtype.kind in "iu" else None
    divides = s.op is ew.DIVIDE and involved.depends(s.operands[1]) and not s.operands[1].rank
    if divides or s.op in _SINGULAR or s.op in _KINKED or (s.op is ops.REDUCE and s["by"] != "add"):
        return s.operands[divides:] if involved.is_needed(s.result) else None
    return None


@dataclass(frozen=True)
class _Evidence:
    """Of one statement."""

    here: Visits
    beside: list[Visits]

    def pairs(self, measure: Callable[..., Any]) -> tuple[Array, Array]:
        """A function of the operands at the point, and the same beside it, element by element."""
        rows = [
            (values, run[key])
            for run in self.beside
            for key, values in self.here.items()
            if key in run and [x.shape for x in values] == [x.shape for x in run[key]]
        ]
        if rows and not any(x.ndim for x in rows[0][0]):
            here, there = (measure(*np.array(side).T) for side in zip(*rows))
        else:
            here, there = (np.concatenate([[], *(np.ravel(measure(*row[k])) for row in rows)]) for k in (0, 1))
        return here, there

    def changes(self, measure: Callable[..., Any]) -> Array:
        here, there = self.pairs(measure)
        return np.asarray((here != there) & (here == here))

    def reaches(self, distance: Callable[..., Any]) -> bool:
        """Whether a step moves it, and by more than it is from zero."""
        here, there = self.pairs(distance)
        return bool(np.any(abs(here) < abs(there - here)))

    def sizes(self, measure: Callable[..., Any]) -> Array:
        """The largest magnitude at each visit."""
        visits = list(self.here.values())
        if not any(x.ndim for x in visits[0]):
            return np.asarray(abs(measure(*np.array(visits).T)))
        return np.array([np.max(abs(measure(*values)), initial=0) for values in visits])


def _comparison(watch: Watch, seen: _Evidence, line: Line) -> Reason | None:
    op, is_written = watch.statement.op, bool(_HAS_TEST.search(line.text))
    flips, sizes = seen.changes(op.evaluate), seen.sizes(lambda a, b: np.maximum(abs(a), abs(b)))
    is_exact = op in (ew.EQUAL, ew.NOT_EQUAL)
    if watch.ends_loop and not is_exact and sizes[-1] <= max(1e-2, 1e-3 * sizes.max()):
        return Reason.ITERATES if is_written else Reason.SOLVES
    if not flips.any():
        return None
    gaps = seen.sizes(np.subtract)
    if not is_exact and len(gaps) > 12 and 0 < gaps[-4:].max() <= 1e-4 * gaps.max():
        return Reason.BISECTS if is_written else Reason.SOLVES
    if not np.any(flips & (seen.pairs(np.equal)[0] != 0)):
        return Reason.JUMPS
    return Reason.TIE if not is_written else Reason.SHORTCUT if is_exact else Reason.THRESHOLD


def _reasons(watch: Watch, seen: _Evidence, line: Line) -> Iterator[Reason | None]:
    s = watch.statement
    if s.op in _COMPARISONS:
        yield _comparison(watch, seen, line)
    if s.op in _SINGULAR and seen.reaches(_SINGULAR[s.op]):
        yield Reason.STEEP
    if s.op in _KINKED and seen.reaches(_KINKED[s.op]):
        yield Reason.TIE
    if s.op in _STEPPED and seen.changes(_STEPPED[s.op]).any():
        yield Reason.ROUNDS
    if s.op in _SIGNED and seen.changes(_SIGNED[s.op]).any():
        yield Reason.JUMPS
    if s.op is ew.DIVIDE and np.fmin.reduce(sizes := seen.sizes(abs)) <= 1e-20 * np.fmax.reduce(sizes):
        yield Reason.VANISHES
    if s.op is ops.REDUCE:
        extreme = ew.TABLE[s["by"]].evaluate.reduce  # type: ignore[attr-defined]
        if seen.changes(lambda x: x == extreme(x, s["axes"], keepdims=True) if x.size else x).any():
            yield Reason.TIE
    if s.op in ops.EXTERNS and seen.changes(lambda x: np.diff(np.sort(x)) == 0).any():
        yield Reason.TIE


def name_suspects(
    f: Callable[..., Any], argnums: Sequence[int], points: Sequence[Sequence[Any]], tangents: Any, repeats: bool
) -> str:
    """`points` are the arguments, and then those a step to each side. `repeats` says that `f` gives one value there."""
    wholes: dict[Statement, tuple[Reason, str]] = {}

    def choice(s: Statement, involved: Involvement) -> Sequence[Value] | None:
        if whole := _as_a_whole(s, involved):
            wholes[s] = whole
            return None if repeats and whole[0] is Reason.RANDOM else ()
        return _operands(s, involved) if repeats else None

    recorder, runs, note = Recorder(choice), [], ""
    options = replace(options_of(f), static_argnums=(1,), static_argnames=(), backend="cpu", debug_nans=False)
    watched = Instrumented(Compiled(vjp.jvp, vjp.jvp, options), recorder.version_for)
    for args in points:
        recorder.begin()
        try:
            with warnings.catch_warnings(action="ignore"):  # the check has issued them
                watched(f, tuple(argnums), tuple(args), tangents)
        except Full:
            note = "The call is long, and only its start was searched. Try a smaller problem."
        except Exception as error:  # which must not hide that the check has failed
            note = f"The search for lines stopped early, with {type(error).__name__}: {error}"
        runs.append(recorder.visits)
    found: list[tuple[Reason, str, Line]] = []
    with np.errstate(all="ignore"):
        for watch, visits in runs[0].items():
            if not (line := own_line((s := watch.statement).position)):
                continue
            if s in wholes:
                found.append((*wholes[s], line))
            else:
                seen = _Evidence(visits, [run[watch] for run in runs[1:]])
                found += [(reason, s.op.name, line) for reason in _reasons(watch, seen, line) if reason]
    unsteady = "The function gives a different value at each call, which finite differences can't allow for."
    parts = [unsteady * (not repeats), _listed(found), note]
    return "\n".join(filter(None, parts)) or _NOTHING


def _listed(found: list[tuple[Reason, str, Line]]) -> str:
    likeliest: dict[Place, tuple[Reason, str, Line]] = {}
    for suspect in sorted(found, key=lambda x: list(Reason).index(x[0])):
        likeliest.setdefault(place_of(suspect[2]), suspect)
    # Many a right derivative goes through a solver, so one is named only for want of another cause.
    likeliest = {place: x for place, x in likeliest.items() if x[0] is not Reason.SOLVES} or likeliest
    if not likeliest:
        return ""
    text = ["These lines may be at fault:" if len(likeliest) > 1 else "This line may be at fault:"]
    names = file_names(file for file, _ in likeliest)
    for reason, name, line in list(likeliest.values())[:_MOST_LINES]:
        text.append(f"  {names[line.file]}:{line:d} in {line.function}    {line.text}".rstrip())
        text.append(textwrap.indent(textwrap.fill(reason.value.format(name=name), _WIDTH), "    "))
    if len(likeliest) > _MOST_LINES:
        text.append(f"  and {len(likeliest) - _MOST_LINES} more")
    return "\n".join(text)
