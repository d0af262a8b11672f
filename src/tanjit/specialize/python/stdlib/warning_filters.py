"""The filters of `warnings` are Python's own, and Python changes them when the line is reached."""

from __future__ import annotations

import threading
import warnings
from typing import Any

from tanjit.lib.python.collections import imitates
from tanjit.lib.staging import refuse
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles

COMPILED = True
_entered = threading.local()


def save_filters(options: dict[str, Any]) -> None:
    manager = warnings.catch_warnings(**options)
    manager.__enter__()
    vars(_entered).setdefault("managers", []).append(manager)


def restore_filters() -> None:
    _entered.managers.pop().__exit__(None, None, None)


def may_call_python() -> bool:
    return True


@handles(may_call_python)
def _may_call_python(m: Machine) -> bool:
    return m.may_call_python()


@imitates(list)
class Recorded:
    """Only Python can make this list. Under `strict`, code that does not look into it compiles all the same."""

    def __len__(self) -> int:
        refuse("looking at recorded warnings can't be compiled", "Record them around the call, or leave out `strict`.")

    def __getitem__(self, k: int) -> Any:
        return len(self)


@imitates(warnings.catch_warnings)
class CatchWarnings:
    def __init__(self, *, record: bool = False, **options: Any) -> None:
        if record and may_call_python():
            refuse("`warnings.catch_warnings(record=True)` can't be compiled", "Record them around the call.")
        self._options = {"record": record, **options}

    def __enter__(self) -> Any:
        save_filters(self._options)
        return Recorded() if self._options["record"] else None

    def __exit__(self, *error: object) -> None:
        restore_filters()


IN_PYTHON: tuple[Any, ...] = (
    save_filters,
    restore_filters,
    warnings.filterwarnings,
    warnings.resetwarnings,
    warnings.simplefilter,
)
