"""Say what a long compilation is working on, to someone who is waiting for it."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

INTERVAL = 5.0
"""Seconds."""
_doing: Callable[[], str] = str
"""One compilation runs at a time."""


def now(doing: str | Callable[[], str]) -> None:
    global _doing
    _doing = (lambda: doing) if isinstance(doing, str) else doing


@contextlib.contextmanager
def reported(name: str) -> Iterator[None]:
    stream, start, done = sys.stderr, time.monotonic(), threading.Event()

    def report() -> None:
        while not done.wait(INTERVAL):
            print(f"tanjit has compiled `{name}` for {time.monotonic() - start:.0f} s, and is {_doing()}", file=stream)

    now("starting")
    if "ipykernel" in sys.modules or (hasattr(stream, "isatty") and stream.isatty()):
        threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        now("finishing")
