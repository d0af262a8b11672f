"""After a nest has been copied, have the functions in it refer to the copies, as with `self.kernel = self.gaussian`.

Otherwise such a function would go on reading the original, and a derivative by what it reads would be lost.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from types import CellType
from typing import cast

from tanjit.ir import intrinsics
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Listed, Obj, Partial, Term, compose, decompose


def rebound(m: Machine, x: Term, copies: Mapping[Obj, Obj]) -> Term:
    """`x` is the copy of the nest. The contents of the `copies` are changed too."""
    cells: dict[Obj, Obj] = {}

    def cell_for(old: Obj) -> Obj:
        if old not in cells:
            cells[old] = old  # a function may capture itself
            if (new := visit(contents := m.store[old], is_held=True)) is not contents:
                cells[old] = m.store.new(CellType, new)
        return cells[old]

    def visit(x: Term, is_held: bool = False) -> Term:
        """An object is only replaced where it `is_held` by a function."""
        if isinstance(x, Obj):
            return cell_for(x) if is_held and x.stands_for is CellType else copies.get(x, x) if is_held else x
        if isinstance(x, KnownFunction) and x.has_closure:
            old = {name: cast(Obj, m.call(intrinsics.captured, x, name)) for name in x.function.__code__.co_freevars}
            new = {name: cell_for(cell) for name, cell in old.items()}
            return x if new == old else dataclasses.replace(x, cells=new)
        is_function = isinstance(x, Partial | Func)
        split = decompose(x) if is_function or isinstance(x, tuple | Listed | Fields) else None
        parts = tuple(visit(part, is_held or is_function) for part in split[1]) if split else ()
        return compose(split[0], parts) if split and any(a is not b for a, b in zip(parts, split[1])) else x

    for copy in copies.values():
        if copy in m.store.contents:
            m.store.contents[copy] = visit(m.store.contents[copy])
    return visit(x)
