"""What a run of NPBench measures."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.records import Conditions

TITLES = {
    "numpy": "NumPy",
    "tanjit": "tanjit",
    "gradient": "gradient",
    "xla": "tanjit on XLA",
    "numba": "Numba",
    "numba-port": "Numba port",
    "jax-port": "JAX port",
}
CONTENDERS = tuple(TITLES)


@dataclass(frozen=True)
class Settings(Conditions):
    checkout: Path
    preset: str
    sizes: dict[str, int | float]
    contenders: tuple[str, ...]
