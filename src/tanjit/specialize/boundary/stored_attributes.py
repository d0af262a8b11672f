"""Bring in what an instance stores, without running any of its class's code, and hand changes back to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tanjit.core.boundary import classes
from tanjit.core.boundary.classes import ITEMS, OWN_DICT
from tanjit.core.boundary.interface import (
    Attribute,
    Built,
    Computed,
    Entry,
    Equal,
    Fixed,
    Keyed,
    Lookup,
    Plan,
    Same,
    Source,
)
from tanjit.core.boundary.results import hand_back
from tanjit.ir import intrinsics
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.values.objects import Fields, Term

if TYPE_CHECKING:
    from tanjit.specialize.boundary.inputs import Inputs


def load_attributes(inputs: Inputs, source: Source, x: Any) -> Fields:
    kind = type(x)
    is_hooked = classes.is_users(owner_of(kind, "__getattribute__"))

    def place(name: str) -> Source:
        return Computed(source, Lookup(classes.stored, name)) if is_hooked else Attribute(source, name)

    found: dict[str, Term] = {}
    if isinstance(x, dict | list):
        found[ITEMS] = inputs.load(Computed(source, classes.items_of), classes.items_of(x))
    for name in classes.slot_names(kind):
        is_filled = classes.is_stored(x, name)
        if not is_filled or hasattr(kind, "__getattr__"):  # otherwise, to read it is test enough
            inputs.assume(Equal(Computed(source, Lookup(classes.is_stored, name)), is_filled))
        if is_filled:
            found[name] = inputs.load(place(name), classes.stored(x, name))
    if not classes.has_dict(kind):
        return Fields.of(found)
    namespace, where = classes.stored(x, "__dict__"), place("__dict__")
    if ITEMS in found:
        inputs.assume(Same(where, source, negated=namespace is not x))
    if namespace is x:
        return Fields.of(found | {OWN_DICT: True})
    inputs.assume(Keyed(where, tuple(namespace)))
    return Fields.of(found | {name: inputs.load(Entry(where, name), value) for name, value in namespace.items()})


def handing_back(source: Source, update: Plan) -> Built:
    """The items of an instance of a subclass came in as a copy, so changes to them go to the instance."""
    if isinstance(source, Computed) and source.function is classes.items_of:
        return Built((source.of, Built((Fixed(ITEMS), update), intrinsics.make_dict)), hand_back)
    return Built((source, update), hand_back)
