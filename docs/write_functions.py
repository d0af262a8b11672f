"""Write the tables of `functions.md` from the registry, and keep the limits that are written under each."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import tanjit.specialize.entry  # noqa: F401  (it registers the makers of random generators)
from tanjit.lib.catalogue import Listing, entries

PAGE = Path(__file__).with_name("functions.md")

_OPENING = """\
# Supported functions

These {total} functions, methods and attributes can be used in compiled code: {compiled} are compiled, and {called} call
NumPy or SciPy. A name in brackets is an alias, and is not counted. Python's own builtins and operators are not listed.

- **Compiled** functions become native code. Linear algebra calls BLAS and LAPACK directly. Gauss rules, and SciPy's
  filter designs and windows, are worked out at compile time.
- Those that **call NumPy or SciPy** run that library's own function from the compiled code, and hold the GIL meanwhile.

Any other function of NumPy, SciPy or the standard library is compiled from its installed Python source, where that
comes down to these. Each module's limits are under its table. What is *refused* there has no compiled form, and is
[called in Python](python-calls.md). Where releases of NumPy differ, as in the dtype of `eig`, compiled code follows the
one that is installed.

`pytest tests/lib` compares each entry with the original and with finite differences.
`python docs/write_functions.py` writes the tables.

| module or class | compiled | calls NumPy or SciPy |
|---|--:|--:|
"""


def _names(group: Iterable[Listing]) -> str:
    def spelled(entry: Listing) -> str:
        own, *aliases = (f"`{name}`" for name in entry.names)
        return f"{own} ({', '.join(aliases)})" if aliases else own

    return ", ".join(map(spelled, group))


def _section(entry: Listing) -> str:
    return "scipy.stats" if entry.owner.startswith("scipy.stats") else entry.owner


def _rows(section: str, group: list[Listing]) -> list[str]:
    """One row for each initial, or for each distribution, so that a name can be found and a change is a small diff."""

    def heading(entry: Listing) -> str:
        if entry.owner != section:
            return f"`{entry.owner.rpartition('.')[2]}`"
        return entry.names[0][0].upper() if len(group) > 40 else ""

    rows = []
    for head, members in itertools.groupby(group, heading):
        row = list(members)
        cells = (_names(entry for entry in row if entry.compiled is compiled) for compiled in (True, False))
        rows.append(f"| {head} | {' | '.join(cells)} |")
    return rows


def _limits() -> dict[str, str]:
    """The text that each section has now, beside its table."""
    sections = (text.partition("\n") for text in PAGE.read_text(encoding="utf-8").split("\n## ")[1:])
    return {section: limits for section, _, text in sections if (limits := re.sub(r"(?m)^\|.*\n?", "", text).strip())}


def page() -> str:
    found, limits = entries(), _limits()
    listed = {section: list(group) for section, group in itertools.groupby(found, _section)}
    sections = {section: listed.get(section, []) for section in sorted({*listed, *limits})}
    compiled = sum(entry.compiled for entry in found)
    lines = [_OPENING.format(total=len(found), compiled=compiled, called=len(found) - compiled).rstrip()]
    for section, group in sections.items():
        count = sum(entry.compiled for entry in group)
        lines.append(f"| [{section}](#{section.replace('.', '').lower()}) | {count} | {len(group) - count} |")
    for section, group in sections.items():
        lines += ["", f"## {section}"]
        if group:
            lines += ["", "| | compiled | calls NumPy or SciPy |", "|---|---|---|", *_rows(section, group)]
        if section in limits:
            lines += ["", limits[section]]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
