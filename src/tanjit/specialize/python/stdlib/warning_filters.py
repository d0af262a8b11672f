"""The filters of `warnings` are Python's own, and Python changes them when the line is reached."""

from __future__ import annotations

import threading
import warnings
from typing import Any

from tanjit.lib.python.collections import imitates
from tanjit.lib.staging import refuse

COMPILED = True
_entered = threading.local()


def save_filters(options: dict[str, Any]) -> None:
    manager = warnings.catch_warnings(**options)
    manager.__enter__()
    vars(_entered).setdefault("managers", []).append(manager)


def restore_filters() -> None:
    _entered.managers.pop().__exit__(None, None, None)


@imitates(warnings.catch_warnings)
class CatchWarnings:
    def __init__(self, *, record: bool = False, **options: Any) -> None:
        if record:
            refuse("`warnings.catch_warnings(record=True)` can't be compiled", "Record them around the call.")
        self._options = options

    def __enter__(self) -> None:
        save_filters(self._options)

    def __exit__(self, *error: object) -> None:
        restore_filters()


IN_PYTHON: tuple[Any, ...] = (
    save_filters,
    restore_filters,
    warnings.filterwarnings,
    warnings.resetwarnings,
    warnings.simplefilter,
)
