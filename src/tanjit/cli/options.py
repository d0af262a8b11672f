"""The command line's grammar, and its help. A command's code is imported only when it runs."""

from __future__ import annotations

import argparse
import importlib
import re
from collections.abc import Sequence
from typing import NoReturn

from tanjit.api.targets import NAMES

_ARGUMENTS = """\
an ARGUMENT is one of:
  3, 0.5, True, None, '"text"', '(1, 2)'    a Python literal
  '[[1, 2], [3, 4.5]]'                      an array of these numbers
  'float64[100, 3]'                         an array of ones
  data.npy                                  the array in a file
  NAME=ARGUMENT                             the same, by keyword

example:
  tanjit """
_STAGES = (
    "lowered, typed, optimized (the default), after-PASS, or a back end's file: initial.ll, final.ll, native.s;"
    " stablehlo.mlir, initial.hlo, final.hlo; kernels.spv, kernels.spvasm; kernels.ptx"
)
_EXAMPLE = "model.py:misfit 0.1 'float64[1000]' measured.npy --grad"


class UsageError(Exception):
    """A mistake on the command line."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options, with the function to give them to as `command`."""
    top = _Parser(prog="tanjit", description="Look at what tanjit makes of a function, and run compiled files.")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, summary: str, example: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=example and f"{_ARGUMENTS}{name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    show = add("show", "print one stage of a function's compilation", f"{_EXAMPLE} --stage final.ll")
    explore = add("explore", "write a page with the source beside every stage", f"{_EXAMPLE} --open")
    explain = add("explain", "say by source line why a function is as fast as it is", _EXAMPLE)
    profile = add("profile", "call a function, and say by source line where its time goes", _EXAMPLE)
    run = add("run", "compile and run a file of IR or StableHLO", "typed.ir x.npy 10 --output result.npy")
    for each in (show, explore, explain, profile):
        each.add_argument("function", metavar="FILE.py:FUNCTION", help="or MODULE:FUNCTION. The file is imported")
    run.add_argument("file", metavar="FILE", help="the text of IR, or the text or bytecode of StableHLO")
    for each in (show, explore, explain, profile, run):
        each.add_argument("arguments", metavar="ARGUMENT", nargs="*", default=[], help="see below")
        each.add_argument("--grad", action="store_true", help="take the gradient")
        each.add_argument("--argnums", metavar="K[,K...]", help="take it with respect to these arguments (default: 0)")
        each.add_argument("--backend", choices=NAMES, help="the default is the function's own, or else cpu")
    show.add_argument("-s", "--stage", default="optimized", help=_STAGES)
    explore.add_argument("-o", "--output", metavar="PAGE", help="the default is FUNCTION.html, or the next free name")
    explore.add_argument("--open", action="store_true", help="show the page in a browser")
    explore.add_argument("--profile", action="store_true", help="call the function, and shade each line by its time")
    for each in (explore, profile):
        each.add_argument("--warm-up", action="store_true", help="call it once before the call that is timed")
    run.add_argument("-o", "--output", metavar="FILE", help="save one result as .npy, or any number as .npz")
    run.add_argument("--globals", metavar="FILE.py", help="where to find the global names that the IR uses")
    devices = add("devices", "list the hardware that each back end would compile for")
    devices.add_argument("--json", action="store_true", help="print JSON")
    cache = add("cache", "show or empty the disk cache")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help="the default is show")

    if not argv or argv[0] not in commands.choices:
        top.parse_args(argv[:1])  # it prints the help, or finds the mistake
    # argparse takes `-1e-3` for an option, unless it has a space in it.
    words = [f" {word}" if re.match(r"-(\.?\d|inf)", word) else word for word in argv[1:]]
    options: argparse.Namespace = commands.choices[argv[0]].parse_intermixed_args(words)
    options.command = getattr(importlib.import_module("tanjit.cli.commands"), argv[0])
    return options
