"""Split a module into parts that LLVM compiles apart, each with the effort that its functions repay.

    define @main    (calls, 9,000 lines)        ; effort NONE     define @main;  declare @kernel0
    define @kernel0 (a scalar loop)       =>    ; effort FULL     define @kernel0
    define @entry                               ; effort LIGHT    define @entry;  declare @main

A part's text names nothing that it does not use, so an edit elsewhere leaves it, and its code on disk, as they were.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from tanjit.analysis.graphs import reachable
from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.text import Module

LINES_IN_A_PART = 1500
"""A part is closed at this length. Shorter ones would repeat too many helpers."""
_GLUE = 0.1
"""Code with a smaller share of arithmetic only hands arrays to calls, and its own speed hardly shows."""
_SYMBOL, _NODE = re.compile(r"@([\w.\-]+)"), re.compile(r"!(\d+)")
_ARITHMETIC = re.compile(r" = f(?:add|sub|mul|div) ")


def effort_of(module: Module, name: str) -> Effort:
    """What one definition repays."""
    text, effort = module.definitions[name], module.efforts.get(name, Effort.NONE)
    lines = text.count("\n")
    is_glue = lines > LINES_IN_A_PART and len(_ARITHMETIC.findall(text)) < _GLUE * lines
    return effort if is_glue else max(effort, Effort.LIGHT)


def whole(module: Module) -> str:
    efforts = [effort_of(module, name) for name in module.definitions]
    return max(efforts).heading + str(module)


def parts(module: Module) -> list[str]:
    if sum(text.count("\n") for text in module.definitions.values()) <= LINES_IN_A_PART:
        return [whole(module)]
    return _Partition(module).texts()


class _Partition:
    """A function that is never inlined is defined in one part. A helper or a constant is in each that uses it."""

    def __init__(self, module: Module) -> None:
        self.module, self.nodes = module, module.nodes()
        self.uses = {name: dict.fromkeys(_SYMBOL.findall(text)) for name, text in module.definitions.items()}
        self.own = {name for name, text in module.definitions.items() if name == "entry" or "noinline" in _head(text)}
        self.copied = {
            name: [x for x in used if x in self.uses and x not in self.own] for name, used in self.uses.items()
        }

    def texts(self) -> list[str]:
        groups = self._groups()
        outside = [dict.fromkeys(x for name in names for x in self.uses[name] if x not in names) for _, names in groups]
        shared = {x for used in outside for x in used}
        return [effort.heading + self._text(names, used, shared) for (effort, names), used in zip(groups, outside)]

    def _groups(self) -> list[tuple[Effort, dict[str, None]]]:
        definitions, groups = self.module.definitions, []
        filling: dict[Effort, dict[str, None]] = {}
        for name in filter(self.own.__contains__, definitions):
            names = [name, *sorted(reachable(self.copied[name], self.copied))]
            efforts = [effort_of(self.module, x) for x in names]
            effort = Effort.NONE if efforts[0] is Effort.NONE else max(efforts)
            if effort not in filling:
                groups.append((effort, filling.setdefault(effort, {})))
            filling[effort] |= dict.fromkeys(names)
            if sum(definitions[x].count("\n") for x in filling[effort]) > LINES_IN_A_PART:
                del filling[effort]
        return groups

    def _text(self, names: Iterable[str], used: Iterable[str], shared: set[str]) -> str:
        module = self.module
        defined = [_exported(module.definitions[x]) if x in shared else module.definitions[x] for x in names]
        declared = [_declaration(module.definitions[x]) if x in self.own else module.declarations[x] for x in used]
        numbers: dict[str, str] = {}
        nodes: list[str] = []

        def renumbered(node: re.Match[str]) -> str:
            if node[0] not in numbers:
                numbers[node[0]] = f"!{len(numbers)}"
                nodes.append(self.nodes[int(node[1])])
            return numbers[node[0]]

        lines = [*(_NODE.sub(renumbered, text) for text in defined), *declared]
        for node in nodes:  # which grows by those that it names
            lines.append(_NODE.sub(renumbered, node))
        return "\n".join([*lines, ""])


def _head(definition: str) -> str:
    return definition[: definition.find("\n")] if definition.startswith("define ") else ""


def _exported(definition: str) -> str:
    """Not as hidden: parts may be loaded too far apart for the 32-bit offsets that a hidden symbol gets."""
    return definition.replace("define internal ", "define ", 1)


def _declaration(definition: str) -> str:
    return _head(definition).replace("define internal ", "declare ", 1).removesuffix("{")
