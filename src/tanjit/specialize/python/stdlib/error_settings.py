"""`np.geterr` and `np.seterr`. Compiled code issues no floating-point warnings, but keeps the settings for Python."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from tanjit.core.boundary.interface import Computed, Fixed
from tanjit.errors import CompileError
from tanjit.lib.python_calls import call_python
from tanjit.specialize.fallback.session import CURRENT
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.object_model import storage
from tanjit.specialize.python.object_model.storage import MISSING
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Obj, Term

_KINDS = ("divide", "over", "under", "invalid")
_LATEST = SimpleNamespace(settings=())
"""The owner of the variable that has the settings once compiled code has changed them."""


def _settings(_: object) -> tuple[str, ...]:
    session = CURRENT.get()
    caller = session.caller if session and not session.is_in_python else None
    found: Any = caller.run(np.geterr) if caller is not None else np.geterr()
    return tuple(found[kind] for kind in _KINDS)


def _change(changes: dict[str, Any]) -> None:
    if session := CURRENT.get():  # NumPy keeps its settings in the context, and that of a run or a rehearsal ends
        session.error_settings |= changes
    else:
        np.seterr(**changes)


def _at_entry(m: Machine) -> Term:
    return m.inputs.load(Computed(Fixed(None), _settings), _settings(None))


@handles(np.geterr)
def _geterr(m: Machine) -> Obj:
    assigned = storage.variable(m, _LATEST, "settings")
    return m.store.new(dict, Fields(_KINDS, m.tuple_of(_at_entry(m) if assigned is MISSING else assigned)))


@handles(np.seterr)
def _seterr(
    m: Machine, all: Term = None, divide: Term = None, over: Term = None, under: Term = None, invalid: Term = None
) -> Obj:
    changes = {kind: x or all for kind, x in zip(_KINDS, (divide, over, under, invalid)) if x or all}
    if any(x not in ("ignore", "warn") for x in changes.values()):
        raise CompileError("`np.seterr` can only 'ignore' or 'warn' here", "Test the result with np.isfinite.")
    before = _geterr(m)
    call_python(m.b, _change, [changes], None, effectful=True, name="np.seterr")
    storage.set_variable(m, _LATEST, "settings", tuple((m.store[before].as_dict() | changes).values()), _at_entry(m))
    return before
