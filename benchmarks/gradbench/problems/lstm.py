"""The loss of a stack of LSTM layers, with diagonal weights, that predicts the bits of each next character."""

import numpy as np

import tanjit as tj
from benchmarks.gradbench.problems import Array


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def layer(weight: Array, bias: Array, hidden: Array, cell: Array, x: Array) -> tuple[Array, Array]:
    forget = sigmoid(x * weight[0] + bias[0])
    admit = sigmoid(hidden * weight[1] + bias[1])
    emit = sigmoid(x * weight[2] + bias[2])
    change = np.tanh(hidden * weight[3] + bias[3])
    cell = cell * forget + admit * change
    return emit * np.tanh(cell), cell


def objective(main: Array, extra: Array, start: Array, sequence: Array) -> float:
    """Rows of `main` are a layer's weights and then its biases, and those of `start` its hidden state and its cell."""
    steps, bits = len(sequence) - 1, sequence.shape[1]
    gates, state = main.reshape(len(main), 4, bits), start.copy()
    total = 0.0
    for t in range(steps):
        x = sequence[t] * extra[0]
        for k in range(0, len(main), 2):
            x, cell = layer(gates[k], gates[k + 1], state[k], state[k + 1], x)
            state[k], state[k + 1] = x, cell
        scores = x * extra[1] + extra[2]
        # The 2 is part of the problem as it is posed.
        total += np.sum(sequence[t + 1] * (scores - np.log(np.sum(np.exp(scores)) + 2)))
    return -total / (steps * bits)


derivative = tj.grad(objective, argnums=(0, 1))
