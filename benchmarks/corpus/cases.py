"""Read a corpus."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.records import Conditions


@dataclass(frozen=True)
class Settings(Conditions):
    file: Path


def cases_in(file: Path) -> dict[str, dict[str, Any]]:
    """Those that have a gradient, by name."""
    spec = importlib.util.spec_from_file_location(f"corpus_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"{file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(module, "CASES"):
        raise ValueError(f"{file} is not a corpus: it has no CASES")
    return {case["name"]: case for case in module.CASES if case.get("wrt") and not case.get("raises")}


def large_cases_in(file: Path, wanted: Sequence[str] = ()) -> list[str]:
    """The names of those that have large sizes too: the wanted ones, or else all."""
    known = [name for name, case in cases_in(file).items() if "large" in case]
    if not known:
        raise ValueError(f"{file} has no case with a gradient and `large` arguments")
    if unknown := set(wanted) - set(known):
        raise ValueError(f"the corpus has no program {min(unknown)}; it has {', '.join(known)}")
    return list(wanted or known)
