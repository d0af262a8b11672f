"""Run a function of NumPy's or SciPy's at compile time, where it only makes a table from settings.

    signal.iirdesign(0.2, 0.3, 1, 40)    =>    two constant arrays

With constants for arguments that comes before compiling its source. If the source can't be compiled, the arguments may
also be ints that the version is specialised on, and arrays that follow from such ints. A float or an array that is an
input never counts: it would take a version for each value.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from typing import Any, cast

import numpy as np

from tanjit.core.types import DTYPES
from tanjit.lib.values import Array, Mixed, Number, is_number
from tanjit.naming import module_name, qualified_name
from tanjit.specialize.boundary.constexpr import adopt
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_pure
from tanjit.specialize.values.objects import DECLINED, Listed, Term, is_list

_PURE_PACKAGES = (
    "numpy.linalg", "numpy.polynomial", "scipy.fft._", "scipy.integrate", "scipy.interpolate", "scipy.linalg",
    "scipy.ndimage", "scipy.signal", "scipy.spatial.distance", "scipy.special",
)  # fmt: skip
_WITH_SETTINGS = ("scipy.fft._backend", "scipy.fft._pocketfft.helper", "scipy.special._ufuncs")
_OF_EFFECTS = frozenset({"disp", "measure", "printmessg", "rng", "seed", "show", "verbose"})
"""A function with one of these parameters may print, read the clock or draw at random."""
_LARGEST = 2**20
"""Elements of a result. It is kept for as long as the version is."""


def is_numerical(fn: object) -> bool:
    if isinstance(fn, np.ufunc):
        return is_pure(fn)
    home, name = module_name(fn), qualified_name(fn)
    if not home.startswith(_PURE_PACKAGES) or home.startswith(_WITH_SETTINGS) or isinstance(fn, type):
        return False
    code = getattr(inspect.unwrap(cast(Any, fn)), "__code__", None)
    return "." not in name and not name.startswith("set_") and _OF_EFFECTS.isdisjoint(getattr(code, "co_varnames", ()))


def fold_numerical(m: Machine, fn: Any, args: tuple[Term, ...], keywords: dict[str, Term], *, learning: bool) -> Term:
    """The result, or `DECLINED`. Whatever the call does besides giving arrays and numbers is left to run time."""
    if not is_numerical(fn):
        return DECLINED
    try:
        given, values = (_setting(m, x, learning) for x in (args, tuple(keywords.values())))
    except NotConstant:
        return DECLINED
    result = m.inputs.ask(functools.partial(_quietly, fn, dict(zip(keywords, values))), *given)
    return adopt(m, result, {}) if _is_table(result) else DECLINED


def _quietly(fn: Any, keywords: dict[str, Any], /, *args: Any) -> Any:
    """None if it raises or warns, as it does if it writes to an argument."""
    with warnings.catch_warnings(action="error"):
        try:
            return fn(*args, **keywords)
        except Exception:
            return None


def _setting(m: Machine, x: Term, learning: bool) -> Any:
    if type(x) is tuple:
        return tuple(_setting(m, item, learning) for item in x)
    if is_list(x) and isinstance(m.store[x], Listed):
        return list(_setting(m, m.store[x].items, learning))
    if learning and isinstance(x, Array | Number) and not isinstance(x, Mixed):
        found = m.known.learn(x.ref if isinstance(x, Array) else x.value, from_ints=True)
        if isinstance(found, Unknown):
            raise NotConstant
        if isinstance(x, Array):
            found.flags.writeable = False
        return found.item() if isinstance(x, Number) and x.weak else found
    if callable(found := constant_value(m, x)) and not isinstance(found, type):
        raise NotConstant
    return found


def _is_table(x: object) -> bool:
    """A read-only array may be a view of an argument."""
    if type(x) in (tuple, list):
        return all(map(_is_table, x))  # type: ignore[call-overload]
    return is_number(x) or (type(x) is np.ndarray and x.dtype in DTYPES and x.size <= _LARGEST and x.flags.writeable)
