"""One solve, by any method, and the second one that gives its derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tanjit.lib.derivatives import held, held_call, order, traits
from tanjit.lib.scipy.integrate.ivp import jumps, multistep, radau, runge_kutta
from tanjit.lib.scipy.integrate.ivp.control import Problem
from tanjit.lib.scipy.integrate.ivp.linear_systems import system_for
from tanjit.lib.scipy.integrate.ivp.paths import Events, Observer, Path
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import is_literal, refuse, run_time_list, warn_if

COMPILED = True
_PAIRS = {"RK23": runge_kutta.RK23, "RK45": runge_kutta.RK45, "DOP853": runge_kutta.DOP853}
_DEGREES = {name: len(pair.dense) for name, pair in _PAIRS.items()}
_DEGREES |= {"Radau": radau.DEGREE, "BDF": multistep.HIGHEST_STIFF, "LSODA": multistep.HIGHEST}
METHODS, EXPLICIT = tuple(_DEGREES), tuple(_PAIRS)
_FAILED = "a derivative is taken through a solve that failed at t = "
_CHANGED = (
    "the function of `solve_ivp` changes its `y`. SciPy would go on from the changed state, and compiled code does "
    "not: set such elements in `y0` or through their rates, or change a copy"
)


@dataclass
class Method:
    name: str
    jacobian: Function | None
    is_differentiable: bool
    has_switches: bool
    writes_state: bool
    """The function may change its `y`, and SciPy's method would go on from that."""

    def integrate(self, p: Problem, dydt: NDArray, observer: Observer) -> bool:
        """Whether it gets to the end, or to an event that ends it."""
        if self.name in EXPLICIT:
            return runge_kutta.integrate(_PAIRS[self.name], p, dydt, observer)
        system = system_for(p, self.jacobian, self.is_differentiable)
        if self.name == "Radau":
            return radau.integrate(p, dydt, system, observer)
        return multistep.integrate(p, dydt, system, observer, self.name == "LSODA")


def method_for(name: str, p: Problem, jacobian: Function | None) -> Method:
    is_differentiable, has_switches, writes = traits(p.function, np.empty(1)[0], np.empty_like(p.state))
    return Method(name, jacobian, is_differentiable, has_switches and order() > 0, writes and name != "LSODA")


@dataclass
class Solved:
    times: NDArray
    """The start, and the end of each step."""
    states: NDArray | None
    path: Path
    event_times: tuple[NDArray, ...]
    status: int
    counts: NDArray


def solve(
    method: Method, p: Problem, wanted: NDArray, is_dense: bool, keeps_states: bool, events: Any = None
) -> Solved:
    """The path is right at the times `wanted`, or at all if it `is_dense`. `events` are the arguments of `Events`.

    Nothing in the result has a derivative.
    """
    return held_call(_solve, method, p, wanted, is_dense or method.has_switches, keeps_states, events)


def _solve(method: Method, p: Problem, wanted: NDArray, is_dense: bool, keeps_states: bool, events: Any) -> Solved:
    p = replace(p, counts=np.zeros_like(p.counts))
    dydt = p.rate(p.start, p.state.copy())
    watched = None if events is None else Events(events[0], events[1], events[2], p.start, p.state)
    observer = Observer(p.direction, p.start, p.state, dydt, _DEGREES[method.name], wanted, is_dense, watched)
    observer.budget = p.budget
    if keeps_states or method.writes_state:
        observer.states = run_time_list(p.state.copy())
    has_arrived = True
    if p.start != p.end and len(dydt):
        has_arrived = method.integrate(p, dydt, observer) and not observer.is_spent()
    else:
        observer.times.append(p.end)
        if observer.states is not None:
            observer.states.append(p.state.copy())
    states = None
    if observer.states is not None:
        states = np.empty((len(observer.states), len(dydt)), dydt.dtype)
        for k, state in enumerate(observer.states):
            states[k] = state
        if method.writes_state:
            warn_if(_changes_states(p, observer.times, states), _CHANGED, RuntimeWarning)
    found = () if watched is None else tuple([watched.times_of(k) for k, _ in enumerate(watched.functions)])
    status = 1 if observer.has_stopped[0] else 0 if has_arrived else -1
    return Solved(np.array(observer.times), states, Path(observer), found, status, p.counts)


def _changes_states(p: Problem, times: list[Any], states: NDArray) -> bool:
    """By clearly more than the error of a solve, which a clamp against rounding does not."""
    for t, state in zip(times, states):
        p.function(t, changed := state.copy())
        if np.any(abs(changed - state) > 10 * (p.atol + p.rtol * abs(state))):
            return True
    return False


def sensitivities(method: Method, p: Problem, solved: Solved, wanted: NDArray, is_dense: bool) -> Path:
    """A path that has the derivatives of the solution, at the times `wanted` or at all."""
    start, end, direction, y = solved.times[0], solved.times[-1], solved.path.direction, p.state.copy()
    if solved.status < 0:
        raise RuntimeError(f"{_FAILED}{end}")
    if not is_literal(p.start):
        y[:] = _moved(p.function, p.start, y, start - p.start)
    if order() > 1 and start == end:
        refuse("a second derivative of a solve of no length can't be compiled", "Leave that solve out.")
    found = jumps.find(p, solved.path, solved.times) if method.has_switches else None
    tangents = None
    if found is not None:
        if solved.event_times and order() == 1:
            tangents = held_call(jumps.tangents_before, p.function, found, np.concatenate(solved.event_times))
            wanted = direction * np.sort(direction * np.concatenate((wanted, tangents.origins[:-1])))
        end, wanted = found.end, direction * np.minimum(direction * wanted, direction * found.end)
    step = abs(solved.times[1] - start)
    rest = Problem(p.function, start, end, y, held(p.rtol), held(p.atol), step, held(p.max_step), 0 * p.counts, True)
    dydt = np.zeros_like(y)
    observer = Observer(direction, start, y, dydt, _DEGREES[method.name], wanted, is_dense, None, y)
    for k in range(1 if found is None else len(found.before) + 1):
        left = start if found is None or k == 0 else found.after[k - 1]
        right = end if found is None or k == len(found.before) else found.before[k]
        dydt[:] = p.function(left, y.copy())
        if k == 0:
            observer.tangent[1] = dydt
        part = replace(rest, start=left, end=right, mesh=direction * solved.times)
        if left != right and len(y) and not method.integrate(part, dydt, observer):
            raise RuntimeError(f"the derivatives of this solve can't be followed past t = {observer.times[-1]}")
        if found is not None and k < len(found.before):
            y += jumps.saltation(p.function, found, k, y)
    return Path(observer, tangents)


def _moved(rate: Function, t: Any, y: NDArray, h: Any) -> NDArray:
    """One step of the classical method. Its length is zero, so it only gives four orders of derivatives by `t`."""
    if order() > 4:
        refuse("a fifth derivative of a solve needs a constant start", "Write the start as a literal.")
    dydt, total = np.zeros_like(y), np.zeros_like(y)
    fractions, shares = np.array([0.0, 0.5, 0.5, 1.0]), np.array([1 / 6, 1 / 3, 1 / 3, 1 / 6])
    for k in range(4 if order() > 1 else 1):
        dydt[:] = rate(t + fractions[k] * h, y + fractions[k] * h * dydt)
        total += (shares[k] if order() > 1 else 1.0) * dydt
    return y + h * total  # type: ignore[no-any-return]
