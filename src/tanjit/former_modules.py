"""A pickle names each function by its module. This finds those that an earlier release had in another."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "api.stages": "api.listings",
    "ir.parser": "ir.text.parser",
    "ir.printer": "ir.text.printer",
    "ir.tokens": "ir.text.tokens",
    "specialize.derived": "specialize.derivatives.vjp",
    "specialize.implicit": "specialize.derivatives.implicit",
    "specialize.jacobians": "specialize.derivatives.jacobians",
    "specialize.mapping": "specialize.derivatives.vmap",
}
_PREFIX = f"{__package__}."


class Finder:
    """For `sys.meta_path`, and its own loader."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith(_PREFIX) and name[len(_PREFIX) :] in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_PREFIX + _MOVED[module.__name__[len(_PREFIX) :]])
