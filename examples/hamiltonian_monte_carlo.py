"""Sample the posterior of a pendulum's length and release angle by Hamiltonian Monte Carlo.

The whole sampler is one compiled call: it takes the gradient of a simulation inside its own loops, and draws from
NumPy's generator. The readings are simulated. The plot compares the draws with the posterior worked out on a grid.

    python examples/hamiltonian_monte_carlo.py [plot.png]
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import tanjit as tj

Array = NDArray[np.float64]

GRAVITY, FRICTION, DT, STEPS_PER_READING, READINGS, NOISE = 9.81, 0.2, 0.02, 15, 16, 0.35
TRUTH = np.array([1.0, 2.0])
PRIOR_MEAN, PRIOR_WIDTH = np.array([1.1, 1.8]), np.array([0.3, 0.5])


def swing(length: float, angle: float) -> Array:
    """The angle at every step, after release from rest."""
    angles, speed = np.empty(READINGS * STEPS_PER_READING), 0.0
    for step in range(len(angles)):
        angles[step] = angle
        speed -= DT * (GRAVITY / length * np.sin(angle) + FRICTION * speed)
        angle += DT * speed
    return angles


def log_posterior(parameters: Array, readings: Array) -> float:
    errors = swing(parameters[0], parameters[1])[::STEPS_PER_READING] - readings
    return -0.5 * (np.sum((errors / NOISE) ** 2) + np.sum(((parameters - PRIOR_MEAN) / PRIOR_WIDTH) ** 2))


@tj.jit
def sample(
    log_density: Callable[[Array], float], x: Array, step: float, leaps: int, count: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """The draws, and the share of proposals that were accepted."""
    evaluate = tj.value_and_grad(log_density)
    draws, accepted = np.empty((count, len(x))), 0
    height, gradient = evaluate(x)
    for k in range(count):
        momentum = rng.standard_normal(len(x))
        energy = momentum @ momentum / 2 - height
        y, new_height, new_gradient = x, height, gradient
        # A path of varying length can't keep returning to where it began.
        h = step * rng.uniform(0.5, 1.5)
        for _ in range(leaps):
            momentum += h / 2 * new_gradient
            y = y + h * momentum
            new_height, new_gradient = evaluate(y)
            momentum += h / 2 * new_gradient
        if np.log(rng.random()) < energy - (momentum @ momentum / 2 - new_height):
            x, height, gradient = y, new_height, new_gradient
            accepted += 1
        draws[k] = x
    return draws, accepted / count


def observe(rng: np.random.Generator) -> Array:
    return swing(*TRUTH)[::STEPS_PER_READING] + rng.normal(0, NOISE, READINGS)


def on_a_grid(readings: Array) -> tuple[Array, Array]:
    """Points, by rows and columns, and the probability of each."""
    points = np.stack(np.meshgrid(np.linspace(0.6, 1.5, 150), np.linspace(1.2, 2.7, 150)), axis=-1)
    heights = tj.vmap(log_posterior, in_axes=(0, None))(points.reshape(-1, 2), readings).reshape(points.shape[:2])
    density = np.exp(heights - heights.max())
    return points, density / density.sum()


def plot(draws: Array, readings: Array, points: Array, mass: Array, filename: str) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    posterior, fit = figure.subplots(1, 2)
    ranked = np.sort(mass, axis=None)
    levels = ranked[np.searchsorted(np.cumsum(ranked), [0.05, 0.5])]
    posterior.plot(*draws.T, ".", markersize=2, alpha=0.4, label="Draws")
    posterior.contour(points[..., 0], points[..., 1], mass, levels, colors="k", linewidths=1)
    posterior.plot([], [], "k", linewidth=1, label="50% and 95%, on a grid")
    posterior.plot(*TRUTH, "X", color="tab:red", label="Truth")
    posterior.set(title="Posterior", xlabel="Length (m)", ylabel="Release angle (rad)")
    posterior.legend(frameon=False)
    times = DT * np.arange(READINGS * STEPS_PER_READING)
    for draw in draws[:: len(draws) // 30]:
        fit.plot(times, swing(*draw), color="tab:blue", alpha=0.2, linewidth=1)
    fit.errorbar(times[::STEPS_PER_READING], readings, NOISE, fmt="ko", markersize=3, linewidth=1)
    fit.set(title="Readings, and the swings of some draws", xlabel="Time (s)", ylabel="Angle (rad)")
    figure.savefig(filename, dpi=90)


def main(filename: str = "hamiltonian_monte_carlo.png", count: int = 4000) -> None:
    rng = np.random.default_rng(1)
    readings, leaps, warm_up = observe(rng), 12, 200
    start = time.perf_counter()
    draws, acceptance = sample(
        partial(log_posterior, readings=readings), PRIOR_MEAN, 0.015, leaps, warm_up + count, rng
    )
    seconds = time.perf_counter() - start
    print(f"{leaps * len(draws)} gradients took {seconds:.1f} s, compiling included; {acceptance:.0%} accepted\n")

    draws, (points, mass) = draws[warm_up:], on_a_grid(readings)
    mean = np.tensordot(mass, points)
    width = np.sqrt(np.tensordot(mass, (points - mean) ** 2))
    print(f"{'':<8}{'sampled':>16}{'on a grid':>18}")
    for k, name in enumerate(("length", "angle")):
        print(f"{name:<8}{draws[:, k].mean():8.3f} ± {draws[:, k].std():.3f}{mean[k]:10.3f} ± {width[k]:.3f}")
    plot(draws, readings, points, mass, filename)
    print(f"\nSaved the plot as {filename}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
