"""Ten losses from ten fields, in the styles that scientists use."""
# ruff: noqa: E741, RUF046, RUF059, UP031, UP032

import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import constants, integrate, linalg, signal, special, stats

# --- epidemiology: an age-structured SEIR model against reported cases


class SEIR:
    compartments = ("S", "E", "I", "R")

    def __init__(self, contacts, population, **rates):
        self.contacts = np.asarray(contacts, dtype=float)
        self.population = np.asarray(population, dtype=float)
        if self.contacts.shape != (len(population),) * 2:
            raise ValueError(f"contacts has shape {self.contacts.shape}")
        for name, value in rates.items():
            if value < 0:
                raise ValueError("rate %s is negative" % name)
            setattr(self, name, value)

    def rhs(self, t, state):
        S, E, I, R = (state[c] for c in self.compartments)
        beta = self.beta * (0.6 if 10 <= t < 20 else 1.0)
        force = beta * self.contacts.dot(I / self.population)
        return dict(S=-force * S, E=force * S - self.sigma * E, I=self.sigma * E - self.gamma * I, R=self.gamma * I)

    def run(self, days, dt=0.5):
        state = {c: np.zeros_like(self.population) for c in self.compartments}
        state["I"] += 5
        state["S"] = self.population - state["I"]
        history = defaultdict(list)
        for t in np.arange(0, days, dt):
            change = self.rhs(t, state)
            for c in state:
                state[c] = state[c] + dt * change[c]
                history[c].append(state[c].copy())
        return {c: np.array(rows) for c, rows in history.items()}


def epidemic(rates, contacts, population, cases):
    out = SEIR(contacts, population, **rates).run(len(cases))
    expected = 0.4 * rates["sigma"] * out["E"][1::2].sum(axis=1)
    k = 8.0
    return -stats.nbinom.logpmf(cases, k, k / (k + expected)).sum()


# --- astronomy: radial velocities of a star with two planets

Planet = namedtuple("Planet", "period K ecc omega t0")


def eccentric_anomaly(M, e, tol=1e-12, maxiter=50):
    E = np.where(e < 0.8, M, np.pi * np.ones_like(M))
    for _ in range(maxiter):
        step = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        E -= step
        if np.all(np.abs(step) < tol):
            break
    else:
        raise RuntimeError("Kepler's equation did not converge for e={:.3f}".format(e))
    return E


def radial_velocity(t, p):
    M = np.mod(2 * np.pi * (t - p.t0) / p.period, 2 * np.pi)
    E = eccentric_anomaly(M, p.ecc)
    nu = 2 * np.arctan2(np.sqrt(1 + p.ecc) * np.sin(E / 2), np.sqrt(1 - p.ecc) * np.cos(E / 2))
    w = np.deg2rad(p.omega)
    return p.K * (np.cos(nu + w) + p.ecc * np.cos(w))


def exoplanets(theta, t, rv, err, instrument):
    *orbits, jitter = theta
    planets = [Planet(*orbits[i : i + 5]) for i in range(0, len(orbits), 5)]
    if any(not 0 <= p.ecc < 1 for p in planets):
        return np.inf
    resid = rv - sum(radial_velocity(t, p) for p in planets)
    var = err**2 + jitter**2
    for which in np.unique(instrument):
        mine = instrument == which
        resid[mine] -= np.average(resid[mine], weights=1 / var[mine])
    return 0.5 * np.sum(resid**2 / var + np.log(2 * np.pi * var))


# --- chemical kinetics: a mechanism given as text, integrated implicitly

MECHANISM = ["A + B -> C", "C -> A + B", "C -> D", "D + D -> B"]


def parse_mechanism(lines):
    reactions = [tuple([s.strip() for s in side.split("+")] for side in line.split("->")) for line in lines]
    species = sorted({s for left, right in reactions for s in left + right})
    index = {s: i for i, s in enumerate(species)}
    orders = np.zeros((len(reactions), len(species)), dtype=int)
    change = np.zeros(orders.shape)
    for j, (left, right) in enumerate(reactions):
        for s in left:
            orders[j, index[s]] += 1
            change[j, index[s]] -= 1
        for s in right:
            change[j, index[s]] += 1
    return species, orders, change


