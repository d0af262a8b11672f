"""What is asked of a kernel's process, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

OURS = ("tanjit", "gradient", "samples", "jacobian", "fastmath", "xla", "spirv", "spirv_gradient")
"""The contenders of all suites that tanjit compiles."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """The settings that every suite has. `time_limit` is for each step: checking one contender, or one round."""

    repeats: int
    threads: int
    time_limit: float
    by_cpu_time: bool = False
    """Times and limits count the process's CPU time, which other work on the machine does not lengthen."""
    jax_platform: str = "cpu"
    deadline: float | None = None
    """By `time.time()`. The process is stopped then, with whatever it has measured."""


class Status(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    UNVERIFIED = "unverified"
    REFUSED = "does not compile"
    FAILED = "fails"
    ABSENT = "not installed"
    OUT_OF_TIME = "out of time"
    OUT_OF_MEMORY = "out of memory"
    NO_PORT = "no port"
    TOO_LARGE = "does not fit"
    """A survey found that the kernel's peers pass a limit at these sizes, so it was not run."""
    OUTRUN = "outrun"
    """A survey found another peer to be faster, so this one was not run."""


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

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Result:
        outcomes = [Outcome(**(each | {"status": Status(each["status"])})) for each in fields["outcomes"]]
        return cls(fields["kernel"], outcomes, fields["unfinished"])

    def best(self, *contenders: str) -> Outcome | None:
        """The fastest right variant of these contenders, or failing that the first."""
        own = [outcome for outcome in self.outcomes if outcome.contender in contenders]
        return min(own, key=lambda outcome: outcome.seconds or float("inf"), default=None)

    def seconds(self, *contenders: str) -> float | None:
        outcome = self.best(*contenders)
        return outcome.seconds if outcome else None

    def ratio(self, above: str, below: str) -> float | None:
        """One contender's time over another's, if both were right."""
        a, b = self.seconds(above), self.seconds(below)
        return a / b if a and b else None

    @property
    def faulty(self) -> bool:
        """Whether tanjit answered wrongly or may have crashed. A clear refusal is no fault."""
        ours = {outcome.status for outcome in self.outcomes if outcome.contender in OURS}
        return bool(self.unfinished or ours & {Status.WRONG, Status.FAILED, Status.OUT_OF_TIME, Status.OUT_OF_MEMORY})
