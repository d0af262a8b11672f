"""`solve_ivp` and `odeint`: their options, results and failures."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate
from scipy.integrate import DenseOutput, ODEintWarning, OdeSolution, OdeSolver
from scipy.integrate._ivp.ivp import MESSAGES, OdeResult
from scipy.integrate._odepack_py import _msgs

from tanjit.lib.derivatives import held, order
from tanjit.lib.python.collections import imitates
from tanjit.lib.registry import rewrites
from tanjit.lib.scipy.integrate.ivp import control, solving
from tanjit.lib.scipy.integrate.ivp.control import Problem
from tanjit.lib.scipy.integrate.ivp.paths import Path, Piece, value_of
from tanjit.lib.scipy.roots import as_root
from tanjit.lib.signatures import ArrayLike, Function, MaybeArray, NDArray
from tanjit.lib.staging import corrected, known, present, refuse, warn_if

COMPILED = True
_LEAST_RTOL = 100 * control.EPS
_CLASSES = tuple((getattr(scipy.integrate, name), name) for name in solving.METHODS)
_OPTIONS = {
    **dict.fromkeys(solving.EXPLICIT, ()),
    **dict.fromkeys(("Radau", "BDF"), ("jac", "jac_sparsity")),
    "LSODA": ("jac", "lband", "uband", "min_step"),
}
_ARRIVED, _STOPPED, _FAILED = MESSAGES[0], MESSAGES[1], OdeSolver.TOO_SMALL_STEP
_ODEINT_ARRIVED, _ODEINT_OUT_OF_STEPS = str(_msgs[2]), str(_msgs[-1])
_MARGIN = 0.05
"""Our LSODA takes other steps than SciPy's, at this share of the tolerances, so that its error is the smaller."""
_ODEINT_TOLERANCE, _ODEINT_STEPS = 1.49012e-8, 500


class _Step(DenseOutput):  # type: ignore[misc]
    def __init__(self, before: float, after: float, piece: Piece) -> None:
        super().__init__(before, after)
        self.piece = piece

    def _call_impl(self, t: NDArray) -> Any:
        return np.array([value_of(self.piece, x) for x in t]).T if t.ndim else value_of(self.piece, t)


@imitates(OdeSolution)
class Interpolant:
    def __init__(self, ts: NDArray, values: Path, derivatives: Path | None) -> None:
        self.ts, self._values, self._derivatives = ts, values, derivatives
        self.t_min, self.t_max, self.ascending = np.minimum(ts[0], ts[-1]), np.maximum(ts[0], ts[-1]), ts[-1] >= ts[0]
        self.n_segments = len(ts) - 1

    def __call__(self, t: ArrayLike) -> Any:
        t = np.asarray(t, np.float64)
        if t.ndim > 1:
            raise ValueError("`t` must be a number or a vector")
        states = _sampled(self._values, self._derivatives, np.atleast_1d(t))
        return states.T if t.ndim else states[0]

    def as_original(self) -> Any:
        path, count = self._values, self.n_segments
        pieces = list(zip(path.origins, path.widths, path.coefficients))[-count:]
        count -= count > 1 and self.ts[-1] == self.ts[-2]  # an event at the start of the last step
        return OdeSolution(self.ts[: count + 1], list(map(_Step, self.ts[:count], self.ts[1:], pieces)))


@imitates(OdeResult)
class Result:
    def __init__(self, t: NDArray, y: NDArray, sol: Any, events: Any, counts: NDArray, status: int) -> None:
        self.t, self.y, self.sol, self.status, self.success = t, y, sol, status, status >= 0
        self.t_events, self.y_events = events
        self.nfev, self.njev, self.nlu = int(counts[0]), int(counts[1]), int(counts[2])

    @property
    def message(self) -> str:
        return _FAILED if self.status < 0 else _STOPPED if self.status else _ARRIVED  # type: ignore[no-any-return]

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def as_original(self) -> Any:
        return OdeResult(vars(self), message=self.message)


def _sampled(values: Path, derivatives: Path | None, times: NDArray) -> Any:
    """A row for each time."""
    return values.rows(times) if derivatives is None else corrected(derivatives.rows(times), values.rows(held(times)))


def _problem(
    function: Function, start: Any, end: Any, y0: ArrayLike, rtol: Any, atol: Any, first_step: Any, max_step: Any
) -> Problem:
    state = np.asarray(y0)
    state = state.astype(np.complex128 if state.dtype.kind == "c" else np.float64)
    if state.ndim != 1:
        raise ValueError("the initial state must be a vector")
    rtol, atol = np.asarray(rtol, np.float64)[()], np.asarray(atol, np.float64)[()]
    if np.any(atol < 0) or (atol.ndim > 0 and atol.shape != state.shape):
        raise ValueError("`atol` must not be negative, and must be one number or one for each element of the state")

    def rate(t: Any, y: NDArray) -> NDArray:
        rates = np.empty_like(y)
        rates[:] = np.asarray(function(t, y), y.dtype)
        return rates

    counts = np.zeros(4, np.int64)
    return Problem(
        rate, np.float64(start), np.float64(end), state, rtol, atol, first_step, np.float64(max_step), counts
    )


