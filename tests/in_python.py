"""For tests of calls into Python: functions that can't be compiled, and a comparison that includes their effects."""

import copy

import numpy as np

import tanjit as tj


def sourceless(function):
    """The same function, which only Python can call."""
    return eval("lambda *args, **keywords: function(*args, **keywords)", {"function": function})


def plain(x):
    """What can be compared with `==`."""
    if isinstance(x, np.ndarray | np.generic):
        return type(x), x.dtype, x.shape, repr(np.round(x, 10).tolist() if x.dtype.kind in "fc" else x.tolist())
    if isinstance(x, list | tuple):
        return type(x), [plain(item) for item in x]
    if isinstance(x, dict):
        return type(x), [(key, plain(item)) for key, item in x.items()]
    if isinstance(x, BaseException):
        return type(x), plain(x.args)
    if hasattr(x, "__dict__") and not callable(x):
        return type(x), plain(vars(x))
    return type(x), round(x, 10) if isinstance(x, float) else x


class Log:
    """`note` is an effect that remembers its arguments."""

    def __init__(self):
        self.entries = []
        self.note = sourceless(lambda *args: self.entries.append(plain(args)))

    def taken(self):
        entries, self.entries = self.entries, []
        return entries


LOG = Log()
note = LOG.note


def outcomes(function, calls):
    found = []
    for args in copy.deepcopy(calls):
        try:
            result = function(*args)
        except Exception as error:
            if isinstance(error, tj.CompileError):
                raise
            result = error
        found.append((plain(result), plain(args), LOG.taken()))
    return found


def as_in_python(function, *calls):
    """Each call twice gives Python's result, leaves Python's arguments and has Python's effects."""
    compiled, calls = tj.jit(function), [copy.deepcopy(args) for args in calls * 2]
    LOG.taken()
    assert outcomes(compiled, calls) == outcomes(function, calls)
    return compiled
