"""Find the stiffest beam that a given amount of material can make.

This is topology optimisation by SIMP. The finite elements are plain NumPy and SciPy, and `tj.value_and_grad` replaces
the sensitivities that one would otherwise derive by hand, through the solve, the penalty and the filter.

    python examples/topology.py [plot.png]
"""

import sys
import time

import numpy as np
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

import tanjit as tj

Array = NDArray[np.float64]

VOLUME, PENALTY, VOID, POISSON = 0.4, 3.0, 1e-9, 0.3
MOVE = 0.2
"""The most that a density changes in one iteration."""
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness() -> Array:
    """Of a unit square in plane stress, by Gauss's rule."""
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    signs, total = 2 * CORNERS - 1, np.zeros((8, 8))
    for point in signs / np.sqrt(3):
        along_x, along_y = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = along_x, along_y, along_y, along_x
        total += strain.T @ elasticity @ strain / 4
    return total


class Beam:
    """The right half of a beam that rests on its ends, and is pressed down in the middle of its top."""

    def __init__(self, length: int, height: int) -> None:
        nodes = np.arange((length + 1) * (height + 1)).reshape(length + 1, height + 1)
        corners = np.stack([nodes[i : length + i, j : height + j].ravel() for i, j in CORNERS], axis=1)
        unknowns = (2 * corners[:, :, None] + [0, 1]).reshape(-1, 8)
        self.rows, self.columns = np.repeat(unknowns, 8, axis=1).ravel(), np.tile(unknowns, 8).ravel()
        self.element = element_stiffness().ravel()
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[0, -1] + 1] = -1
        self.free = np.setdiff1d(np.arange(2 * nodes.size), [*(2 * nodes[0]), 2 * nodes[-1, 0] + 1])
        weights = [1.0, 2.0, 3.0, 2.0, 1.0]
        blur = sp.kron(*(sp.diags_array(weights, offsets=range(-2, 3), shape=(n, n)) for n in (length, height)))
        self.filter = (sp.diags_array(1 / blur.sum(axis=1)) @ blur).tocsr()


def compliance(design: Array, beam: Beam) -> float:
    """The work that the load does. Densities between 0 and 1 are made to give little stiffness for their weight."""
    stiffness = VOID + (beam.filter @ design) ** PENALTY
    values = np.outer(stiffness, beam.element).ravel()
    matrix = sp.coo_array((values, (beam.rows, beam.columns)), shape=(len(beam.load),) * 2).tocsc()
    load = beam.load[beam.free]
    return load @ spsolve(matrix[beam.free][:, beam.free], load)


OBJECTIVE = tj.value_and_grad(compliance)


def improved(design: Array, gradient: Array, beam: Beam) -> Array:
    """By the optimality criterion: material goes where it does the most, at the price that keeps the volume."""
    benefit = np.sqrt(np.maximum(-gradient, 0) / beam.filter.sum(axis=0))

    def at(log_price: float) -> Array:
        return np.clip(
            design * benefit * np.exp(-log_price), np.maximum(design - MOVE, 0), np.minimum(design + MOVE, 1)
        )

    return at(brentq(lambda log_price: np.mean(beam.filter @ at(log_price)) - VOLUME, -30, 30))


def plot(densities: Array, history: list[float], filename: str) -> None:
    figure = Figure(figsize=(10, 2.3), layout="constrained")
    picture, progress = figure.subplots(1, 2, width_ratios=(3.2, 1))
    picture.imshow(np.concatenate([densities[::-1], densities]).T, cmap="Greys", origin="lower", vmin=0, vmax=1)
    picture.set(title="The beam", xticks=[], yticks=[])
    progress.plot(history)
    progress.set(xlabel="Iteration", ylabel="Compliance", ylim=(0, None))
    figure.savefig(filename, dpi=90)


def main(filename: str = "topology.png", shape: tuple[int, int] = (75, 25), iterations: int = 40) -> None:
    beam, design, history = Beam(*shape), np.full(shape, VOLUME).ravel(), []
    start = time.perf_counter()
    for _ in range(iterations):
        value, gradient = OBJECTIVE(design, beam)
        history.append(value)
        design = improved(design, gradient, beam)
    seconds = time.perf_counter() - start
    print(f"{iterations} gradients by {design.size} densities took {seconds:.1f} s, compiling included")
    print(f"Compliance: {history[0]:.1f} at first, {history[-1]:.1f} at last")
    plot((beam.filter @ design).reshape(shape), history, filename)
    print(f"Saved the plot as {filename}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