def _as_for_lsoda(p: Problem) -> None:
    p.rtol, p.atol, p.forces = np.maximum(_MARGIN * p.rtol, _LEAST_RTOL), _MARGIN * p.atol, True


def _name_of(method: Any) -> str:
    for kind, name in _CLASSES:
        if method is kind or (isinstance(method, str) and method == name):
            return name
    if isinstance(method, type) and issubclass(method, OdeSolver):
        refuse("`solve_ivp` can be compiled only with SciPy's own methods", "Name one of those.")
    raise ValueError("`method` must be one of RK23, RK45, DOP853, Radau, BDF and LSODA, or a subclass of OdeSolver")


def _given_jacobian(jac: Any, args: tuple[Any, ...], n: int) -> Function | None:
    def matrix(t: Any, y: NDArray) -> Any:
        found = jac(t, y, *args) if callable(jac) else jac
        found = found.toarray() if hasattr(found, "toarray") else np.asarray(found)
        if found.shape != (n, n):
            raise ValueError("`jac` must be a square matrix, with a row for each element of the state")
        return found

    return None if jac is None else matrix


def _checked_times(t_eval: ArrayLike, p: Problem) -> NDArray:
    times = np.array(t_eval)
    if times.ndim != 1 or np.any(times < np.minimum(p.start, p.end)) or np.any(times > np.maximum(p.start, p.end)):
        raise ValueError("`t_eval` must be a vector of times within `t_span`")
    if np.any(np.diff(times.astype(np.float64)) * np.sign(p.end - p.start) <= 0) and p.start != p.end:
        raise ValueError("`t_eval` must be sorted in the direction of `t_span`")
    return times


def _events(events: Any, args: tuple[Any, ...]) -> tuple[tuple[Function, ...], NDArray, NDArray]:
    """The functions of a time and a state, their directions, and how often each may occur."""
    given = (events,) if callable(events) else tuple(events)
    limits = np.array([float(getattr(event, "terminal", None) or np.inf) for event in given])
    if np.any((limits <= 0) | (limits != np.floor(limits))):
        raise ValueError("the attribute `terminal` of an event must be a bool or a positive int")

    def bound(event: Function) -> Function:
        return lambda t, y: np.asarray(event(t, y, *args), np.float64).reshape(())[()]

    return tuple([bound(f) for f in given]), np.array([float(getattr(f, "direction", 0)) for f in given]), limits


def _moving(event: Function, times: NDArray, path: Path) -> NDArray:
    """The times of an event, with their derivatives."""
    found = np.empty_like(times)
    for k in range(len(times)):
        found[k] = as_root(times[k], lambda t: event(t, path.at(t)))
    return found


