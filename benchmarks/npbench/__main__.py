"""The command line. The exit status is 1 if tanjit answered wrongly or a kernel's process did not finish."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import machine
from benchmarks.harness.isolation import run_isolated
from benchmarks.harness.options import add_conditions, positive_int
from benchmarks.npbench import report
from benchmarks.npbench.checkout import GROUPS, Kernel, kernel_names
from benchmarks.npbench.settings import CONTENDERS, Settings


def assignment(text: str) -> tuple[str, int | float]:
    name, _, value = text.partition("=")
    try:
        return name, int(value)
    except ValueError:
        return name, float(value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.npbench", description="Time and check NPBench's NumPy kernels, unmodified."
    )
    add = parser.add_argument
    add("checkout", type=Path, help="the path of a checkout of spcl/npbench")
    add("-k", "--kernels", nargs="+", metavar="NAME", help=f"kernels, or a group: {', '.join(GROUPS)} (default: all)")
    add("-p", "--preset", default="S", help="NPBench's sizes: S, M, L or paper (default: S)")
    add("--set", type=assignment, action="append", default=[], metavar="N=300", help="replace a size of the preset")
    usual = [name for name in CONTENDERS if not name.startswith("spirv")]
    add("-c", "--contenders", nargs="+", choices=CONTENDERS, default=usual, help="(default: all but those on SPIR-V)")
    add("-t", "--threads", type=positive_int, default=machine.usable_cores(), help="for all (default: every core)")
    add_conditions(parser)
    add("--json", type=Path, metavar="FILE", help="also write every sample and message here")
    return parser


def _chosen_kernels(wanted: Sequence[str] | None, settings: Settings) -> list[str]:
    """Raises ValueError for what would otherwise go wrong, or be ignored, minutes into a run."""
    known = kernel_names(settings.checkout)
    if not known:
        raise ValueError(f"{settings.checkout} is not an NPBench checkout: it has no bench_info/*.json")
    names = list(dict.fromkeys(name for word in wanted or known for name in GROUPS.get(word, [word])))
    parameters: set[str] = set()
    for name in names:
        if name not in known:
            raise ValueError(f"the checkout has no kernel {name}; it has {', '.join(known)}")
        presets = Kernel.read(settings.checkout, name).info["parameters"]
        if settings.preset not in presets:
            raise ValueError(f"{name} has no preset {settings.preset}; it has {', '.join(presets)}")
        parameters.update(presets[settings.preset])
    if unused := settings.sizes.keys() - parameters:
        raise ValueError(f"no chosen kernel has a size {min(unused)}; they have {', '.join(sorted(parameters))}")
    return names


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    settings = Settings(
        checkout=options.checkout.resolve(),
        preset=options.preset,
        sizes=dict(options.set),
        contenders=tuple(name for name in CONTENDERS if name in options.contenders),
        repeats=options.repeats,
        threads=options.threads,
        time_limit=options.time_limit,
    )
    try:
        names = _chosen_kernels(options.kernels, settings)
    except ValueError as error:
        parser.error(str(error))
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent} for the JSON file")

    results = []
    for count, name in enumerate(names, 1):
        print(f"[{count}/{len(names)}] {name}", file=sys.stderr)
        results.append(run_isolated("benchmarks.npbench.measure", name, settings))
    print(report.markdown(results, settings))
    if options.json:
        options.json.write_text(report.as_json(results, settings))
    return int(any(result.faulty for result in results))


if __name__ == "__main__":
    sys.exit(main())
