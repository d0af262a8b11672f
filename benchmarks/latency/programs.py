"""The programs. As a script, it prints the seconds of one first call or import, and a checksum of the answer."""

import sys
import time

import numpy as np


def two_floats(a, b):
    return a * b + 1.0


def two_small_arrays(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def smoothing(u):
    for _ in range(20):
        u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])
    return np.sum(u * u)


def _swing(y, p):
    return np.array([y[1], -p[0] * np.sin(y[0]) - p[1] * y[1]])


def pendulum(p, dt=0.01):
    y, misfit = np.array([1.0, 0.0]), 0.0
    for step in range(50):
        a = _swing(y, p)
        b = _swing(y + dt / 2 * a, p)
        c = _swing(y + dt / 2 * b, p)
        y = y + dt / 6 * (a + 2 * b + 2 * c + _swing(y + dt * c, p))
        misfit += (y[0] - np.cos(step * dt)) ** 2
    return misfit


def network(weights):
    w = weights.reshape(2, 6, 6)
    logits = np.tanh(np.cos(np.arange(60.0)).reshape(10, 6) @ w[0]) @ w[1]
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(shifted).sum(axis=1)) - shifted[:, 0])


def start():
    return np.linspace(0.1, 1.0, 72)


if __name__ == "__main__":
    kind, name = sys.argv[1:]
    if kind == "import":
        began = time.perf_counter()
        __import__(name)
        print(time.perf_counter() - began, 0.0)
    else:
        import tanjit

        x, began = start(), time.perf_counter()
        value, gradient = tanjit.value_and_grad(globals()[name])(x)
        print(time.perf_counter() - began, value + gradient @ x)
