"""JAX ports of eleven simulations, in float64, by the names that their corpus gives them.

Each keeps its program's algorithm, and is written as a user of JAX would for speed: whole-array statements in place of
loops over elements, `scan` over time, and the short axis first. A step is under `jax.checkpoint` where that is faster
or its tape would take several GB. Ints are static.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

jax.config.update("jax_enable_x64", True)
_recomputed = partial(jax.checkpoint, prevent_cse=False)


def _repeat(step: Callable[[Any], Any], state: Any, count: int) -> Any:
    return lax.scan(lambda state, _: (step(state), None), state, length=count)[0]


def _in_segments(step: Callable[[Any, Array], Any], state: Any, count: int) -> Any:
    """`step(state, k)` for each `k` below `count`, with a tape of about twice the root of that many states."""
    length = max(k for k in range(1, math.isqrt(count) + 1) if count % k == 0)

    def segment(state: Any, ks: Array) -> Any:
        return lax.scan(lambda state, k: (step(state, k), None), state, ks)

    return lax.scan(_recomputed(segment), state, jnp.arange(count).reshape(-1, length))[0]


def shallow_water(depth: Array, steps: int) -> Array:
    def down(x: Array) -> Array:
        return x[2:, 1:-1] - x[:-2, 1:-1]

    def across(x: Array) -> Array:
        return x[1:-1, 2:] - x[1:-1, :-2]

    @_recomputed
    def step(state: Any) -> Any:
        h, u, v = state
        u -= jnp.pad(0.05 * (down(h) + u[1:-1, 1:-1] * down(u)), 1)
        v -= jnp.pad(0.05 * (across(h) + v[1:-1, 1:-1] * across(v)), 1)
        return h - jnp.pad(0.05 * (down(h * u) + across(h * v)), 1), u, v

    still = jnp.zeros_like(depth)
    return jnp.sum((_repeat(step, (1 + 0.1 * depth, still, still), steps)[0] - 1.05) ** 2)


def heat_in_a_block(conductivity: Array, steps: int) -> Array:
    inside = slice(1, -1)
    rate = 0.15 * conductivity[inside, inside, inside]

    def step(t: Array) -> Array:
        around = sum(
            t[tuple(side if k == axis else inside for k in range(3))]
            for axis in range(3)
            for side in (slice(-2), slice(2, None))
        )
        return t + jnp.pad(rate * (around - 6 * t[inside, inside, inside]), 1)

    return jnp.sum(_repeat(step, jnp.zeros_like(conductivity).at[0].set(1), steps) ** 2)


def lattice_gas(density: Array, steps: int) -> Array:
    velocities = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    weights = [(16, 4, 1)[abs(x) + abs(y)] / 36 for x, y in velocities]

    @_recomputed
    def step(planes: list[Array]) -> list[Array]:
        planes = [jnp.roll(f, c, (0, 1)) for f, c in zip(planes, velocities)]
        rho = sum(planes)
        ux, uy = (sum(c[axis] * f for f, c in zip(planes, velocities) if c[axis]) / rho for axis in (0, 1))
        rest = 1 - 1.5 * (ux**2 + uy**2)
        alongs = [3 * (x * ux + y * uy) for x, y in velocities]
        return [f + (rho * w * (rest + a + 0.5 * a**2) - f) / 0.8 for f, w, a in zip(planes, weights, alongs)]

    return jnp.sum(sum(_repeat(step, [w * (1 + 0.1 * density) for w in weights], steps)) ** 2)


def pipe_friction(roughness: Array, reynolds: Array) -> Array:
    """JAX has no reverse mode for a `while_loop`. But the pipes are independent, so one tangent serves them all.

    `lax.custom_root` would be faster, but gives the root's derivative, which is not quite that of the iterations.
    """

    def loss(roughness: Array, reynolds: Array) -> Array:
        def improve(state: Any) -> Any:
            new = -2 * jnp.log10(roughness / 3.7 + 2.51 * state[0] / reynolds)
            return new, lax.stop_gradient(jnp.abs(new - state[0]))

        return lax.while_loop(lambda state: state[1] > 1e-11, improve, (7.0, 1.0))[0] ** -2

    def of_each(roughness: Array) -> Array:
        return jax.vmap(loss)(roughness, reynolds)

    losses = jax.custom_jvp(of_each)

    @losses.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        values, derivatives = jax.jvp(of_each, primals, (jnp.ones_like(primals[0]),))
        return values, derivatives * tangents[0]

    return jnp.sum(losses(roughness))


def membrane(start: Array, triangles: Array, steps: int) -> Array:
    corners = triangles.T

    @_recomputed
    def step(z: Array) -> Array:
        a, b, c = z.at[corners].get(mode="promise_in_bounds", wrap_negative_indices=False)
        p, q = b - a, c - a
        pulls = 0.05 * lax.rsqrt(1 + p * p + q * q) * jnp.stack([p + q, -p, -q])
        return z.at[corners].add(pulls, mode="promise_in_bounds", wrap_negative_indices=False)

    return jnp.sum(_repeat(step, start, steps) ** 2)


def plasma(start: Array, cells: int, steps: int) -> Array:
    @_recomputed
    def step(state: Any) -> Any:
        x, v = state
        whole = jnp.floor(x)
        w, left = x - whole, whole.astype(jnp.int32) % cells
        right = (left + 1) % cells
        charge = jnp.zeros(cells).at[left].add(1 - w).at[right].add(w)
        field = jnp.cumsum(charge * cells / len(x) - 1)
        v += 0.01 * ((1 - w) * field[left] + w * field[right])
        return x + 0.1 * v, v

    return jnp.mean(_repeat(step, (start * cells, jnp.zeros_like(start)), steps)[1] ** 2)


def factorise(matrix: Array) -> Array:
    """Only the pivots' rows are taped. What the updates leave below the diagonal is never used."""

    def eliminate(k: Array, a: Array) -> Array:
        row = a[k]
        return a - jnp.outer(jnp.where(jnp.arange(len(a)) > k, row / row[k], 0), row)

    return jnp.sum(jnp.triu(lax.fori_loop(0, len(matrix), eliminate, matrix + matrix.T)) ** 2) / matrix.size


