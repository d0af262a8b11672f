"""Warn of a function that keeps compiling again, and say why."""

from __future__ import annotations

import sys
import warnings

from tanjit.api.compiled import Call
from tanjit.errors import PACKAGE
from tanjit.inspect.functions import name_of
from tanjit.inspect.versions import NEW_MODULE, Versions


def warn_of_versions(call: Call) -> None:
    """The call's version is the newest."""
    *earlier, newest = call.function._premises
    reason = Versions(call, []).reason(earlier, newest)
    _warn(call, len(earlier) + 1, f"{reason}. `tanjit.explain` has the reason for each")


def warn_of_modules(call: Call, count: int) -> None:
    _warn(call, count, f"{NEW_MODULE}. Pad to a few sizes, or use the CPU back end")


def _warn(call: Call, count: int, reason: str) -> None:
    """At the line of the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    message = f"`{name_of(call)}` has been compiled {count} times, this time because {reason}."
    warnings.warn(message, RuntimeWarning, stacklevel=level)
