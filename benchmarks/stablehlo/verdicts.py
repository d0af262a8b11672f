"""Judge programs in a child process, which is replaced when one of them crashes or runs out of time."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

STATUSES = RIGHT, ROUNDED, REFUSED, WRONG, FAILED, SKIPPED = "right", "rounded", "refused", "wrong", "failed", "skipped"


class Verdict(NamedTuple):
    status: str
    detail: str = ""


Judge = Callable[[str], Verdict]


def _serve(judge: Judge, names: Sequence[str], verdicts: Connection) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import tanjit as tj

    for name in names:
        try:
            verdicts.send(judge(name))
        except tj.CompileError as error:
            verdicts.send(Verdict(REFUSED, error.cause))
        except Exception as error:
            verdicts.send(Verdict(FAILED, f"{type(error).__name__}: {error}"))


def judged_apart(judge: Judge, names: Sequence[str], time_limit: float) -> Iterator[tuple[str, Verdict]]:
    context, pending = multiprocessing.get_context("spawn"), list(names)
    while pending:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(judge, pending, sender))
        child.start()
        sender.close()
        try:
            while pending and receiver.poll(time_limit):
                verdict = receiver.recv()
                yield pending.pop(0), verdict
            cause = f"out of time after {time_limit:g} s"
        except EOFError:
            cause = "the process died"
        finally:
            child.kill()
            child.join()
        if pending:
            yield pending.pop(0), Verdict(FAILED, cause)