def kinetics(log_a, energies, temperature, times, measured):
    species, orders, change = parse_mechanism(MECHANISM)
    k = 10.0**log_a * np.exp(-energies * constants.kilo / (constants.R * temperature))
    c = np.full(len(species), 1e-3)
    c[species.index("A")], c[species.index("B")] = 1.0, 0.8
    path = [c]
    for h in np.diff(times):
        rates = k * np.prod(c**orders, axis=1)
        jac = change.T @ (rates[:, None] * orders / c)
        lu = linalg.lu_factor(np.identity(c.size) - h * jac)
        c = c + linalg.lu_solve(lu, h * change.T @ rates)
        path.append(c)
    product = np.vstack(path)[:, species.index("D")]
    return float(integrate.trapezoid((product - measured) ** 2, times))


# --- ecology: an integral projection model and its growth rate


@dataclass
class Vitals:
    survival: np.ndarray
    growth: np.ndarray
    fecundity: float = 0.3
    recruit: tuple = (1.0, 0.4)
    limits: list = field(default_factory=lambda: [0.0, 6.0])

    def __post_init__(self):
        assert len(self.survival) == 2, "an intercept and a slope"

    def kernel(self, n=20):
        edges, h = np.linspace(*self.limits, n + 1, retstep=True)
        z = 0.5 * (edges[1:] + edges[:-1])
        new, old = np.meshgrid(z, z, indexing="ij")
        a, b, sd = self.growth
        alive = special.expit(np.polyval(self.survival[::-1], old))
        grow = stats.norm(loc=a + b * old, scale=sd).pdf(new)
        born = self.fecundity * np.exp(0.3 * old) * stats.norm.pdf(new, *self.recruit)
        return h * (alive * grow + born), z


def population(theta, counts):
    vitals = Vitals(theta[:2], theta[2:5])
    total = 0.0
    for scale, seen in zip([1.0, 0.5], counts):
        K, z = replace(vitals, fecundity=scale * theta[5]).kernel()
        values, vectors = np.linalg.eig(K)
        lead = np.argmax(values.real)
        stable = np.abs(vectors[:, lead].real)
        stable /= stable.sum()
        total += (values[lead].real - 1.05) ** 2 + stats.entropy(seen / seen.sum(), stable)
    return total


# --- robotics: a PID controller with delay drives a two-link arm


class PID:
    def __init__(self, kp, ki, kd, limit=None):
        self.gains = kp, ki, kd
        self.limit = limit
        self.reset()

    def reset(self):
        self._integral = 0
        self._last = None

    def __call__(self, error, dt):
        kp, ki, kd = self.gains
        self._integral += error * dt
        derivative = 0 if self._last is None else (error - self._last) / dt
        self._last = error
        u = kp * error + ki * self._integral + kd * derivative
        return u if self.limit is None else np.clip(u, -self.limit, self.limit)


def link(angle, length):
    c, s = math.cos(angle), math.sin(angle)
    return np.block([[np.array([[c, -s], [s, c]]), np.array([[length * c], [length * s]])], [np.zeros((1, 2)), 1]])


def arm(gains, target, steps):
    joints = [PID(*row, limit=20.0) for row in gains]
    q, dq, dt = np.zeros(2), np.zeros(2), 0.01
    pending = deque([np.zeros(2)] * 3, maxlen=3)
    cost = 0
    for _ in range(steps):
        torque = pending[0]
        pending.append(np.array([pid(e, dt) for pid, e in zip(joints, target - q)]))
        c2 = np.cos(q[1])
        M = np.array([[3 + 2 * c2, 1 + c2], [1 + c2, 1.2]])
        dq += dt * np.linalg.solve(M, torque - 0.5 * dq)
        q += dt * dq
        tip = np.linalg.multi_dot([link(q[0], 1.0), link(q[1], 0.7), np.r_[0, 0, 1]])
        cost += dt * (np.linalg.norm(tip[:2] - (1.2, 0.9)) + 1e-3 * torque @ torque)
    return cost


