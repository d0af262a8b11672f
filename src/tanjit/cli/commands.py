"""One function for each command."""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import re
import sys
import webbrowser
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import tanjit
from tanjit.api.compiled import Call, Compiled
from tanjit.api.listings import call_of
from tanjit.api.targets import NAMES, backend
from tanjit.api.transforms import options_of
from tanjit.backends import disk
from tanjit.cli import inputs, loading, terminal
from tanjit.cli.options import UsageError
from tanjit.errors import CompileError
from tanjit.inspect.certain_errors import certain_error
from tanjit.inspect.dump import file_name
from tanjit.inspect.explanation import report_of
from tanjit.inspect.findings import counted, size
from tanjit.inspect.functions import name_of
from tanjit.inspect.page import Page, page_of
from tanjit.inspect.running.profiler import Profile
from tanjit.inspect.stages import Compilation, Stage, all_stages, through_core


def show(options: Namespace) -> None:
    wanted, seen = options.stage, []
    for stage in _stages(Compilation(_call(options)), wanted):
        if stage.is_called(wanted):
            break
        seen.append(stage.name)
    else:
        raise UsageError(f"there is no stage {wanted!r}. These are: {', '.join(dict.fromkeys(seen))}")
    if isinstance(stage.contents, str):
        terminal.say(stage.contents, terminal.CODE)
    elif sys.stdout.isatty():
        raise UsageError(f"{stage.name} is binary: send it to a file")
    else:
        sys.stdout.buffer.write(stage.contents)


def _stages(compilation: Compilation, wanted: str) -> Iterator[Stage]:
    """The stages before an error can be had. So `lowered` needs no arguments."""
    passes = re.compile(re.escape(wanted.removeprefix("after-").split(".")[0])) if "after-" in wanted else None
    try:
        through_core(compilation, every_pass=bool(passes))
        _require_result(compilation)
    except Exception:
        yield from compilation.stages[: 1 if compilation.core else None]
        raise
    yield from compilation.stages
    yield from compilation.back_end(passes)


def explore(options: Namespace) -> None:
    with inputs.guarded(options.output) as output:
        call = _call(options)
        if output:
            output.path()  # refuse before a long run, if it is plain already
        page = _profiled(call, options).explore() if options.profile else _page(call)
    path = output.path() if output else _new_file(file_name(name_of(call)))
    page.save(path)
    print(Path(output.name) if output else path)
    if options.open and not webbrowser.open(path.absolute().as_uri()):
        raise OSError("no browser could be started")


def _page(call: Call) -> Page:
    compilation = all_stages(call)
    if compilation.failure:
        raise compilation.failure
    _require_result(compilation)
    return page_of(compilation, report_of(compilation))


def _new_file(stem: str) -> Path:
    for k in itertools.count(1):
        path = Path(f"{stem}.html" if k == 1 else f"{stem}-{k}.html")
        with contextlib.suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def explain(options: Namespace) -> None:
    compilation = Compilation(_call(options))
    through_core(compilation)
    _require_result(compilation)
    terminal.say(str(report_of(compilation)), terminal.EXPLANATION)


def profile(options: Namespace) -> None:
    terminal.say(str(_profiled(_call(options), options)), terminal.EXPLANATION)


def _profiled(call: Call, options: Namespace) -> Profile:
    if options.warm_up:
        call.function(*copy.deepcopy(call.args), **copy.deepcopy(call.keywords))
    return tanjit.profile(call.function, *call.args, **call.keywords)


def _call(options: Namespace) -> Call:
    args, keywords = loading.arguments(options.arguments)
    return call_of(_transformed(loading.function(options.function), options), args, keywords)


def _require_result(compilation: Compilation) -> None:
    """Arguments for which the function only raises are a mistake, and its code would be of no interest."""
    if error := certain_error(compilation):
        raise error


