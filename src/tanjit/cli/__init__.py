"""The command `tanjit`. An error is one line, with status 2 for a wrong command line and 1 for anything else."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Sequence

from tanjit.cli.options import UsageError, parse
from tanjit.cli.terminal import RED, painted
from tanjit.errors import PACKAGE, CompileError

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        options.command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`. Python would flush again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        message = re.sub(r"\s*\n\s*", " ", _described(error).strip())
        print(f"{painted('tanjit:', RED, sys.stderr)} {message}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _described(error: Exception) -> str:
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, CompileError):
        places = [(line.file, int(line)) for line in error.position]
        message = f"{error.cause}. {error.remedy}"
    elif isinstance(error, SyntaxError) and error.filename:
        places, message = [(error.filename, error.lineno or 0)], f"SyntaxError: {error.msg}"
    else:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(frame.filename, frame.lineno or 0) for frame in frames if _is_the_users(frame.filename)]
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
    return "".join(f"{os.path.basename(file)}:{number}: " for file, number in places[-1:]) + message


def _is_the_users(file: str) -> bool:
    libraries = (os.path.join(prefix, "lib", "") for prefix in (sys.prefix, sys.base_prefix))
    return not os.path.normcase(file).startswith(tuple(map(os.path.normcase, (PACKAGE, "<frozen ", *libraries))))
