"""Values that only Python can make, where the program never looks at them.

    self.name = f"Signal {id(self)}"          the first string is dead, so nothing asks for the id
    self.name = name

Any real use is noted at the value's origin, and specialisation starts again, with the call left to Python.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import NoReturn

from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.values import type_of
from tanjit.specialize.arrays.forms import Form, Keywords, makes
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.object_model import protocols
from tanjit.specialize.values.objects import DECLINED, Obj, Term
from tanjit.specialize.values.origins import Origin, Restart

_MOVES = (intrinsics.make_tuple, intrinsics.make_cell, intrinsics.bound)
_IDENTITY = (operator.is_, operator.is_not)
_STORES = (setattr, object.__setattr__, property.__set__, protocols.store, intrinsics.store)


@dataclass(frozen=True, eq=False)
class Provisional(Form):
    origin: Origin
    static = 2

    def attribute(self, m: Machine, name: str) -> NoReturn:
        self.refusal("using")

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        is_stored = fn in _STORES and not any(isinstance(x, Provisional) for x in args[:-1])
        asks_class = (fn is isinstance and args[0] is self) or (fn in _IDENTITY and any(x is None for x in args))
        if is_stored or asks_class or fn in _MOVES:
            return DECLINED
        if m.deferring and not m.may_call_python():  # only this path is refused, which may never be taken
            raise CompileError(
                f"this use of {self.description} can't be compiled",
                "Python can do it with backend='cpu' and without `strict`.",
            )
        self.refusal("using")

    def refusal(self, use: str) -> NoReturn:
        self.origin.root.is_pythons = True
        raise Restart


def origin_for(m: Machine, kind: type) -> Origin | None:
    """None if Python must make the value. One origin serves every inlined copy of a statement."""
    if not (m.origins.enabled and m.stack):
        return None
    origin = m.origins.at((kind, m.stack[-1].definition, m.stack[-1].site))
    return None if origin.is_pythons else origin


@dataclass(frozen=True, eq=False)
class Address(Provisional):
    """An object's id, or a string with that in it."""

    description = "an `id`"

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        shows = len(args) == 1 and not keywords and (fn in (str, repr) or (fn is hex and self.stands_for is int))
        shows = shows or (fn is intrinsics.formatted and all(type(x) is str and not x for x in args[2:]))
        if shows or (fn in (intrinsics.join_text, operator.add) and all(type_of(x) is str for x in args)):
            return Address(str, self.origin)
        return super().answer(m, fn, args, keywords)


@makes(id)
def _id(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    origin = len(args) == 1 and isinstance(args[0], Obj) and not keywords and origin_for(m, Address)
    return Address(int, origin) if origin else DECLINED