def orthogonalise(matrix: Array) -> Array:
    def project(state: Any, k: Array) -> Any:
        a, total = state
        norm = jnp.linalg.norm(a[k])
        unit = a[k] / norm
        return a - jnp.outer(jnp.where(jnp.arange(len(a)) > k, a @ unit, 0), unit), total + jnp.log(norm)

    return _in_segments(project, (matrix, jnp.zeros(())), len(matrix))[1]


def clusters(position: Array) -> Array:
    """Each particle meets the next half of them round a ring, so that no pair is worked out twice."""
    n, columns = len(position), list(position.T)
    rings = [jnp.tile(x, 2) for x in columns]

    @_recomputed
    def apart(by: Array) -> Array:
        squared = 0.5 + sum((x - lax.dynamic_slice_in_dim(ring, by, n)) ** 2 for x, ring in zip(columns, rings))
        energy = jnp.where(squared < 9, (squared**-3 - 2 / squared) * (9 - squared) ** 2, 0)
        return jnp.sum(energy) * jnp.where(2 * by == n, 0.5, 1)

    return jnp.sum(lax.map(apart, jnp.arange(1, n // 2 + 1)))


def epidemics(rates: Array, days: int) -> Array:
    def ensemble_member(contact: Array, onset: Array, recovery: Array) -> Array:
        def change(y: Any) -> Any:
            infected = contact * y[0] * y[2]
            return -infected, infected - onset * y[1], onset * y[1] - recovery * y[2]

        @_recomputed
        def day(state: Any) -> Any:
            y, total = state
            ks = [change(y)]
            for fraction in (0.25, 0.25, 0.5):
                ks.append(change([x + fraction * k for x, k in zip(y, ks[-1])]))
            y = [x + (k1 + 2 * k2 + 2 * k3 + k4) / 12 for x, k1, k2, k3, k4 in zip(y, *ks)]
            return y, total + y[2] ** 2

        return _repeat(day, ([0.99, 0.0, 0.01], 0.0), days)[1]

    return jnp.mean(jax.vmap(ensemble_member)(*rates.T))


def light_in_fibre(amplitude: Array, steps: int) -> Array:
    k = np.fft.fftfreq(len(amplitude))
    spread = jnp.exp(-2j * (k[:, None] ** 2 + k**2))

    def step(field: Array) -> Array:
        field = jnp.fft.ifft2(jnp.fft.fft2(field) * spread)
        phase = 0.05 * (field.real**2 + field.imag**2)
        return field * lax.complex(jnp.cos(phase), jnp.sin(phase))

    return jnp.mean(jnp.abs(_repeat(step, amplitude.astype(complex), steps)) ** 4)


PORTS = {
    port.__name__: port
    for port in (
        *(shallow_water, heat_in_a_block, lattice_gas, pipe_friction, membrane, plasma),
        *(factorise, orthogonalise, clusters, epidemics, light_in_fibre),
    )
}
