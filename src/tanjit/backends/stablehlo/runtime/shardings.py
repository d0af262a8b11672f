"""Find the sharding of each of a module's inputs and outputs, from those given for the function's.

As in JAX, one sharding stands for everything below it, and None leaves the choice to XLA.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tanjit.core.boundary import interface as abi
from tanjit.core.boundary import results
from tanjit.ir import intrinsics
from tanjit.naming import module_name


def _is_leaf(shardings: Any) -> bool:
    return shardings is None or module_name(type(shardings)).startswith("jax")


def _below(shardings: Any, key: Any, option: str) -> Any:
    if _is_leaf(shardings):
        return shardings
    try:
        return shardings[key] if isinstance(shardings, tuple | list | Mapping) else getattr(shardings, key)
    except (AttributeError, LookupError, TypeError):
        raise ValueError(f"{option} has no entry for {key!r}: it must follow the structure of the values") from None


def of_input(shardings: Any, source: abi.Source, interface: abi.Interface) -> Any:
    """What the function captures has none."""
    match source:
        case abi.Argument(index):
            if interface.keywords:
                raise ValueError("a function with in_shardings takes its arguments by position")
            if isinstance(shardings, tuple | list) and len(shardings) != interface.argument_count:
                counts = f"{len(shardings)} entries, and the call has {interface.argument_count} arguments"
                raise ValueError(f"in_shardings has {counts}")
            return _below(shardings, index, "in_shardings")
        case abi.Fixed():
            return None
        case abi.Item(abi.Computed(of, _), _) | abi.Attribute(of, "__dict__") | abi.Computed(of, _) | abi.Contents(of):
            whole = of_input(shardings, of, interface)
            return whole if _is_leaf(whole) or isinstance(source, abi.Attribute) else None
        case abi.Item(of, key) | abi.Entry(of, key) | abi.Attribute(of, key):
            return _below(of_input(shardings, of, interface), key, "in_shardings")


def of_results(shardings: Any, plan: abi.Plan) -> Iterator[tuple[int, Any]]:
    """For each result of the program that the plan uses."""
    if isinstance(plan, abi.Output):
        if not _is_leaf(shardings):
            raise ValueError("out_shardings has a container where the result has a number or an array")
        yield plan.index, shardings
    if not isinstance(plan, abi.Built) or plan.make is results.hand_back:
        return
    parts: tuple[Any, ...] = plan.parts
    if plan.make is results.choose or plan.make is results.read_only:
        below = [(shardings, part) for part in parts[plan.make is results.choose :]]
    else:
        if plan.make is intrinsics.make_dict:
            keyed = [(key.value, part) for key, part in zip(parts[::2], parts[1::2]) if isinstance(key, abi.Fixed)]
        elif plan.make is results.instance:
            keyed = list(zip(parts[1].value, parts[2:]))
        else:
            keyed = list(enumerate(parts[plan.make is results.record :]))
        below = [(_below(shardings, key, "out_shardings"), part) for key, part in keyed]
    for sharding, part in below:
        yield from of_results(sharding, part)
