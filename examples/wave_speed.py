"""Recover the speed of sound in the ground between two boreholes, from the traces that shots in one leave in the other.

This is full-waveform inversion. The solver is plain NumPy that updates its fields in place, and `tj.value_and_grad`
replaces the adjoint solver that one would otherwise write by hand. The traces are simulated, with noise added.

    python examples/wave_speed.py [plot.png]
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize

import tanjit as tj

Array = NDArray[np.float64]

# Lengths are in metres and times in milliseconds, so speeds are in km/s.
CELLS, SPACING, STEPS, DT, FREQUENCY = 64, 5.0, 170, 1.0, 0.035
EDGE = 10
"""The cells on each side that soak up what reaches them. The boreholes run just inside."""
SHOTS, RECEIVERS = np.arange(EDGE + 2, CELLS - EDGE, 8), slice(EDGE, CELLS - EDGE, 2)
BACKGROUND, NOISE, SMOOTHING = 2.0, 0.002, 0.02

DEPTH, ACROSS = SPACING * (np.indices((CELLS, CELLS)) - EDGE)
_inward = np.minimum(np.arange(CELLS), np.arange(CELLS)[::-1])
_soak = np.exp(-0.25 * np.maximum(1 - _inward / EDGE, 0) ** 2)
DAMPING = np.outer(_soak, _soak)


def true_speed() -> Array:
    """A fast body above a slow one."""

    def body(depth: float, across: float) -> Array:
        return np.exp(-((DEPTH - depth) ** 2 + (ACROSS - across) ** 2) / 28.0**2)

    return BACKGROUND + 0.25 * body(70, 85) - 0.2 * body(145, 130)


def ricker(t: float) -> float:
    phase = (np.pi * (FREQUENCY * t - 1)) ** 2
    return (1 - 2 * phase) * np.exp(-phase)


def record(speed: Array, shot: int) -> Array:
    """The pressure at each receiver and step, by leapfrog on the wave equation."""
    courant = (speed[1:-1, 1:-1] * DT / SPACING) ** 2
    pressure, change = np.zeros_like(speed), np.zeros_like(speed)
    traces = []
    for step in range(STEPS):
        neighbours = pressure[:-2, 1:-1] + pressure[2:, 1:-1] + pressure[1:-1, :-2] + pressure[1:-1, 2:]
        change[1:-1, 1:-1] += courant * (neighbours - 4 * pressure[1:-1, 1:-1])
        change[shot, EDGE] += 0.2 * ricker(step * DT)
        change *= DAMPING
        pressure += change
        traces.append(pressure[RECEIVERS, -EDGE - 1].copy())
    return np.array(traces)


def misfit(speed: Array, recorded: Array) -> float:
    """The squared error of the traces, and a price on roughness."""
    total = SMOOTHING * (np.sum(np.diff(speed, axis=0) ** 2) + np.sum(np.diff(speed, axis=1) ** 2))
    for shot, traces in zip(SHOTS, recorded):
        total += np.sum((record(speed, shot) - traces) ** 2)
    return total


def survey(speed: Array) -> Array:
    traces = np.array([record(speed, shot) for shot in SHOTS])
    return traces + np.random.default_rng(0).normal(0, NOISE, traces.shape)


OBJECTIVE = tj.value_and_grad(lambda flat, recorded: misfit(flat.reshape(CELLS, CELLS), recorded))


def invert(recorded: Array, iterations: int = 40) -> OptimizeResult:
    """The bounds keep the time step stable."""
    start, options = np.full(CELLS**2, BACKGROUND), {"maxiter": iterations}
    return minimize(OBJECTIVE, start, (recorded,), "L-BFGS-B", jac=True, bounds=[(1, 3)] * len(start), options=options)


def plot(found: Array, recorded: Array, filename: str) -> None:
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    *maps, trace = figure.subplots(1, 3, width_ratios=(1, 1, 1.3))
    inside = (slice(EDGE - 1, 1 - EDGE),) * 2
    for axes, speed, title in zip(maps, (true_speed(), found), ("True", "Recovered")):
        image = axes.pcolormesh(ACROSS[inside], DEPTH[inside], speed[inside], cmap="RdBu_r", vmin=1.75, vmax=2.25)
        axes.plot(ACROSS[SHOTS, EDGE], DEPTH[SHOTS, EDGE], "k*")
        axes.plot(ACROSS[RECEIVERS, -EDGE - 1], DEPTH[RECEIVERS, -EDGE - 1], "k<", markersize=3)
        axes.set(title=title, xlabel="From shots to receivers (m)", aspect="equal")
        axes.invert_yaxis()
    maps[0].set_ylabel("Depth (m)")
    figure.colorbar(image, ax=maps, label="Speed (km/s)")
    shot, receiver, times = 1, 7, DT * np.arange(STEPS)
    trace.plot(times, recorded[shot, :, receiver], ".", color="0.5", markersize=4, label="Recorded")
    for speed, label in ((np.full_like(found, BACKGROUND), "First guess"), (found, "Recovered")):
        trace.plot(times, record(speed, SHOTS[shot])[:, receiver], label=label)
    trace.set(title="One trace", xlabel="Time (ms)", ylabel="Pressure", xlim=(80, times[-1]))
    trace.legend(frameon=False)
    figure.savefig(filename, dpi=90)


def main(filename: str = "wave_speed.png", iterations: int = 40) -> None:
    truth = true_speed()
    recorded = survey(truth)
    start = time.perf_counter()
    result = invert(recorded, iterations)
    seconds, found = time.perf_counter() - start, result.x.reshape(CELLS, CELLS)
    print(f"{result.nfev} gradients by {CELLS**2} speeds took {seconds:.1f} s, compiling included")
    before, after = (np.sqrt(np.mean((speed - truth)[EDGE:-EDGE, EDGE:-EDGE] ** 2)) for speed in (BACKGROUND, found))
    print(f"RMS error between the boreholes, in m/s: {1e3 * before:.1f} at first, {1e3 * after:.1f} at last")
    plot(found, recorded, filename)
    print(f"Saved the plot as {filename}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