# --- signal processing: an equaliser fitted by its Welch spectrum


def peaking(f0, gain_db, Q, fs):
    A = 10 ** (gain_db / 40)
    w0 = 2 * math.pi * f0 / fs
    alpha = math.sin(w0) / (2 * Q)
    b = [1 + alpha * A, -2 * math.cos(w0), 1 - alpha * A]
    a = [1 + alpha / A, -2 * math.cos(w0), 1 - alpha / A]
    return np.array(b) / a[0], np.array(a) / a[0]


def welch(x, size=64, overlap=0.5, window="hann"):
    windows = {"hann": np.hanning, "hamming": np.hamming, "rect": np.ones}
    try:
        w = windows[window.lower()](size)
    except KeyError:
        raise ValueError(f"unknown window {window!r}") from None
    hop = int(round(size * (1 - overlap)))
    frames = np.lib.stride_tricks.sliding_window_view(x, size)[::hop]
    frames = frames - frames.mean(axis=-1, keepdims=True)
    return (np.abs(np.fft.rfft(frames * w)) ** 2).mean(0) / np.sum(w**2)


def equaliser(bands, x, wanted, fs=8000):
    y = np.atleast_1d(x).astype(np.float64)
    for band in bands:
        y = signal.lfilter(*peaking(fs=fs, **band), y)
    freqs = np.fft.rfftfreq(64, d=1 / fs)
    keep = (freqs > 100) & (freqs < 3500)
    level = 10 * np.log10(welch(y) + np.finfo(float).eps)
    return np.sqrt(np.mean(np.square(level - wanted)[keep]))


# --- geophysics: a magnetotelluric sounding of a layered earth

MU0 = 4e-7 * np.pi


def impedance(resistivities, thicknesses, frequency):
    import cmath

    omega = 2 * np.pi * frequency
    n = len(resistivities)
    Z = [None] * n
    Z[-1] = cmath.sqrt(1j * omega * MU0 * resistivities[-1])
    for j in range(n - 2, -1, -1):
        k = cmath.sqrt(1j * omega * MU0 / resistivities[j])
        w = k * resistivities[j]
        r = (w - Z[j + 1]) / (w + Z[j + 1]) * cmath.exp(-2 * k * thicknesses[j])
        Z[j] = w * (1 - r) / (1 + r)
    return Z[0]


def sounding(model, thicknesses, data, smoothing=0.1):
    if len(model) != len(thicknesses) + 1:
        raise ValueError("need one more resistivity than thicknesses")
    rows = []
    for f in np.logspace(-2, 2, num=len(data)):
        Z = impedance(np.exp(model), thicknesses, f)
        rows.append((math.log10(abs(Z) ** 2 / (2 * np.pi * f * MU0)), math.degrees(math.atan2(Z.imag, Z.real))))
    rho, phase = map(np.array, zip(*rows))
    misfit = np.c_[rho, phase] - data
    misfit /= [0.05, 2.0]
    D = np.diff(np.eye(len(model)), axis=0)
    return special.huber(1.5, misfit).sum() + smoothing * np.linalg.norm(D @ model) ** 2


# --- phylogenetics: Felsenstein's pruning under HKY

BASES = "ACGT"
ALIGNMENT = {"human": "ACGTTGCA-A", "chimp": "ACGTTGCGTA", "gorilla": "ACCTTGCATA", "orang": "TCGTAGCATG"}


class Node:
    def __init__(self, name=None, length=0.0, children=()):
        self.name, self.length, self.children = name, length, list(children)

    @property
    def is_leaf(self):
        return not self.children


