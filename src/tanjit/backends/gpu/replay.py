"""Run a call again without following its plan.

All that the host enqueues follows from the places of the arguments, the ints among them, and the numbers that it reads
from the device. A later call with the same places and ints enqueues that again, on CUDA as one graph. Floats are in
cells of the arena, so they may differ. In place of each read, a kernel tests that the number is the same. If it is not,
no later kernel does anything, and the call starts again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tanjit.backends.gpu.arena import Arena
from tanjit.backends.gpu.driver import Command, enqueue
from tanjit.backends.gpu.launching import DeviceScalar, Launcher, Mispredicted
from tanjit.backends.gpu.spans import Origin, Span

_MOST_RECORDINGS = 4
"""Of one version. The one that was used longest ago goes first."""
_CREDIT = 3
"""Once mispredicted replays outnumber right ones by this, calls that read from the device are not recorded."""


class Recording:
    def __init__(self, launcher: Launcher, commands: list[Command], inputs: Sequence[Any], results: list[Any]) -> None:
        self.commands, self.top, self.generation = commands, launcher.arena.top, launcher.arena.generation
        self.launches, self.with_own_heaps = launcher.launches, launcher.with_own_heaps
        self.has_read = launcher.has_read
        kept: dict[int, Any] = {}
        self.inputs, self.results = ([_renewed(x, kept) for x in part] for part in (inputs, results))
        self.batch: Callable[[Any], None] | None = None

    def replay(self, launcher: Launcher, inputs: Sequence[Any]) -> list[Any]:
        arena = launcher.arena
        arena.extend(self.top)
        if arena.generation != self.generation:  # a batch holds for one buffer, and repays only if that is kept
            self.generation, self.batch = arena.generation, None
            enqueue(arena.driver, self.commands, arena.buffer)
        elif self.commands:
            self.batch = self.batch or arena.driver.batched(arena.buffer, self.commands)
            self.batch(arena.buffer)
        launcher.launches, launcher.with_own_heaps = self.launches, self.with_own_heaps
        launcher.check()
        made: dict[int, Any] = {}
        for old, new in zip(self.inputs, inputs):
            if isinstance(old, Span) and old.origin:
                made[id(old.origin)], new.origin.written = new.origin, old.origin.written
        return [_renewed(x, made) for x in self.results]


def _renewed(held: Any, made: dict[int, Any]) -> Any:
    """The same places on the device, with nothing that has been fetched from them."""
    if isinstance(held, Span) and (origin := held.origin):
        blank = Origin(origin.allocation, origin.whole, written=origin.written)
        return held._replace(origin=made.setdefault(id(origin), blank))
    if isinstance(held, list):
        if id(held) not in made:
            made[id(held)] = [tuple(_renewed(x, made) for x in record) for record in held]
        return made[id(held)]
    return DeviceScalar(held.allocation, held.start, held.type) if isinstance(held, DeviceScalar) else held


def _key(arena: Arena, inputs: Sequence[Any]) -> Hashable:
    return arena.top, *(
        x[1:] if isinstance(x, Span) else x.start if isinstance(x, DeviceScalar) else int(x) for x in inputs
    )


class Recordings:
    def __init__(self) -> None:
        self.by_key: dict[Hashable, Recording] = {}
        self.credit = _CREDIT

    def run(self, launcher: Launcher, inputs: Sequence[Any], follow: Callable[[], list[Any]]) -> list[Any]:
        """The results that `follow` gives for these inputs, which are on the device."""
        arena = launcher.arena
        key = _key(arena, inputs), launcher.heaps.shared, launcher.heaps.own
        if found := self.by_key.pop(key, None):
            self.by_key[key] = found
            try:
                results = found.replay(launcher, inputs)
            except Mispredicted:
                del self.by_key[key]
                self.credit -= 1
                raise
            self.credit += found.has_read
            return results
        arena.commands = []
        try:
            results = follow()
        finally:
            commands, arena.commands = arena.commands, None
        is_worthwhile = self.credit > 0 or not launcher.has_read
        if commands is not None and is_worthwhile:
            self.by_key[key] = Recording(launcher, commands, inputs, results)
            if len(self.by_key) > _MOST_RECORDINGS:
                del self.by_key[next(iter(self.by_key))]
        return results
