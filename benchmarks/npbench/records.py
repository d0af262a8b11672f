"""What is asked of a kernel's process, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

CONTENDERS = ("numpy", "tanjit", "gradient", "numba", "numba-port", "jax-port")


@dataclass(frozen=True)
class Settings:
    checkout: Path
    preset: str
    sizes: dict[str, int | float]
    contenders: tuple[str, ...]
    repeats: int
    threads: int
    time_limit: float


class Status(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    UNVERIFIED = "unverified"
    REFUSED = "does not compile"
    FAILED = "fails"
    ABSENT = "not installed"


@dataclass
class Outcome:
    """How one implementation fared. Only a right one is timed."""

    contender: str
    variant: str
    status: Status
    detail: str = ""
    seconds: float | None = None
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    samples: list[float] = field(default_factory=list)


@dataclass
class Result:
    """`unfinished` says where and why the kernel's process stopped, and is empty if it ran to its end."""

    kernel: str
    outcomes: list[Outcome] = field(default_factory=list)
    unfinished: str = ""

    def best(self, contender: str) -> Outcome | None:
        """The contender's fastest right variant, or failing that its first."""
        own = [outcome for outcome in self.outcomes if outcome.contender == contender]
        return min(own, key=lambda outcome: outcome.seconds or float("inf"), default=None)

    def seconds(self, contender: str) -> float | None:
        outcome = self.best(contender)
        return outcome.seconds if outcome else None

    @property
    def faulty(self) -> bool:
        """Whether tanjit answered wrongly or may have crashed. A clear refusal is no fault."""
        ours = [outcome.status for outcome in self.outcomes if outcome.contender in ("tanjit", "gradient")]
        return bool(self.unfinished) or Status.WRONG in ours or Status.FAILED in ours
