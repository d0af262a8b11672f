"""`explain`: why a function is as fast or as slow as it is, by source line."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tanjit.analysis.graphs import grouped
from tanjit.api.compiled import Premises, deep_recursion
from tanjit.api.compiler_stack import with_large_stack
from tanjit.api.listings import call_of
from tanjit.api.targets import backend
from tanjit.errors import Line, Reverse
from tanjit.inspect.certain_errors import certain_error, refusals
from tanjit.inspect.estimates import Estimates
from tanjit.inspect.findings import Finding, file_names, own_line, place_of
from tanjit.inspect.loops import Loops, fused_by_xla, unfused
from tanjit.inspect.memory import MemoryReport
from tanjit.inspect.origins import vectorised_by_llvm
from tanjit.inspect.stages import Compilation, Core, through_core
from tanjit.inspect.summaries import summed_up
from tanjit.inspect.versions import NEW_MODULE, Versions
from tanjit.inspect.work import by_line

_LEADING, _SHORT, _NOTABLE = 3, 5, 0.02
"""A report of over `_SHORT` findings opens with up to `_LEADING`, each of which concerns `_NOTABLE` of the work."""


class Explanation(str):
    """Text that shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


@with_large_stack
def explain(f: Callable[..., Any], /, *args: Any, **keywords: Any) -> Explanation:
    """What becomes of each line of `f` for these arguments, and why `f` has compiled more than once. Nothing runs.

    It tells what is fused, vectorised or threaded and what is not, what allocates in a loop, what calls back into
    Python, and what a gradient's tape holds. A `!` marks what may be slow. A long report leads with those that
    concern the most work.
    """
    compilation = Compilation(call_of(f, args, keywords))
    through_core(compilation)
    return Explanation(report_of(compilation))


@dataclass(frozen=True)
class Report:
    title: str
    notes: list[str]
    """About the function as a whole."""
    lines: list[tuple[Line | None, list[Finding]]]
    """In the order of the source. None stands for code that no line asked for, such as the copy of an argument."""
    leading: Sequence[Finding] = ()
    """The few that matter most."""

    def __str__(self) -> str:
        parts = ["\n".join([self.title, *self.notes])]
        leading = [(line, x) for x in self.leading if (line := own_line(x.position))]
        names = file_names(line.file for line, _ in (*leading, *self.lines) if line)

        def place(line: Line) -> str:
            return f"{names[line.file]}:{line:d}"

        if leading:
            parts.append("\n".join(["Look first at:", *(f"  ! {place(line)}  {x}" for line, x in leading)]))
        for line, findings in self.lines:
            head = "On entry and exit" if line is None else f"{place(line)}  {line.text}".rstrip()
            parts.append("\n".join([head, *(f"  {x.bulleted}" for x in findings)]))
        return "\n\n".join(parts)


def report_of(compilation: Compilation, *, dumping: bool = False, versions: bool = True) -> Report:
    """With `dumping`, the call is one that has just been compiled and is not yet among the function's versions."""
    title, core = f"{compilation.title} on {compilation.call.options.backend}", compilation.core
    if core is None or compilation.failure:
        return Report(title, [f"{type(compilation.failure).__name__}: {compilation.failure}"], [])
    with compilation.quietly(), deep_recursion():
        findings, notes = _findings(compilation, core)
        lines = _by_line(findings)
        leading = _leading([x for _, group in lines for x in group], core)
    return Report(title, [*notes, *(_versions(compilation, core, dumping) if versions else ())], lines, leading)


def _leading(findings: list[Finding], core: Core) -> list[Finding]:
    """The heaviest finding of each of the few lines where the most work is at stake."""
    if len(findings) <= _SHORT:
        return []
    work, total = by_line(core.final.main.body.statements)
    placed = [(place_of(line), x) for x in findings if x.costly and (line := own_line(x.position))]
    weighed = [(work.get(place, 0) if x.work is None else x.work, place, x) for place, x in placed]
    ranked = grouped(
        (place, x) for weight, place, x in sorted(weighed, key=lambda x: -x[0]) if weight >= _NOTABLE * total
    )
    return [group[0] for group in ranked.values()][:_LEADING]


def _findings(compilation: Compilation, core: Core) -> tuple[list[Finding], list[str]]:
    estimates = Estimates(core.final, core.specialized.examples)
    memory = MemoryReport(core.final, estimates)
    tapes, summary = memory.tape_findings(core.taped_loops)  # in any case, since `allocations` needs it
    if core.with_lists is not core.final:
        with_lists = MemoryReport(core.with_lists, Estimates(core.with_lists, core.specialized.examples))
        tapes, summary = with_lists.tape_findings(core.taped_loops)
    findings, notes = [*tapes, *memory.calls(), *refusals(core.final)], [summary] if summary else []
    if error := certain_error(compilation):
        notes.append(f"With these arguments it raises {type(error).__name__}: {error}")

    def by_llvm() -> set[str]:
        return vectorised_by_llvm(compilation.text("final.ll"))

    call, target = compilation.call, core.final.target
    if target.vector_bytes:
        findings += [*Loops(core, estimates, by_llvm).findings(), *unfused(core.unfused), *memory.allocations()]
    elif target.prefers_arrays:
        findings += fused_by_xla(compilation.text("final.hlo"), compilation.positions)
    else:
        placements = backend(call.options.backend).placements(call)
        findings += [Finding(position, how, "one-item" in how or "on the host" in how) for position, how in placements]
        findings += unfused(core.unfused)
    return findings, notes


def _versions(compilation: Compilation, core: Core, dumping: bool) -> Iterator[str]:
    versions, premises = Versions(compilation.call, compilation.functions), Premises.of(core.specialized)
    if dumping and core.final.target.static_shapes and versions.fits(premises):
        yield f"It compiled again because {NEW_MODULE}."
    elif versions.history and dumping:
        yield f"It compiled again because {versions.reason(versions.history, premises)}."
    elif versions.history:
        yield from versions.so_far()
        if not versions.fits(premises):
            yield f"This call would compile it again, because {versions.reason(versions.history, premises)}."


def _by_line(findings: list[Finding]) -> list[tuple[Line | None, list[Finding]]]:
    """What is in a library's source goes under the user's line that calls it."""
    ordered = sorted(findings, key=lambda x: isinstance(x.position, Reverse))
    homes = [(own_line(x.position) or x.position[-1] if x.position else None, x) for x in ordered]
    groups = grouped((place_of(line) if line else ("", 0), (line, x)) for line, x in homes)
    return [(group[0][0] or None, summed_up([x for _, x in group])) for _, group in sorted(groups.items())]
