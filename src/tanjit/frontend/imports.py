"""An `import` inside a function, as a namespace that is filled only if the statement runs."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tanjit.ir.nodes import Global


@dataclass(frozen=True, eq=False)
class Imported(Mapping[str, Any]):
    name: str
    module: str
    package: str | None
    member: str | None
    """For `from module import member`; "" for the module itself, and None for its top-level package."""

    def __getitem__(self, name: str) -> Any:
        if name != self.name:
            raise KeyError(name)
        module = importlib.import_module(self.module, self.package)
        if not self.member:
            return module if self.member == "" else importlib.import_module(self.module.partition(".")[0])
        if hasattr(module, self.member):
            return getattr(module, self.member)
        return importlib.import_module(f"{module.__name__}.{self.member}")

    def origin(self) -> dict[str, Any] | None:
        """The globals that hold the member, if that is what is imported."""
        namespace = vars(importlib.import_module(self.module, self.package))
        return namespace if self.member in namespace else None

    def __iter__(self) -> Iterator[str]:
        return iter([self.name])

    def __len__(self) -> int:
        return 1


def imported(node: ast.Import | ast.ImportFrom, namespace: Mapping[str, Any]) -> Iterator[tuple[str, Global]]:
    """Each name that the statement binds, with its value."""
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.Import):
            found = Imported(name, alias.name, None, "" if alias.asname else None)
        else:
            found = Imported(name, "." * node.level + (node.module or ""), namespace.get("__package__"), alias.name)
        yield name, Global(name, found)
