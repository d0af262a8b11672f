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
    "spirv": "tanjit on SPIR-V",
    "spirv_gradient": "gradient on SPIR-V",
    "numba": "Numba",
    "numba-port": "Numba port",
    "jax-port": "JAX port",
    "jax-gradient": "JAX gradient",
}
CONTENDERS = tuple(TITLES)


@dataclass(frozen=True)
class Settings(Conditions):
    checkout: Path
    preset: str
    sizes: dict[str, int | float]
    contenders: tuple[str, ...]
    numba_cache: Path | None = None
    """Where Numba keeps its code from run to run. Its compile time is then not measured."""
    surveyed: bool = False
    """The peers have been checked in full, so the stock inputs will do for them."""
