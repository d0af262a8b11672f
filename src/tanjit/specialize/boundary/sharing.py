"""Which of the objects from outside are one object is part of what a version assumes, wherever that can matter."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from tanjit.core.boundary.interface import Attribute, Distinct, Entry, Fixed, Members, Source
from tanjit.errors import CompileError
from tanjit.lib.python.collections import original_of
from tanjit.specialize.interpreter.machine import Machine


def keep_apart(m: Machine) -> None:
    """It matters among the objects of a class once one of them is changed or copied."""
    inputs, sensitive = m.inputs, {original_of(obj.stands_for) for obj in m.mutated | m.store.copied}
    classes = defaultdict[type, dict[int, Source]](dict)
    for obj, x in inputs.actual.items():
        if obj.source and original_of(obj.stands_for) in sensitive:
            classes[original_of(obj.stands_for)][id(x)] = obj.source
    changed = {id(inputs.actual[obj]) for obj in m.mutated}
    dicts = {id(x): obj.source for obj, x in inputs.actual.items() if type(x) is dict and obj in inputs.originals}
    for namespace, source, owner in _namespaces(m) if dicts else ():
        if owner in changed or not changed.isdisjoint(dicts):
            if id(namespace) in dicts and {owner, id(namespace)} & changed:
                cause = "a dict that compiled code is given holds attributes or globals that it reads, and one changes"
                raise CompileError(cause, "Pass a copy of the dict.")
            classes[dict] = {id(namespace): source} | {k: x for k, x in dicts.items() if x} | classes[dict]
    for first, *others in (list(sources.values()) for sources in classes.values()):
        if others and not all(isinstance(source, Fixed) for source in (first, *others)):
            inputs.assume(Distinct(first, tuple(others)))


def _namespaces(m: Machine) -> list[tuple[Any, Source, int | None]]:
    """The dicts that are read as an object's attributes or as globals, each with its source and its owner's id."""
    found: list[tuple[Any, Source, int | None]] = []
    for obj in m.inputs.originals:
        if obj.source and (source := Attribute(obj.source, "__dict__")) in m.inputs.assumed:
            x = m.inputs.actual[obj]
            found.append((vars(x), source, id(x)))
    as_dicts = {obj.source for obj in m.inputs.actual}
    places = {source.of for source in m.inputs.assumed if isinstance(source, Entry)} - as_dicts
    return found + [(x.value, x, None) for x in places if isinstance(x, Fixed) and not isinstance(x, Members)]