def hky(kappa, freqs):
    Q = np.tile(freqs, (4, 1))
    for a, b in ("AG", "GA", "CT", "TC"):
        Q[BASES.index(a), BASES.index(b)] *= kappa
    np.fill_diagonal(Q, 0)
    Q[np.diag_indices_from(Q)] = -Q.sum(1)
    return Q / -np.dot(freqs, Q.diagonal())


def partials(node, Q):
    if node.is_leaf:
        return np.array([[float(ch in (b, "-")) for b in BASES] for ch in ALIGNMENT[node.name]])
    return np.prod([partials(c, Q) @ linalg.expm(Q * c.length).T for c in node.children], axis=0)


def phylogeny(lengths, kappa, logits):
    tips = {name: Node(name, t) for name, t in zip(ALIGNMENT, lengths)}
    inner = Node(length=lengths[4], children=[tips["human"], tips["chimp"]])
    root = Node(children=[inner, tips["gorilla"], tips["orang"]])
    freqs = special.softmax(logits)
    sites = [np.log(partials(root, rate * hky(kappa, freqs)) @ freqs) for rate in (0.3, 1.0, 1.7)]
    return -special.logsumexp(sites, axis=0, b=1 / 3).sum()


# --- power grids: Newton's power flow, and the cost of a dispatch

LINES = [
    {"ends": (0, 1), "r": 0.02, "x": 0.06, "b": 0.03},
    {"ends": (0, 2), "r": 0.08, "x": 0.24},
    {"ends": (1, 2), "r": 0.06, "x": 0.18, "b": 0.02},
    {"ends": (2, 3), "r": 0.01, "x": 0.03},
]


def admittance(lines):
    n = 1 + max(max(line["ends"]) for line in lines)
    Y = np.zeros((n, n), complex)
    for line in lines:
        y = 1 / complex(line["r"], line["x"])
        Y[np.ix_(line["ends"], line["ends"])] += y * np.array([[1, -1], [-1, 1]]) + 0.5j * line.get("b", 0) * np.eye(2)
    return Y


def dispatch(generation, load, verbose=False):
    Y = admittance(LINES)
    pq = [i for i in range(len(Y)) if i not in {0}]
    V = np.ones(len(Y), dtype=np.complex128)
    wanted = np.insert(generation, 0, 0) - load
    converged, iteration = False, 0
    while not converged and iteration < 20:
        iteration += 1
        current = Y @ V
        mismatch = (V * current.conj() - wanted)[pq]
        dVm = np.diag(V) @ np.conj(Y @ np.diag(V / abs(V))) + np.diag(current.conj() * V / abs(V))
        dVa = 1j * np.diag(V) @ np.conj(np.diag(current) - Y @ np.diag(V))
        J = np.hstack([d[pq][:, pq] for d in (dVa, dVm)])
        da, dm = np.split(-np.linalg.solve(np.r_[J.real, J.imag], np.r_[mismatch.real, mismatch.imag]), 2)
        V[pq] = (abs(V[pq]) + dm) * np.exp(1j * (np.angle(V[pq]) + da))
        converged = np.linalg.norm(mismatch, np.inf) < 1e-12
        if verbose:
            print(f"{iteration:3d} {abs(mismatch).max():.2e}")
    slack = (V[0] * np.conj(Y[0] @ V)).real
    return (
        np.poly1d([4.0, 20.0, 0.0])(slack) + 25 * generation @ generation + 1e3 * np.sum((abs(V) - 1).clip(max=0) ** 2)
    )


# --- climate: a diffusive energy balance with ice

DEFAULTS = {"A": 210.0, "B": 2.0, "D": 0.55, "S0": 1365.0, "albedo": {"ice": 0.62, "open": 0.3}}


