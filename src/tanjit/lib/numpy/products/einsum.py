"""`np.einsum`. Its subscripts are read at compile time, and its operands are contracted two at a time.

A letter labels an axis. The axes under an ellipsis are labelled -1, -2, ... from the right, so they broadcast.
"""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from tanjit.core.builder import Builder
from tanjit.core.nodes import Value
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts
from tanjit.lib.conversions import constant
from tanjit.lib.numpy.creation import layout_for
from tanjit.lib.numpy.products.contraction import Factor, Labels, contract_all
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Array, Data, Throw, number, type_of

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _invalid(reason: str) -> Throw:
    return Throw(ValueError(f"einsum: {reason}"))


def _as_text(b: Builder, args: Sequence[Arg]) -> tuple[str, Sequence[Arg]]:
    """The subscripts and the operands, also of a call that gives a list of numbers after each operand."""
    if args and isinstance(args[0], str):
        return args[0].replace(" ", ""), args[1:]
    if args and type_of(args[0]) is str:
        raise CompileError("the subscripts of np.einsum must be known at compile time", "Use a literal.")

    def term(numbers: Arg) -> str:
        known = constant(b, numbers, "the subscripts of np.einsum")
        if not isinstance(known, tuple) or not all(k is ... or k in range(len(_LETTERS)) for k in known):
            raise _invalid(f"a subscript must be an ellipsis or an int in [0, {len(_LETTERS)})")
        return "".join("..." if k is ... else _LETTERS[cast(int, k)] for k in known)

    output = f"->{term(args[-1])}" if len(args) % 2 else ""
    return ",".join(map(term, args[1::2])) + output, args[: len(args) - len(args) % 2 : 2]


def _labels(term: str, rank: int) -> Labels:
    before, dots, after = term.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise _invalid(f"the subscripts {term!r} may hold only letters and one ellipsis")
    hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not dots):
        raise _invalid(f"the subscripts {term!r} do not fit {rank} dimensions")
    return (*before, *range(-hidden, 0), *after)


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.partition("->")
    if len(given.split(",")) != len(ranks):
        raise _invalid(f"the subscripts {subscripts!r} are not for {len(ranks)} operands")
    inputs = [_labels(term, rank) for term, rank in zip(given.split(","), ranks)]
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        wanted = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    output = _labels(wanted, len(wanted.replace("...", "")) + sum(isinstance(label, int) for label in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise _invalid(f"each of the output's subscripts {wanted!r} must appear once there, and in an input")
    return inputs, output


def _diagonal(b: Builder, x: Array, labels: Labels, wanted: Labels) -> Array:
    """A view with one axis for each of `wanted`, which runs along all the axes that have its label."""
    shape = b.shape(x.ref)
    for label, n in zip(labels, shape):
        m = shape[labels.index(label)]
        arrays.require_equal(b, m, n, f"einsum: the extents for the repeated subscript '{label}' differ", m, n)
    extents = [shape[labels.index(label)] for label in wanted]
    return Array(b.rearranged(x.ref, [wanted.index(label) for label in labels], extents), x.writable)


@emits(np.einsum)
def _einsum(
    b: Builder,
    *args: Arg,
    out: Arg = None,
    optimize: Arg = False,
    dtype: Arg = None,
    order: Arg = "K",
    casting: Arg = "safe",
) -> Data:
    subscripts, given = _as_text(b, args)
    operands = [arrays.as_array(b, x) for x in given]
    inputs, output = _parse(subscripts, [x.ref.rank for x in operands])
    if len(operands) == 1 and out is None and set(output) == set(inputs[0]):
        view = _diagonal(b, operands[0], inputs[0], output)
        return view if output else number(b.read(view.ref))

    sources = [x.ref.dtype for x in operands]
    targets = [] if out is None else [arrays.output(out).ref.dtype]
    kind = np.result_type(*sources, *targets) if dtype is None else arrays.as_dtype(dtype)
    for source, target in [*((source, kind) for source in sources), *((kind, target) for target in targets)]:
        if not np.can_cast(source, target, casting):  # type: ignore[arg-type]
            raise Throw(TypeError(f"einsum: can't cast from {source} to {target} by the rule {casting!r}"))

    distinct = [tuple(dict.fromkeys(labels)) for labels in inputs]
    views = [_diagonal(b, *each) for each in zip(operands, inputs, distinct)]
    found: dict[Hashable, list[list[Value]]] = {}
    for x, labels in zip(views, distinct):
        for label, n in zip(labels, b.shape(x.ref)):
            found.setdefault(label, []).append([n])
    extents = {label: arrays.broadcast_shape(b, shapes)[0] for label, shapes in found.items()}
    factors = [
        Factor(arrays.tensor(b, x, kind, [extents[label] for label in labels]), labels)
        for x, labels in zip(views, distinct)
    ]
    total = b.cast(contract_all(b, factors, output), targets[0] if targets else kind)
    result = arrays.deliver(b, total, out, "einsum", layout_for(order, total.rank))
    if out is not None:
        return result
    return layouts.as_original(b, result, np.einsum, subscripts, *operands, optimize=optimize, order=order)
