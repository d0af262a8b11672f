"""Warn of a function that keeps compiling again, and say why."""

from __future__ import annotations

import sys
import warnings

from tanjit.api.compiled import Call
from tanjit.errors import PACKAGE
from tanjit.inspect.functions import name_of
from tanjit.inspect.versions import Versions


def warn_of_versions(call: Call) -> None:
    """At the line of the call, whose version is the newest."""
    *earlier, newest = call.function._premises
    reason = Versions(call, []).reason(earlier, newest)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    message = f"`{name_of(call)}` has been compiled {len(earlier) + 1} times, this time because {reason}"
    warnings.warn(f"{message}. `tanjit.explain` has the reason for each.", RuntimeWarning, stacklevel=level)
