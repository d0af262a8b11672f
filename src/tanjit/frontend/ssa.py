"""Turn assignments to named variables into SSA with block arguments.

    x = %2                      br 3 (%2) unless %3
    if %3: x = -x      =>       %4 = -%2
    return x                    br 3 (%4)
                              3: (%5)
                                return %5

A block gets an argument only for a variable that is live there and has several values.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from tanjit.errors import Line
from tanjit.ir.intrinsics import UNDEFINED, bound
from tanjit.ir.nodes import IR, Expr, Statement, Var, map_operands


@dataclass(eq=False)
class Label:
    """A block under construction."""

    statements: dict[Var, Statement] = field(default_factory=dict)
    exits: list[tuple[Label | None, Any, Line]] = field(default_factory=list)
    """Targets with the operand that must be false to go there; a return has no target and its result."""
    assigned: dict[str, Any] = field(default_factory=dict)
    reads: dict[Var, str] = field(default_factory=dict)
    """The `bound` statements that read a variable which an earlier block assigned."""
    sources: list[Label] = field(default_factory=list)


@dataclass(frozen=True)
class _Argument:
    label: Label
    name: str


ALWAYS = object()


class Draft:
    """A function's blocks in source order. Code that follows a jump is dropped until a label is placed."""

    def __init__(self, parameter_count: int) -> None:
        self.parameters = [Var(k + 1) for k in range(parameter_count)]
        self.count = parameter_count
        self.labels = [Label()]
        self.open = self.labels[0]

    @property
    def reachable(self) -> bool:
        return self.open is self.labels[-1]

    def emit(self, expr: Expr, line: Line) -> Var:
        self.count += 1
        self.open.statements[Var(self.count)] = Statement(expr, line=line)
        return Var(self.count)

    def assign(self, name: str, value: Any) -> None:
        self.open.assigned[name] = value

    def read(self, name: str, line: Line, shown: str | None = None) -> Any:
        if self.open.assigned.get(name, UNDEFINED) is UNDEFINED:
            value = self.emit(Expr(bound, (UNDEFINED, shown or name)), line)
            if name not in self.open.assigned:
                self.open.reads[value] = name
            return value
        return self.open.assigned[name]

    def jump(self, target: Label, line: Line, unless: Any = ALWAYS) -> None:
        if self.reachable:
            self.open.exits.append((target, unless, line))
            target.sources.append(self.open)
        if unless is ALWAYS:
            self.open = Label()

    def leave(self, result: Any, line: Line) -> None:
        self.open.exits.append((None, result, line))
        self.open = Label()

    def place(self, label: Label, line: Line) -> None:
        self.jump(label, line)
        if label.sources:
            self.labels.append(label)
            self.open = label

    def finish(self, variables: list[str]) -> IR:
        """The IR, with each block's arguments in the order of `variables`."""
        entering = self._values_on_entry()

        def leaving(label: Label, name: str) -> Any:
            return label.assigned[name] if name in label.assigned else entering[label][name]

        reads = {v: entering[label][name] for label in self.labels for v, name in label.reads.items()}
        rank = {name: k for k, name in enumerate(variables)}
        arguments = {
            label: sorted(
                (n for n, x in entering[label].items() if isinstance(x, _Argument) and x.label is label),
                key=lambda name: (rank.get(name, len(rank)), name),
            )
            for label in self.labels
        }
        incoming = {
            _Argument(label, name): [leaving(source, name) for source in label.sources]
            for label in self.labels
            for name in arguments[label]
        }
        unsure = _maybe_undefined(incoming)
        aliases = {
            v: x for v, x in reads.items() if x is not UNDEFINED and not (isinstance(x, _Argument) and x in unsure)
        }

        ir = IR()
        blocks = {label: ir.add_block() if k else ir.block(1) for k, label in enumerate(self.labels)}
        names: dict[Any, Var] = {v: ir.block(1).add_argument() for v in self.parameters}
        for label, block in blocks.items():
            names |= {_Argument(label, name): block.add_argument() for name in arguments[label]}
            names |= {v: ir.fresh() for v in label.statements if v not in aliases}

        def rename(x: Any) -> Any:
            while isinstance(x, Var) and x in aliases:
                x = aliases[x]
            return names[x] if isinstance(x, Var | _Argument) else x

        for label, block in blocks.items():
            for v, statement in label.statements.items():
                if v in reads:
                    statement = replace(statement, expr=Expr(bound, (reads[v], statement.expr.args[1])))
                if v not in aliases:
                    block.statements[names[v]] = map_operands(statement, rename)
            for target, operand, line in label.exits:
                if target is None:
                    block.ret(rename(operand), line)
                    continue
                unless = None if operand is ALWAYS else False if rename(operand) is None else rename(operand)
                passed = [rename(leaving(label, name)) for name in arguments[target]]
                block.branch(blocks[target], *passed, unless=unless, line=line)
        return ir

    def _live_names(self) -> dict[Label, set[str]]:
        live: dict[Label, set[str]] = {label: set() for label in self.labels}
        pending = [(label, name) for label in self.labels for name in label.reads.values()]
        while pending:
            label, name = pending.pop()
            if name not in live[label]:
                live[label].add(name)
                pending += [(source, name) for source in label.sources if name not in source.assigned]
        return live

    def _values_on_entry(self) -> dict[Label, dict[str, Any]]:
        """Start with an argument for every live name, and drop each that only ever receives one value."""
        live = self._live_names()
        entering: dict[Label, dict[str, Any]] = {
            label: {name: _Argument(label, name) if label.sources else UNDEFINED for name in live[label]}
            for label in self.labels
        }

        def follow(x: Any) -> Any:
            while isinstance(x, _Argument) and (value := entering[x.label][x.name]) is not x:
                x = value
            return x

        changed = True
        while changed:
            changed = False
            for label in self.labels[1:]:
                for name, own in entering[label].items():
                    if isinstance(own, _Argument) and own.label is label:
                        given = [follow(s.assigned.get(name, entering[s].get(name))) for s in label.sources]
                        others = [x for x in given if x is not own]
                        if all(x is others[0] for x in others):
                            entering[label][name] = others[0]
                            changed = True
        return {label: {name: follow(x) for name, x in values.items()} for label, values in entering.items()}


def _maybe_undefined(incoming: dict[_Argument, list[Any]]) -> set[_Argument]:
    unsure: set[_Argument] = set()
    while True:
        found = {
            argument
            for argument, values in incoming.items()
            if any(x is UNDEFINED or (isinstance(x, _Argument) and x in unsure) for x in values)
        }
        if found == unsure:
            return unsure
        unsure = found
