"""The problems in JAX: the functions of the checkout's own tool, and ports of ours for two that it lacks.

The tool's own timings are not used, since it does not wait for results. Here all of it runs in float64.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.gradbench.workloads import PROBLEMS, Workload
from benchmarks.harness.contest import start_up

jax.config.update("jax_enable_x64", True)


def contender(
    checkout: Path, name: str, order: int, work: Workload
) -> tuple[Callable[..., Any], tuple[Any, ...], Callable[[Any], Any]]:
    """A call that waits for its result, its arguments on the device, and what makes a tool's output of the result."""
    start_up(jax.jit)
    if name in PORTS:
        function, arguments = jax.jit(PORTS[name][order]), work.arguments
        output = work.derivative_output if order else work.value_output
    else:
        sys.dont_write_bytecode = True
        sys.path.append(str(checkout / "python" / "gradbench"))
        tool = importlib.import_module(f"gradbench.tools.jax.{name}")
        prepare = getattr(tool, "prepare_input", None) or tool.prepare
        function, arguments = getattr(tool, PROBLEMS[name].functions[order]).function, (prepare(work.message),)
        output = jax.device_get
    moved = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, arguments)
    return lambda *args: jax.block_until_ready(function(*args)), jax.block_until_ready(moved), output


def _reprojection_error(camera: Any, point: Any, weight: Any, feature: Any) -> Any:
    turn, offset = camera[:3], point - camera[3:6]
    still = turn @ turn == 0
    angle = jnp.sqrt(jnp.where(still, 1.0, turn @ turn))
    axis, cosine = turn / angle, jnp.cos(angle)
    turned = offset * cosine + jnp.cross(axis, offset) * jnp.sin(angle) + axis * (axis @ offset) * (1 - cosine)
    seen = jnp.where(still, offset + jnp.cross(turn, offset), turned)
    flat = seen[:2] / seen[2]
    r2 = flat @ flat
    return weight * (camera[6] * flat * (1 + camera[9] * r2 + camera[10] * r2**2) + camera[7:9] - feature)


def _ba(cameras: Any, points: Any, weights: Any, features: Any, pairs: Any) -> Any:
    return jax.vmap(_reprojection_error)(cameras[pairs[:, 0]], points[pairs[:, 1]], weights, features), 1 - weights**2


def _ba_jacobian(cameras: Any, points: Any, weights: Any, features: Any, pairs: Any) -> Any:
    p, jacobians = len(pairs), jax.vmap(jax.jacrev(_reprojection_error, (0, 1, 2)))
    by_camera, by_point, by_weight = jacobians(cameras[pairs[:, 0]], points[pairs[:, 1]], weights, features)
    blocks = jnp.concatenate([by_camera, by_point, by_weight[..., None]], axis=2)

    def count(n: int) -> Any:
        return jnp.arange(n, dtype=jnp.int32)

    own = cameras.size + points.size + count(p)
    row = jnp.column_stack([11 * pairs[:, :1] + count(11), cameras.size + 3 * pairs[:, 1:] + count(3), own])
    return (
        jnp.append(blocks, jax.vmap(jax.grad(lambda weight: 1 - weight**2))(weights)),
        jnp.append(jnp.tile(row, 2), own),
        jnp.append(15 * count(2 * p), 30 * p + count(p + 1)),
    )


def _lstm(main: Any, extra: Any, start: Any, sequence: Any) -> Any:
    bits = sequence.shape[1]

    def layer(x: Any, own: Any) -> Any:
        (weight, bias), (hidden, cell) = own
        forget, admit, emit, change = jnp.stack([x, hidden, x, hidden]) * weight + bias
        cell = cell * jax.nn.sigmoid(forget) + jax.nn.sigmoid(admit) * jnp.tanh(change)
        hidden = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return hidden, jnp.stack([hidden, cell])

    def step(state: Any, character: Any) -> Any:
        top, state = jax.lax.scan(layer, character * extra[0], (main.reshape(-1, 2, 4, bits), state))
        return state, top

    scores = jax.lax.scan(step, start.reshape(-1, 2, bits), sequence[:-1])[1] * extra[1] + extra[2]
    return -jnp.mean(sequence[1:] * (scores - jnp.log(jnp.exp(scores).sum(axis=1, keepdims=True) + 2)))


PORTS = {"ba": (_ba, _ba_jacobian), "lstm": (_lstm, jax.grad(_lstm, (0, 1)))}
