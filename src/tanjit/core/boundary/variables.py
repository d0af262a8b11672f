"""A variable of Python's that lives outside compiled code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tanjit.core.boundary.interface import Attribute, Entry, Fixed, Source
from tanjit.undefined import UNDEFINED


@dataclass(frozen=True, eq=False)
class Variable:
    """An entry of a module's dict, or an attribute of anything else."""

    owner: Any
    name: str

    @property
    def value(self) -> Any:
        try:
            if type(self.owner) is dict or isinstance(self.owner, type):
                return (self.owner if type(self.owner) is dict else vars(self.owner))[self.name]
            return object.__getattribute__(self.owner, self.name)
        except (AttributeError, KeyError, ValueError):
            return UNDEFINED

    def assign(self, x: Any) -> None:
        if x is self.value:
            return
        is_dict, base = type(self.owner) is dict, type if isinstance(self.owner, type) else object
        if x is UNDEFINED:
            (dict.__delitem__ if is_dict else base.__delattr__)(self.owner, self.name)
        else:
            (dict.__setitem__ if is_dict else base.__setattr__)(self.owner, self.name, x)


def is_variable(source: Source) -> bool:
    """Whether it is a global, or an attribute of a class."""
    if not isinstance(source, Entry | Attribute) or type(source.of) is not Fixed:
        return False
    owner = source.of.value
    return ("__builtins__" in owner or "__spec__" in owner) if isinstance(source, Entry) else isinstance(owner, type)


def variable_at(source: Source) -> Variable:
    assert isinstance(source, Entry | Attribute) and isinstance(source.of, Fixed)
    return Variable(source.of.value, source.key if isinstance(source, Entry) else source.name)
