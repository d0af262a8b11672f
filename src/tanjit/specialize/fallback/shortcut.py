"""Straight-line Python for a call that is made often, and is handed nothing mutable but arrays.

    def shortcut(v0, v1):
        ...
        result = [c0(float(v0), objects[v1])]
        if type(result[0]) is float:
            ...
            return (result[0],)
        return site.finish(...)

It deals with the usual case, and leaves any other to its site. The text holds only names of ours: each object that it
needs is one of its globals.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.core.boundary.interface import Built, Fixed, Output, Plan, Source
from tanjit.specialize.fallback import outcomes
from tanjit.specialize.fallback.session import CAUGHT, CURRENT, RECORD_BYTES, Record, held_object
from tanjit.specialize.fallback.watch import changed_among

if TYPE_CHECKING:
    from tanjit.specialize.fallback.site import CallSite

_TEMPLATE = """
def shortcut({operands}):
    session = current()
    if session is None or session.cursor < len(session.journal) or session.streams or session.is_rehearsal:
        return site.in_general({operands})
    {before}
    session.is_in_python, start, raised = True, clock(), False
    try:
        result = [{call}]
    except CAUGHT as error:
        result, raised = [error], True
    finally:
        session.is_in_python = False
    session.seconds[origin] += clock() - start
    {after}
    if raised or {unusual}:
        return site.finish(session, [{operands}], {args}, result, raised, watched, ({arrays}))
    kind = type(result[0])
    {options}
    return site.finish(session, [{operands}], {args}, result, False, (), ())
"""
_OPTION = """if {test}:
        x, session.cursor, session.room = result[0], session.cursor + 1, session.room - {size}
        if session.room > 0:
            session.journal.append(new(Record, (origin, x, {outcome}, None, (), (), None)))
        {keep}
        return ({results})"""


class Writer:
    def __init__(self, site: CallSite, weak: Mapping[int, type], handed: Mapping[Source, int]) -> None:
        self.site, self.weak, self.handed = site, weak, handed
        self.names: dict[str, Any] = {
            "site": site, "origin": site.origin, "current": CURRENT.get, "clock": time.perf_counter, "Record": Record,
            "new": tuple.__new__, "references": sys.getrefcount, "changed_among": changed_among,
            "sizeof": sys.getsizeof, "CAUGHT": CAUGHT, "__name__": __name__,
        }  # fmt: skip

    def name(self, x: object) -> str:
        self.names[name := f"c{len(self.names)}"] = x
        return name

    def expression(self, plan: Plan) -> str:
        match plan:
            case Fixed(value):
                return self.name(value)
            case Output(index, weak):
                return f"{self.name(self.weak[index])}(v{index})" if weak and index in self.weak else f"a{index}"
            case Built((Output(index),), make) if make is held_object:
                return f"session.objects.get(v{index})"
            case Built(parts, make):
                return f"{self.name(make) if make else ''}({_listed(map(self.expression, parts))})"
        return f"session.outside[{self.handed[plan]}]"

    def write(self, count: int, callee: Plan, args: Sequence[Plan], keywords: Mapping[str, Plan]) -> Callable[..., Any]:
        arguments, watches = self.site.arguments, self.site.arguments.is_open
        before = [f"a{k} = v{k}" for k in range(count)]
        for number, k in arguments.arrays.items():
            original = arguments.originals.get(number)
            before.append(f"a{k}.setflags(True)" if original is None else f"a{k} = session.outside[{original}]")
        before += [f"x{k} = {self.expression(plan)}" for k, plan in enumerate(args)]
        before.append(
            f"watched = session.watch.before(site, False, {arguments.runs_users})" if watches else "watched = ()"
        )
        arrays = list(arguments.arrays.values())
        before += [f"s{k}, f{k}, n{k} = a{k}.tobytes(), (a{k}.shape, a{k}.dtype), references(a{k})" for k in arrays]
        unusual = [f"m{k} or a{k}.tobytes() != s{k} or (a{k}.shape, a{k}.dtype) != f{k}" for k in arrays]
        named = _listed(f"{self.name(name)}: {self.expression(plan)}" for name, plan in keywords.items())
        positional = _listed(f"x{k}" for k in range(len(args)))
        text = _TEMPLATE.format(
            operands=_listed(f"v{k}" for k in range(count)),
            before="; ".join(before),
            call=f"{self.expression(callee)}({positional}{f'**{{{named}}}' * bool(named)})",
            after="; ".join(f"m{k} = references(a{k}) - n{k}" for k in arrays),
            unusual=" or ".join([*unusual, "(watched and changed_among(watched))"]),
            args=f"({positional})",
            arrays=_listed(f"(a{k}, s{k}, f{k}, m{k})" for k in arrays),
            options="\n    ".join(self._options()),
        )
        exec(compile(text, "<call into Python>", "exec"), self.names)
        function: Callable[..., Any] = self.names["shortcut"]
        return function

    def _number(self, option: outcomes.Outcome, x: str, at: int) -> tuple[str, str]:
        """The test for it, and what native code takes."""
        test = f"type({x}) is {self.name(option.kind)}" + f" and {-(2**63)} <= {x} < {2**63}" * (option.kind is int)
        is_taken = option.kind is float or issubclass(option.kind, np.generic)
        return test, x if is_taken else f"{self.name(self.site.gives[at].dtype.type)}({x})"

    def _options(self) -> Iterator[str]:
        site = self.site
        for k, (option, at) in enumerate(zip(site.options, site.starts)):
            results = [self.name(x) for x in (*site.blank, *[0.0] * site.extra)]
            test, size, keep = f"kind is {self.name(option.kind)}", str(RECORD_BYTES), ""
            if site.has_tag:
                results[0] = self.name(np.int64(k))
            if option.form == "number":
                test, results[at] = self._number(option, "result[0]", at)
            elif option.form == "tuple" and all(part.form == "number" for part in option.detail):
                parts = [self._number(part, f"result[0][{j}]", at + j) for j, part in enumerate(option.detail)]
                test = " and ".join([test, f"len(result[0]) == {len(parts)}", *(part for part, _ in parts)])
                results[at : at + len(parts)] = [number for _, number in parts]
            elif option.form == "opaque" and not any(_may_overlap(option, other) for other in site.options[:k]):
                test = "True" if option == outcomes.ANYTHING else test
                size += " - sizeof(result[0])" * (option.kind in (bytes, str))
                results[at] = self.name(site.slots[at]) if site.is_transient else "session.hold(x)"
                keep = f"session.objects[{results[at]}] = x" * site.is_transient
            elif option != outcomes.NOTHING:
                continue
            yield _OPTION.format(test=test, size=size, outcome=self.name(option), keep=keep, results=_listed(results))


def _may_overlap(option: outcomes.Outcome, earlier: outcomes.Outcome) -> bool:
    return earlier.form != "error" and (option.kind in (earlier.kind, outcomes.Unknown) or earlier.form == "operand")


def _listed(items: Iterable[str]) -> str:
    return "".join(f"{item}, " for item in items)
