"""What a frozen distribution of `scipy.stats` is in compiled code: its family, with the parameters to pass on."""

from __future__ import annotations

import functools
from typing import Any

import scipy.stats

from tanjit.lib.registry import declare, rewrites
from tanjit.lib.signatures import Function
from tanjit.lib.staging import refuse

COMPILED = True
_MULTIVARIATE = tuple(
    getattr(scipy.stats, name) for name in ("dirichlet", "multinomial", "multivariate_t", "wishart", "invwishart")
)
_WITHOUT_ARGUMENT = ("entropy", "mean", "median", "std", "support", "var")


def _passed_on(name: str) -> Function:
    count = 0 if name in _WITHOUT_ARGUMENT else 1

    def method(self: Frozen, *given: Any, **named: Any) -> Any:
        if len(given) + len(named) != count:  # the parameters would move to other places
            return _of_original(self, name)(*given, **named)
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
        return _of_original(self, name)


def _of_original(frozen: Frozen, name: str) -> Any:
    return getattr(frozen.dist(*frozen.args, **frozen.kwds), name)


@rewrites(_of_original)
def _refused(frozen: Frozen, name: str) -> None:
    refuse(f"this use of `{name}` of a frozen distribution can't be compiled", "Call it outside the compiled function.")


class Univariate(Frozen):
    mean, var, std, entropy, moment = map(_passed_on, ("mean", "var", "std", "entropy", "moment"))

    def stats(self, moments: str = "mv") -> Any:
        return self.dist.stats(*self.args, **self.kwds, moments=moments)


def _frozen_univariate(dist: Any, /, *args: Any, **kwds: Any) -> Frozen:
    return Univariate(dist, args, kwds)


def _parameter_count(dist: Any) -> int:
    return 3 if dist is scipy.stats.multivariate_t else 1 if dist is scipy.stats.dirichlet else 2


def _frozen_multivariate(dist: Any, /, *args: Any, **kwds: Any) -> Frozen:
    if "seed" in kwds or "allow_singular" in kwds or len(args) > _parameter_count(dist):
        refuse("a frozen distribution compiles only with its parameters", "Leave out `seed` and `allow_singular`.")
    return Frozen(dist, args, kwds)


def _is_exported(dist: Any) -> bool:
    """And frozen in the usual way."""
    is_univariate = isinstance(dist, scipy.stats.rv_continuous | scipy.stats.rv_discrete)
    kind = type(dist)
    return is_univariate and all(
        getattr(kind, name) is getattr(scipy.stats.rv_continuous, name) for name in ("freeze", "__call__")
    )


def _stand_in(frozen: Any) -> Frozen | None:
    """A frozen distribution holds a private copy of its family's object, and we know only the public one."""
    dist: Any = getattr(scipy.stats, frozen.dist.name, None)
    if not _is_exported(dist) or type(dist) is not type(frozen.dist):
        return None
    return Univariate(dist, frozen.args, frozen.kwds) if (dist.a, dist.b) == (frozen.dist.a, frozen.dist.b) else None


def _freeze(dist: Any, m: Any, /, *args: Any, **kwds: Any) -> Any:
    return m.call(_frozen_multivariate if dist in _MULTIVARIATE else _frozen_univariate, dist, *args, **kwds)


for _dist in (*filter(_is_exported, vars(scipy.stats).values()), *_MULTIVARIATE):
    declare(_dist, handler=functools.partial(_freeze, _dist), passive=True)
declare(type(scipy.stats.norm()), type(scipy.stats.poisson(1)), stand_in=_stand_in)