def run(options: Namespace) -> None:
    if options.output and not options.output.endswith((".npy", ".npz")):
        raise UsageError(f"the output's name must end in .npy or .npz, and is {options.output!r}")
    with inputs.guarded(options.output) as output:
        args, keywords = loading.arguments(options.arguments)
        if keywords:
            raise UsageError("a file's arguments have no names: give them in order")
        f = loading.program(options.file, vars(loading.module(options.globals)) if options.globals else {})
        if output:
            output.path()  # refuse before a long run, if it is plain already
        outputs = _outputs(f, args, options)
    if not output:
        for name, x in outputs.items():
            print(x if list(outputs) == ["result"] else f"{name}: {np.array2string(np.asarray(x), prefix=f'{name}: ')}")
    elif output.name.endswith(".npz"):
        np.savez(output.path(), **outputs)
    elif "result" in outputs or len(outputs) == 1:
        np.save(output.path(), next(iter(outputs.values())))
    else:
        raise UsageError(f"there are {len(outputs)} results, and a .npy file holds one: name a .npz file")


def _outputs(f: Callable[..., Any], args: tuple[Any, ...], options: Namespace) -> dict[str, Any]:
    """The leaves of the result, and the arguments that the call changed."""
    itself = [None] * loading.takes_itself(f, len(args))
    before = copy.deepcopy(args)
    result = _transformed(f, options, skipped=len(itself))(*itself, *args)
    outputs = dict(_leaves("result", result))
    for k, (old, new) in enumerate(zip(before, args)):
        if isinstance(new, np.ndarray) and old.tobytes() != new.tobytes():
            outputs[f"argument{k}"] = new
    return outputs


def _leaves(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(x, tuple | list | dict):
        for key, item in x.items() if isinstance(x, dict) else enumerate(x):
            yield from _leaves(f"{name}.{key}", item)
    elif x is not None:
        yield name, x


def _transformed(f: Callable[..., Any], options: Namespace, skipped: int = 0) -> Callable[..., Any]:
    """`skipped` arguments come before those that the user counts."""
    if options.grad or options.argnums is not None:
        if not re.fullmatch(r"\d+(,\d+)*", options.argnums or "0"):
            raise UsageError(f"--argnums takes positions such as 0 or 0,2, and got {options.argnums!r}")
        places = [int(k) + skipped for k in (options.argnums or "0").split(",")]
        f = tanjit.grad(f, places if len(places) > 1 else places[0])
    own = options_of(f)
    return Compiled(f, f, replace(own, backend=options.backend or own.backend))


def devices(options: Namespace) -> None:
    found: dict[str, dict[str, Any]] = {}
    for name in NAMES:
        try:
            found[name] = backend(name).hardware()
        except (CompileError, ImportError, RuntimeError) as error:
            found[name] = {"unavailable": " ".join(str(error).split())}
    if options.json:
        print(json.dumps(found, indent=2))
    else:
        terminal.say("\n".join(_outline(found)), terminal.HEADINGS)


def _outline(tree: dict[str, Any]) -> Iterator[str]:
    for key, x in tree.items():
        if isinstance(x, list) and any(isinstance(item, dict) for item in x):
            x = dict(enumerate(x))
        if isinstance(x, dict):
            yield from [f"{key}:", *(f"  {line}" for line in _outline(x))]
        elif x is not None:
            yield f"{key}: {', '.join(map(str, x)) if isinstance(x, list) else x}"


def cache(options: Namespace) -> None:
    if not disk.folder():
        raise OSError("there is no cache, since you have no home: set TANJIT_CACHE_DIR")
    if not disk.is_usable():
        raise OSError(f"the cache can't use {disk.folder()}: it must be a folder that you own")
    files, total = disk.size()
    if options.action == "clear":
        disk.clear()
        left, rest = disk.size()
        print(f"Removed {counted(files - left, 'file')} ({size(total - rest)}) from {disk.folder()}")
    else:
        print(f"{counted(files, 'file')} ({size(total)}) in {disk.folder()}")
