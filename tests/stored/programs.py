"""What `version_1` holds. Run this file with the release that wrote that format to write the folder again."""

import os
import pickle
from pathlib import Path

import numpy as np

import tanjit as tj
from tanjit import interop, ir, nn

FOLDER = Path(__file__).parent / "version_1"
X = np.array([0.5, 1.5, 2.0])
_MODULE = """func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> {
  %y = chlo.erf %x : tensor<3xf64> -> tensor<3xf64>
  %z = stablehlo.multiply %x, %y : tensor<3xf64>
  return %z : tensor<3xf64>
}"""


def cubes(x):
    total = 0.0
    for value in x:
        total += value**3 if value > 1 else np.sin(value)
    return total


def forward(x):
    return cubes(x), x


def backward(x, cotangent):
    return (7 * cotangent * x,)


def push(primals, tangents):
    return cubes(*primals), 7 * np.sum(tangents[0])


def residual(root, x):
    return root**2 - x


def with_rule(kind, *rules):
    f = kind(cubes)
    (f.defvjp if len(rules) == 2 else f.defjvp)(*rules)
    return tj.grad(f)


MADE = {
    "jit": lambda: tj.jit(cubes, fastmath=True, tape_budget=1e6),
    "value_and_grad": lambda: tj.value_and_grad(tj.checkpoint(cubes)),
    "jacobians": lambda: tj.jacfwd(tj.jacrev(tj.jacobian(cubes))),
    "hessian": lambda: tj.hessian(cubes),
    "hvp": lambda: tj.hvp(cubes),
    "vmap": lambda: tj.vmap(np.sin),
    "implicit": lambda: tj.jacobian(tj.implicit(residual, np.sqrt)),
    "custom_vjp": lambda: with_rule(tj.custom_vjp, forward, backward),
    "custom_jvp": lambda: with_rule(tj.custom_jvp, push),
    "pullback": lambda: tj.vjp(np.sin, X)[1],
    "constexpr": lambda: tj.constexpr(cubes),
    "cell": lambda: nn.Sequential(nn.Dense(3, 2, rng=0), nn.Tanh(), nn.ReLU()),
    "compiled_cell": lambda: tj.jit(nn.Dense(3, 1, rng=0)),
    "edited": lambda: tj.jit(ir.func(tj.code_ir(cubes))),
    "imported": lambda: tj.from_stablehlo(_MODULE),
}


def public_names():
    """A pickled closure names each of these that it uses by its module."""
    found = [getattr(module, name) for module in (tj, ir, nn, interop) for name in module.__all__]
    return [x for x in found if callable(x)]


if __name__ == "__main__":
    from stored import programs

    programs.cubes.__code__ = cubes.__code__.replace(co_filename=os.path.relpath(__file__))  # edited IR stores it
    for name, make in {**programs.MADE, "names": programs.public_names}.items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(make()))
    (FOLDER / "cubes.ir").write_text(f"{tj.code_ir(cubes)}\n")
