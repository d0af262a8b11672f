"""Read kernels and their stock inputs from a checkout, without NPBench's own harness."""

from __future__ import annotations

import ast
import json
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Arguments = tuple[Any, ...]
Function = Callable[..., Any]

GROUPS = {
    "core": (
        *("adi", "arc_distance", "cavity_flow", "cholesky", "fdtd_2d", "go_fast", "hdiff", "heat_3d"),
        *("jacobi_1d", "jacobi_2d", "lu", "seidel_2d", "syrk", "trisolv", "trmm"),
    )
}


def kernel_names(checkout: Path) -> list[str]:
    return sorted(path.stem for path in (checkout / "bench_info").glob("*.json"))


def load_module(path: Path) -> types.ModuleType:
    """A new copy of the module at each call, so that no contender sees another's changes to it."""
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@dataclass(frozen=True)
class Kernel:
    checkout: Path
    info: Mapping[str, Any]

    @classmethod
    def read(cls, checkout: Path, name: str) -> Kernel:
        return cls(checkout, json.loads((checkout / "bench_info" / f"{name}.json").read_bytes())["benchmark"])

    def path(self, variant: str = "") -> Path:
        """The file of an implementation such as "numpy" or "numba_np", or by default of the initialiser."""
        stem = self.info["module_name"] + (f"_{variant}" if variant else "")
        return self.checkout / "npbench" / "benchmarks" / str(self.info["relative_path"]) / f"{stem}.py"

    def entry(self, module: types.ModuleType) -> Function:
        function: Function = getattr(module, self.info["func_name"])
        return function

    def function(self, variant: str) -> Function:
        return self.entry(load_module(self.path(variant)))

    def variants(self, library: str) -> list[str]:
        """The names of NPBench's own ports to `library`."""
        files = self.path().parent.glob(self.path(f"{library}*").name)
        return sorted(file.stem.removeprefix(self.info["module_name"] + "_") for file in files)

    @property
    def has_loops(self) -> bool:
        nodes = ast.walk(ast.parse(self.path("numpy").read_bytes()))
        return any(isinstance(node, ast.For | ast.While) for node in nodes)

    @property
    def slack(self) -> float:
        """The relative error that NPBench grants to this kernel in particular, as it is ill-conditioned, or 0."""
        return float(max(self.info.get("rtol", 0), self.info.get("norm_error", 0)))

    def stock_arguments(self, preset: str, sizes: Mapping[str, int | float]) -> Arguments:
        """As in NPBench, the initialiser is given no dtype, so its own default holds."""
        values = {name: sizes.get(name, value) for name, value in self.info["parameters"][preset].items()}
        if init := self.info.get("init"):
            # An initialiser may draw from the global generator.
            np.random.seed(0)
            made = getattr(load_module(self.path()), init["func_name"])(*(values[name] for name in init["input_args"]))
            names = init["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        return tuple(values[name] for name in self.info["input_args"])
