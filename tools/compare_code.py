"""Compare the code that two commits generate. A move or a rename must leave it as it is.

    python tools/compare_code.py main          # against the working tree
    python tools/compare_code.py HEAD~3 HEAD --programs 20

It hashes the LLVM, StableHLO, SPIR-V and PTX of the examples, the library's cases and some random programs, values and
gradients. Each commit brings its own programs. A commit's hashes are kept in `build/hashes`, with the code itself.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
Program = tuple[str, Callable[..., Any], tuple[Any, ...]]
_SPIRV_EVERY = 16
"""SPIR-V is written by a process of its own, which takes longer than all the rest."""
_NAMES = re.compile(r"\s*loc\(.*\)$|^#loc.*$|\s*;.*$", re.MULTILINE)
"""Locations and comments, which have the names of files and of temporary folders."""


def _examples(tree: Path) -> Iterator[Program]:
    import numpy as np

    import tanjit as tj

    def load(name: str) -> dict[str, Any]:
        return runpy.run_path(str(tree / "examples" / f"{name}.py"))

    lynx, wave, pendulum = load("lynx_hare"), load("wave_speed"), load("hamiltonian_monte_carlo")
    speed, readings = wave["true_speed"](), pendulum["observe"](np.random.default_rng(0))
    for name, f, args in (
        ("lynx_hare", lynx["loss"], (lynx["GUESS"], lynx["PELTS"])),
        ("wave_speed", wave["misfit"], (speed, wave["survey"](speed))),
        ("pendulum", pendulum["log_posterior"], (pendulum["TRUTH"], readings)),
    ):
        for transform in (tj.jit, tj.grad, tj.hessian) if name == "lynx_hare" else (tj.jit, tj.grad):
            yield f"example {name}, {transform.__name__}", transform(f), args


def _library(every: int) -> Iterator[Program]:
    from lib import harness

    for topic in harness.topics():
        for k, case in list(enumerate(harness.cases_of(topic)))[::every]:
            yield f"library {topic} {k}", case.function, case.args


def _random(count: int) -> Iterator[Program]:
    from random_programs import checks, generator, mixed, mixed_inputs, nests

    import tanjit as tj

    for seed in range(count):
        module = checks.load_text(mixed.generate(seed))
        yield f"mixed {seed}", module["program"], tuple(mixed_inputs.calls(seed)[0].arguments(module["State"]))
    for seed in range(count // 10):
        for family, calls in ((generator, checks.calls), (nests, checks.nest_calls)):
            loss, args = checks.load_text(family.generate(seed))["loss"], tuple(calls(seed)[0].arguments())
            yield f"{family.__name__} {seed}", loss, args
            yield f"{family.__name__} {seed}, grad", tj.grad(loss), args


def record(tree: Path, folder: Path, count: int, every: int) -> None:
    """Write the code of each program, and last the hashes. `tree` is first on this process's path."""
    import tanjit as tj

    warnings.simplefilter("ignore")
    writers = {"ll": lambda *call: tj.code_llvm(*call, optimized=False), "mlir": tj.code_stablehlo}
    hashes = {}
    for k, (name, f, args) in enumerate((*_examples(tree), *_library(every), *_random(count))):
        for suffix, write in (
            writers | ({} if k % _SPIRV_EVERY else {"spv": tj.code_spirv, "ptx": tj.code_ptx})
        ).items():
            try:
                code = write(f, *args)
            except Exception as error:  # a refusal is an outcome too, however it is worded
                code = type(error).__name__
            data = code if isinstance(code, bytes) else _NAMES.sub("", code).encode()
            (folder / f"{name}.{suffix}").write_bytes(data)
            hashes[f"{name}.{suffix}"] = hashlib.sha256(data).hexdigest()
    (folder / "hashes.json").write_text(json.dumps(hashes, indent=0))


def _git(*args: str) -> bytes:
    return subprocess.run(["git", *args], cwd=ROOT, check=True, capture_output=True).stdout


def _recorded(commit: str | None, count: int, every: int) -> Path:
    name = _git("rev-parse", "--short=12", commit).decode().strip() if commit else "working-tree"
    folder = ROOT / "build" / "hashes" / f"{name}-{count}-{every}"
    if commit and (folder / "hashes.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) if commit else ROOT
        if commit:
            subprocess.run(["tar", "-x", "-C", tree], input=_git("archive", commit), check=True)
        settings = {"PYTHONPATH": os.pathsep.join(str(tree / part) for part in ("src", "tests")), "PYTHONHASHSEED": "0"}
        command = [sys.executable, __file__, "--record", tree, folder, f"--programs={count}", f"--every={every}"]
        subprocess.run(command, env=os.environ | settings | {"TANJIT_CACHE_DIR": os.devnull}, check=True)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", nargs="?", default="HEAD")
    parser.add_argument("new", nargs="?", help="by default, the working tree")
    parser.add_argument(
        "--programs", type=int, default=200, help="how many short random ones; 40%% as many long ones are added"
    )
    parser.add_argument("--every", type=int, default=1, help="take only every so many of the library's cases")
    parser.add_argument("--record", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        record(*options.record, options.programs, options.every)
        return 0
    folders = [_recorded(commit, options.programs, options.every) for commit in (options.old, options.new)]
    old, new = (json.loads((folder / "hashes.json").read_text()) for folder in folders)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    print(
        *changed, f"{len(changed)} of {len(old | new)} differ. The code is in {folders[0]} and {folders[1]}", sep="\n"
    )
    return int(bool(changed))


if __name__ == "__main__":
    raise SystemExit(main())
