"""Run a range of seeds, each in a process of its own so that a crash is reported, and shrink what fails.

cd tests && python -m random_programs 0 1000
"""

from __future__ import annotations

import argparse
import functools
import gc
import importlib
import multiprocessing
import signal
import traceback

import numpy as np

from random_programs import checks, language, late_arrays, mixed, mixed_checks, mixed_inputs, nests, records, seams
from random_programs.eager import lower_thresholds
from random_programs.generator import generate
from random_programs.shrinker import shrink

_SECONDS = 120
_FAMILIES = {
    "general": (generate, checks.calls, checks.check),
    "late": (late_arrays.generate, checks.calls, checks.check),
    "nests": (nests.generate, checks.nest_calls, checks.check),
    "seams": (seams.generate, seams.calls, checks.check),
    "mixed": (mixed.generate, mixed_inputs.calls, mixed_checks.check),
    "records": (records.generate, records.calls, records.check),
    "language": (language.generate, language.calls, language.check),
    "calls": (functools.partial(language.generate, calls_python=True), language.calls, language.check),
}


def attempt(source: str, check, cases: list, order: int, ways: list[str]) -> int | tuple[str, str]:
    """The number of calls that agreed; or a mark that tells one fault from another, and the details."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run() -> None:
        signal.alarm(_SECONDS)
        gc.disable()
        try:
            sender.send(check(source, cases, order, ways))
        except checks.Disagreement as error:
            sender.send((error.where, str(error)))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            sender.send(
                (f"{type(error).__name__} in {frame.name}", "".join(traceback.format_exception(error, limit=-5)))
            )

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        return f"exit code {child.exitcode}", ""
    finally:
        child.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--orders", type=int, nargs="+", default=[0, 1], help="0: values, 1 or 2: grad, -1: vmap")
    parser.add_argument("--shrink", type=float, default=60, help="seconds to spend on each failure")
    parser.add_argument(
        "--ways", nargs="+", choices=[*checks.WAYS, "last", "xla", "spirv", "cuda"], default=checks.WAYS
    )
    parser.add_argument("--one-call", action="store_true", help="try more programs in the same time")
    parser.add_argument("--family", choices=_FAMILIES, default="general", help="see each generator's own file")
    options, failures = parser.parse_args(), 0
    write, make_calls, check = _FAMILIES[options.family]
    if options.family == "nests":
        lower_thresholds()
    if "xla" in options.ways:
        importlib.import_module("jax")  # once for all children; it starts no thread until it is used
    checks.tj.grad(lambda x: (x * x).sum())(np.ones(9))  # every child then finds the compiler ready
    for seed in range(options.first, options.first + options.count):
        source, cases, compared = write(seed), make_calls(seed), []
        cases = [cases[seed % len(cases) if options.orders == [0] else 0]] if options.one_call else cases
        for order in options.orders:
            run = functools.partial(attempt, check=check, cases=cases, order=order, ways=options.ways)
            if isinstance(found := run(source), int):
                compared.append(found)
                continue
            failures += 1
            print(f"seed {seed}, order {order}: {found[0]}\n{found[1]}\n{cases}", flush=True)
            if options.shrink:
                alike = lambda other: isinstance(other, tuple) and other[0] == found[0]
                print(shrink(source, lambda text: alike(run(text)), options.shrink), flush=True)
            break
        else:
            print(f"seed {seed} passes; calls compared: {compared}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