def energy_balance(overrides, observed, years=3):
    p = {**DEFAULTS, **overrides}
    unknown = set(overrides) - set(DEFAULTS)
    if unknown:
        raise KeyError(", ".join(sorted(unknown)))
    n = observed.shape[0]
    edges = np.linspace(-1, 1, n + 1)
    x = np.convolve(edges, [0.5, 0.5], mode="valid")
    sun = p["S0"] / 4 * (1 - 0.48 * special.eval_legendre(2, x))
    k = p["D"] * (1 - edges**2) / np.ptp(edges[:2]) ** 2
    dt, capacity = 1 / 12, 9.8
    bands = np.zeros((3, n))
    bands[0, 1:] = bands[2, :-1] = -k[1:-1]
    bands[1] = capacity / dt + p["B"] + k[:-1] + k[1:]
    T = 12 - 30 * (x**2 - 1 / 3)
    means = []
    for step in range(12 * years):
        year, month = divmod(step, 12)
        season = 1 + 0.4 * x * np.sin(2 * np.pi * month / 12)
        albedo = np.interp(T, [-12, -2], [p["albedo"]["ice"], p["albedo"]["open"]])
        T = linalg.solve_banded((1, 1), bands, capacity / dt * T + sun * season * (1 - albedo) - p["A"])
        if year == years - 1:
            means += [T]
    return np.nanmean((np.mean(means, axis=0) - observed) ** 2, where=np.isfinite(observed))


def _r(*shape):
    return np.random.default_rng(1).random(shape)


CASES = [
    dict(
        name="epidemic",
        fn=epidemic,
        wrt=[0],
        args=lambda: ({"beta": 0.2, "sigma": 0.3, "gamma": 0.2}, 1 + _r(3, 3), [1000, 3000, 2000], np.arange(25) // 2),
    ),
    dict(
        name="exoplanets",
        fn=exoplanets,
        wrt=[0],
        args=lambda: (
            np.array([12.3, 5, 0.2, 40, 1, 45.6, 3, 0.4, 100, 7, 0.5]),
            100 * _r(30),
            6 * _r(30)[::-1] - 3,
            1 + _r(30),
            np.arange(30) % 3,
        ),
    ),
    dict(
        name="kinetics",
        fn=kinetics,
        wrt=[0, 1, 2],
        args=lambda: (
            np.array([3.0, 2.5, 3.2, 2.0]),
            np.array([18.0, 20, 21, 19]),
            320.0,
            np.linspace(0, 5, 20),
            0.4 * _r(20),
        ),
    ),
    dict(
        name="population",
        fn=population,
        wrt=[0],
        args=lambda: (np.array([-0.5, 0.5, 0.8, 0.8, 0.6, 0.2]), 1 + (30 * _r(2, 20)).astype(int)),
    ),
    dict(name="arm", fn=arm, wrt=[0], args=lambda: (np.array([[15.0, 1, 4], [9, 0.5, 2]]), np.array([0.4, 0.7]), 60)),
    dict(
        name="equaliser",
        fn=equaliser,
        wrt=[0],
        args=lambda: (
            [dict(f0=500.0, gain_db=4.0, Q=1.0), dict(f0=2000.0, gain_db=-3.0, Q=2.0)],
            _r(400) - 0.5,
            -10 - _r(33),
        ),
    ),
    dict(
        name="sounding",
        fn=sounding,
        wrt=[0, 1],
        args=lambda: (np.log([100.0, 10, 300, 50]), np.array([500.0, 1000, 3000]), _r(9, 2) * [1, 20] + [1, 35]),
    ),
    dict(name="phylogeny", fn=phylogeny, wrt=[0, 1, 2], args=lambda: (0.05 + 0.2 * _r(5), 2.5, _r(4))),
    dict(
        name="dispatch",
        fn=dispatch,
        wrt=[0],
        args=lambda: (np.array([0.4, 0.1, 0.2]), np.array([0, 0.2 + 0.1j, 0.45 + 0.15j, 0.4 + 0.05j])),
    ),
    dict(
        name="energy_balance",
        fn=energy_balance,
        wrt=[0],
        args=lambda: ({"A": 208.0, "D": 0.6}, 25 - 40 * np.linspace(-1, 1, 12) ** 2),
    ),
]
