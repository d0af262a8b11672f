"""What a run of GradBench measures."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.records import Conditions

PAIRS = {"manual": ("manual", "manual-gradient"), "tanjit": ("tanjit", "gradient"), "jax": ("jax", "jax-gradient")}
"""Each tool's two contenders: for the value, and for the derivative."""


@dataclass(frozen=True)
class Settings(Conditions):
    checkout: Path
    preset: str
    with_jax: bool = True


def program(checkout: Path, problem: str) -> Path:
    return checkout / "tools" / "manual" / "bin" / problem


def require_built(checkout: Path, problems: list[str]) -> None:
    """Raises ValueError for what would otherwise go wrong minutes into a run."""
    if not (checkout / "tools" / "manual").is_dir():
        raise ValueError(f"{checkout} is not a GradBench checkout: it has no tools/manual")
    for problem in problems:
        if not program(checkout, problem).is_file():
            raise ValueError(f"{program(checkout, problem)} is not built: see tools/manual/README.md in the checkout")
