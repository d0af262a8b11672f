"""`sys.modules`. A version assumes only the entries that it reads, so that an unrelated import does not outdate it."""

from __future__ import annotations

import sys

from tanjit.core.boundary.interface import Absent, Entry, Fixed
from tanjit.errors import CompileError
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.object_model import protocols
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Term


@handles(protocols.loaded_module)
def _loaded_module(m: Machine, name: Term) -> tuple[Term, ...]:
    if not isinstance(name, str):
        raise CompileError("the name of a module must be a constant string", "Look it up before the call.")
    place = Entry(Fixed(sys.modules), name)
    if name in sys.modules:
        return (m.inputs.load(place, sys.modules[name]),)
    m.inputs.assume(Absent(place))
    return ()
