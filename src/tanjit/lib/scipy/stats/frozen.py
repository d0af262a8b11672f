"""What a frozen distribution of `scipy.stats` is in compiled code: its family, with the parameters to pass on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit.lib.signatures import Function

COMPILED = True


def _passed_on(name: str) -> Function:
    def method(self: Frozen, *given: Any, **named: Any) -> Any:
        return getattr(self.dist, name)(*given, *named.values(), *self.args, **self.kwds)

    return method


class Frozen:
    def __init__(self, dist: Any, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    logpdf, pdf, logpmf, pmf = map(_passed_on, ("logpdf", "pdf", "logpmf", "pmf"))
    cdf, sf, logcdf, logsf, ppf, isf = map(_passed_on, ("cdf", "sf", "logcdf", "logsf", "ppf", "isf"))
    interval, median, support = map(_passed_on, ("interval", "median", "support"))

    def __getattr__(self, name: str) -> Any:
        """One that compiled code has returned still does all that SciPy's does."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.dist(*self.args, **self.kwds), name)


def freezer(dist: Any) -> Callable[..., Frozen]:
    def freeze(*args: Any, **kwds: Any) -> Frozen:
        return Frozen(dist, args, kwds)

    return freeze
