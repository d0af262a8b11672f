"""What passes note of a loop, for later passes and for the back ends."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Marks:
    reductions: tuple[str, ...] | None = None
    """Once its iterations are known to be independent, the operation that combines each value that it carries."""
    vector: bool = False
    parallel: bool = False
    sums: bool = False
    """Its iterations meet in memory, but only to add to it."""
    fused: bool = False
    """It runs over an axis of an array expression, so it is independent by construction."""
    pair: int | None = None
    """The two loops that have the same number are a forward loop and its reverse, iteration for iteration."""
    checkpoint: bool = False
    """Whatever the budget, it keeps a snapshot and no tape."""
    replays: bool = False
    """Until the checkpoints are placed: it is a reverse loop, each of whose iterations has a tape of its own."""
    batch: str | None = None
    """Until it is batched: its iterations are the "batch" of `vmap`, or the "directions" of a Jacobian."""
    held: bool = False
    """It has one iteration, and what that computes is a constant of every derivative round it."""
    remembered: bool = False
    """It is held, and its last results may serve again while all that it reads stays the same."""

    @property
    def independent(self) -> bool:
        return self.reductions is not None

    @property
    def reserved(self) -> bool:
        """A transform has yet to find it, so it must stay a loop."""
        return self.pair is not None or self.checkpoint or self.held or self.batch is not None


UNMARKED = Marks()