@rewrites(scipy.integrate.solve_ivp)
def _solve_ivp(
    fun: Function, t_span: Any, y0: ArrayLike, method: Any = "RK45", t_eval: MaybeArray = None,
    dense_output: bool = False, events: Any = None, vectorized: bool = False, args: Any = None, *,
    first_step: float | None = None, max_step: float = np.inf, rtol: Any = 1e-3, atol: Any = 1e-6, **options: Any,
) -> Any:  # fmt: skip
    name, more, (start, end) = _name_of(method), () if args is None else tuple(args), t_span
    is_dense, in_columns = known(dense_output, "`dense_output`"), known(vectorized, "`vectorized`")
    warn_if(
        any([x not in _OPTIONS[name] for x in options]), "an argument of `solve_ivp` has no effect with this method"
    )
    warn_if(np.any(np.asarray(rtol) < _LEAST_RTOL), "`rtol` is too small, so 100 times the machine epsilon is used")

    def function(t: Any, y: NDArray) -> Any:
        return np.ravel(fun(t, y[:, None], *more)) if in_columns else fun(t, y, *more)

    p = _problem(function, start, end, y0, np.maximum(rtol, _LEAST_RTOL), atol, first_step, max_step)
    if not np.isfinite(p.state).all() or (p.state.dtype.kind == "c" and name in ("Radau", "LSODA")):
        raise ValueError("`y0` must be finite, and Radau and LSODA need it to be real")
    if max_step <= 0 or (first_step is not None and not 0 < first_step <= abs(p.end - p.start)):
        raise ValueError("`max_step` and `first_step` must be positive, and the latter no longer than `t_span`")
    if options.get("min_step"):
        refuse("`solve_ivp` can't be compiled with `min_step`", "Leave it out.")
    if name == "LSODA":
        _as_for_lsoda(p)
    is_banded = options.get("lband") is not None or options.get("uband") is not None
    jac = None if is_banded or name in solving.EXPLICIT else options.get("jac")
    solver = solving.method_for(name, p, _given_jacobian(jac, more, len(p.state)))
    asked = None if t_eval is None else _checked_times(t_eval, p)
    watched = None if events is None else _events(events, more)
    wanted = np.empty(0) if asked is None else asked.astype(np.float64)
    solved = solving.solve(solver, p, wanted, is_dense, asked is None, watched)

    steps, event_times, derivatives = solved.times.copy(), [times.copy() for times in solved.event_times], None
    if solved.status and not (order() and events is None):  # where a failure raises, the result keeps its shape
        asked = None if asked is None else asked[: np.sum(p.direction * (wanted - steps[-1]) <= 0)]
    if order():
        needed = np.concatenate([steps if asked is None else held(wanted), *event_times])
        derivatives = solving.sensitivities(
            solver, p, solved, held(p.direction * np.sort(p.direction * needed)), is_dense
        )
        steps[0], steps[-1] = p.start, steps[-1] if solved.status else p.end
        for k, event in enumerate(() if watched is None else watched[0]):
            event_times[k] = _moving(event, event_times[k], derivatives)
            if solved.status and len(event_times[k]) >= present(watched)[2][k]:
                steps[-1] = event_times[k][-1]
    if asked is None:
        states = present(solved.states) if derivatives is None else corrected(derivatives.rows(steps), solved.states)
        t, y = steps, states.T
    else:
        t, y = asked, np.ascontiguousarray(_sampled(solved.path, derivatives, asked.astype(np.float64)).T)
    at_events = [_sampled(solved.path, derivatives, times) if len(times) else np.empty(0) for times in event_times]
    sol = Interpolant(steps.copy(), solved.path, derivatives) if is_dense else None
    return Result(t, y, sol, (None, None) if events is None else (event_times, at_events), solved.counts, solved.status)


@imitates(dict)
class Report:
    """The `infodict` of `odeint`. It has only the message, since the other keys describe the state of SciPy's LSODA."""

    def __init__(self, has_arrived: bool) -> None:
        self._has_arrived = has_arrived

    def __getitem__(self, key: str) -> str:
        if key != "message":
            refuse("only the key 'message' of the `infodict` of `odeint` can be compiled", "Use `solve_ivp`.")
        return _ODEINT_ARRIVED if self._has_arrived else _ODEINT_OUT_OF_STEPS


@rewrites(scipy.integrate.odeint)
def _odeint(
    func: Function, y0: ArrayLike, t: ArrayLike, args: Any = (), Dfun: Any = None, col_deriv: Any = 0,
    full_output: Any = 0, ml: Any = None, mu: Any = None, rtol: Any = None, atol: Any = None, tcrit: Any = None,
    h0: float = 0.0, hmax: float = 0.0, *, mxstep: int = 0, tfirst: bool = False,
) -> Any:  # fmt: skip
    times, time_is_first = np.asarray(t, np.float64), known(tfirst, "`tfirst`")
    if not isinstance(args, tuple) or np.iscomplexobj(y0) or times.ndim != 1 or not len(times) or tcrit is not None:
        refuse("`odeint` can be compiled only for a real state, a tuple of `args` and no `tcrit`", "Use `solve_ivp`.")
    if not (np.all(np.diff(times) >= 0) or np.all(np.diff(times) <= 0)):
        raise ValueError("the times of `odeint` must be sorted")

    def function(t: Any, y: NDArray) -> Any:
        rates = np.asarray(func(float(t), y, *args) if time_is_first else func(y, float(t), *args))
        if rates.ndim > 1 or rates.size != len(y):
            raise RuntimeError("the function of `odeint` must give a vector as long as `y0`")
        return rates

    rtol, atol = (_ODEINT_TOLERANCE if x is None else x for x in (rtol, atol))
    p = _problem(function, times[0], times[-1], np.atleast_1d(y0), rtol, atol, None, hmax or np.inf)
    _as_for_lsoda(p)
    p.budget = 4 * (mxstep or _ODEINT_STEPS)
    solver = solving.method_for("LSODA", p, None)
    solved = solving.solve(solver, p, times, False, False)
    derivatives = solving.sensitivities(solver, p, solved, held(times), False) if order() else None
    states = _sampled(solved.path, derivatives, times)
    states[0] = p.state
    warn_if(solved.status < 0, "`odeint` ran out of steps and stopped early, so the later rows are zero", ODEintWarning)
    if solved.status:
        states[p.direction * (times - solved.times[-1]) > 0] = 0
    return (states, Report(not solved.status)) if known(full_output, "`full_output`") else states
