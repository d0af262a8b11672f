"""Random programs for XLA. They pass arrays through branches, loops and lists, write through them, and index by data.

cd tests && python -m random_programs.aliasing 0 200
"""

import linecache
import random
import sys

import numpy as np

import tanjit as tj

_NAMES = "abcd"
_SIMPLE = (
    "{p} = {q}",
    "{p}, {q} = {q}, {p}",
    "{p} = np.sin({q}) + {r}",
    "{p} = {q}[::-1]",
    "{p} = {q}.copy()",
    "{p} = M[{k} % 6]",
    "{p} = M[:, {k} % 6]",
    "{p} = {q} if {test} else {r}",
    "{p}[{k} % 6] = np.cos({q}[2] + s)",
    "{p}[1:] += 0.3 * {q}[:-1]",
    "{p}[: {k} % 7] *= 0.5 + 0.1 * s",
    "{p}[{k} % 6 :: -2] = s",
    "{p}.reshape(2, 3)[1, {k} % 3] += 0.2",
    "{p}[{q} > 0] = np.tanh({r}[{q} > 0])",
    "{p}[picks] = 0.5 * {q}",
    "M, N = N.T, M",
    "M[1:4, {k} % 5 :] += 0.2 * N[2:5, {k} % 5 :]",
    "kept.append({p})",
    "{p} = kept[{k} % len(kept)]",
    "{p} = kept.pop() if len(kept) > 1 else {q}",
    "s = np.tanh(s + {p} @ {q} + np.sum({r}[{k} % 6 :]))",
    "s += 0.1 * np.max({p}[: {k} % 6 + 1])",
    "for j in range(6): {p}[j] = 0.5 * {q}[5 - j] + 0.1 * {r}[j]",
    "for j in range({k} % 7): {p}[picks[j]] += 0.1 * {q}[j]",
    "for j in range(1, 6): s += 0.1 * {p}[j - 1] * {q}[picks[j]] if {r}[j] > 0 else 0.0",
    "for j in range(6): {p}[picks[j]] = 0.1 * j + s",
)


def _block(choose, depth, counters, count):
    for _ in range(count):
        p, q, r = choose.sample(_NAMES, 3)
        k = f"({choose.choice(counters)} + {choose.randrange(6)})"
        test = choose.choice([f"{k} % 2", f"{choose.choice(_NAMES)}[{choose.randrange(6)}] > 0.123"])
        kind, i = choose.random() if depth < 2 else 1, f"i{depth}"
        if kind > 0.3:
            yield choose.choice(_SIMPLE).format(p=p, q=q, r=r, k=k, test=test)
            continue
        yield f"for {i} in range({choose.choice(['3', 'n', f'{k} % 3'])}):" if kind < 0.2 else f"if {test}:"
        inner = _block(choose, depth + 1, [*counters, i] if kind < 0.2 else counters, choose.randint(1, 3))
        yield from (f"    {line}" for line in inner)
        yield from [f"    if {test}: break"] if kind < 0.04 else ()


def generate(seed):
    choose = random.Random(seed)
    body = "".join(f"    {line}\n" for line in _block(choose, 0, ["n", "picks[1]"], choose.randint(3, 6)))
    return (
        "def program(a, b, M, n, picks):\n    c, d, N, s = a * b, np.cos(b), M * 0.5, 0.1\n    kept = [d * 2]\n"
        f"{body}    return a, b, c, d, M, s, kept[-1]\n\n"
        "def loss(a, b, M, n, picks):\n    a, b, c, d, M, s, e = program(a, b, M, n, picks)\n"
        "    return np.sum(np.sin(a + 2 * b + 3 * c + d * e) + M) + s\n"
    )


def check(seed, gradient):
    """Values, writes and the sharing of memory are held against Python, and gradients against the CPU back end."""
    source, name, module = generate(seed), f"<aliasing program {seed}>", {"np": np, "__name__": "aliasing"}
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), module)
    f = tj.grad(module["loss"], (0, 1, 2)) if gradient else module["program"]
    compiled = tj.jit(f, backend="xla")

    def outcome(g, values):
        draw = np.random.default_rng(values)
        args = [*(draw.uniform(-1, 1, shape) for shape in (6, 6, (6, 6))), 2 + seed % 3, draw.integers(0, 6, 6)]
        found = [*g(*args), *args[:3]]
        return [*found, [[np.shares_memory(x, y) for x in found] for y in found]]

    for values in range(3):
        for found, expected in zip(outcome(compiled, values), outcome(f, values), strict=True):
            np.testing.assert_allclose(
                np.asarray(found, float), np.asarray(expected, float), 1e-9, 1e-9, err_msg=source
            )


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        try:
            check(seed, gradient=seed % 3 == 0)
        except Exception as error:
            print(f"seed {seed}: {error!r:.1500}", flush=True)
        else:
            print(f"seed {seed} passes", flush=True)
