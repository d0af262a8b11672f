"""Parse and verify a module with jaxlib, and copy its `@main` into plain data. No other part of the importer sees MLIR.

Calls are inlined, and a value that an op only hands on is replaced by its origin: so is what a loop never changes.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tanjit.backends.stablehlo.text import ELEMENT_TYPES
from tanjit.core.types import real_dtype
from tanjit.errors import CompileError, Line
from tanjit.interop.importer.module import Block, Module, Op, Tensor
from tanjit.interop.importer.scope import RULES

_BYTECODE = b"ML\xefR"
_TEXT = "<stablehlo>"
_HANDING_ON = {
    *("stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard"),
    *("@Sharding", "@LayoutConstraint", "@annotate_device_placement"),
}
_DIMENSION_NUMBERS: dict[Any, str] = {
    stablehlo.DotDimensionNumbers: """lhs_batching_dimensions lhs_contracting_dimensions rhs_batching_dimensions
        rhs_contracting_dimensions""",
    stablehlo.GatherDimensionNumbers: """collapsed_slice_dims index_vector_dim offset_dims operand_batching_dims
        start_index_map start_indices_batching_dims""",
    stablehlo.ScatterDimensionNumbers: """index_vector_dim input_batching_dims inserted_window_dims
        scatter_indices_batching_dims scattered_dims_to_operand_dims update_window_dims""",
    stablehlo.ConvDimensionNumbers: """input_batch_dimension input_feature_dimension input_spatial_dimensions
        kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions
        output_batch_dimension output_feature_dimension output_spatial_dimensions""",
}


def read(source: str | bytes) -> Module:
    with make_ir_context() as context:
        module: Any = _parsed(source, context)
        functions = {op.sym_name.value: op for op in module.body.operations if op.operation.name == "func.func"}
        attributes = _attributes(module.operation)
        name = attributes.get("sym_name", "main")
        if "main" not in functions:
            raise CompileError("the module has no function `@main`", "Give its entry point that name.")
        reader = _Reader(functions, name)
        line = reader.line(functions["main"].location)
        with reader.entering("main", line) as body:
            main = reader.block(body, "an argument of `@main`", {}, line)
        return Module(name, main, "jax.uses_shape_polymorphism" in attributes)


def _parsed(source: str | bytes, context: ir.Context) -> ir.Module:
    try:
        if isinstance(source, str) or not source.startswith(_BYTECODE):
            return ir.Module.parse(source if isinstance(source, str) else source.decode())
        module: ir.Module = stablehlo.deserialize_portable_artifact(context, bytes(source))
        module.operation.verify()
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        place = next(_places(ir.Location.from_attr(first.location.attr)), None)  # gives it its own class
        where = "" if place is None else f" at line {place.start_line}, column {place.start_col}"
        where += "" if place is None or place.filename == "-" else f" of {place.filename}"
        raise CompileError(f"the module is malformed{where}: {first.message}") from None
    except (UnicodeError, ValueError):
        remedy = "Pass `exported.mlir_module()` or `exported.mlir_module_serialized`, from a JAX that is no newer."
        raise CompileError("this is neither text nor StableHLO's portable bytecode", remedy) from None
    return module


def _places(location: Any) -> Iterator[Any]:
    """The places in files that a location names, innermost first."""
    if isinstance(location, ir.FileLineColLoc):
        yield location
    elif isinstance(location, ir.NameLoc):
        yield from _places(location.child_loc)
    elif isinstance(location, ir.CallSiteLoc):
        yield from _places(location.callee)
    elif isinstance(location, ir.FusedLoc):
        for part in location.locations:
            yield from _places(part)


def _tensor(type: Any, what: str, line: Line, maker: Op | None = None) -> Tensor:
    if not isinstance(type, ir.RankedTensorType):
        remedy = "Use plain tensors, and pass them one by one."
    elif not type.has_static_shape:
        remedy = "Export the function for shapes that are fixed."
    elif str(type.element_type) not in ELEMENT_TYPES:
        remedy = "Use bools, integers of 8 to 64 bits, f16, f32, f64 or complex numbers."
    else:
        return Tensor(ELEMENT_TYPES[str(type.element_type)], tuple(type.shape), maker)
    raise CompileError(f"{what} has the type `{type}`, which can't be imported", remedy, (line,))


def _attributes(op: Any) -> dict[str, Any]:
    """The fields of dimension numbers, and of a custom call's configuration, count as attributes of the op."""
    found: dict[str, Any] = {}
    for name in op.attributes:
        with contextlib.suppress(TypeError):  # jaxlib has no class for some, and no rule needs one of those
            value = _attribute(op.attributes[name])
            found |= value if isinstance(value, dict) and name != "mhlo.frontend_attributes" else {name: value}
    return found


def _attribute(x: Any) -> Any:
    if isinstance(x, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.StringAttr | ir.FlatSymbolRefAttr):
        return x.value_bytes.decode(errors="replace") if isinstance(x, ir.StringAttr) else x.value
    if isinstance(x, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
        return tuple(x)
    if isinstance(x, ir.DenseIntElementsAttr):
        return np.asarray(x).tolist()
    if isinstance(x, ir.DictAttr):
        return {x[k].name: _attribute(x[k].attr) for k in range(len(x))}
    for kind, fields in _DIMENSION_NUMBERS.items():
        if kind.isinstance(x):
            return {name: getattr(kind(x), name) for name in fields.split()}
    choice = re.fullmatch(r"#\w+<\w+ (\w+)>", str(x))
    return choice[1] if choice else None


def _constant(op: Any, like: Tensor) -> np.ndarray[Any, Any]:
    """A read-only array, or one of rank 0 if every element is the same."""
    if not like.size:
        return np.zeros((), like.dtype)
    if like.dtype.kind == "c":
        value = _complex_constant(op, like)
    else:
        elements = op.attributes["value"]
        value = np.asarray(elements).view(like.dtype)
        value = np.array(value[(0,) * like.rank] if elements.is_splat else value)
    value.flags.writeable = False
    return value


def _complex_constant(op: Any, like: Tensor) -> np.ndarray[Any, Any]:
    """jaxlib has no class for complex elements, so their text is parsed again as pairs of floats."""
    text = op.get_asm(use_local_scope=True, assume_verified=True)
    elements = re.findall(r"\bdense<([^>]*)>", text)[-1]
    shape = () if elements.startswith("(") else like.shape
    pairs = "x".join([*map(str, shape), "2", f"f{8 * real_dtype(like.dtype).itemsize}"])
    parts = ir.Attribute.parse(f"dense<{elements.replace('(', '[').replace(')', ']')}> : tensor<{pairs}>")
    return np.array(parts, order="C").view(like.dtype).reshape(shape)


class _Reader:
    def __init__(self, functions: dict[str, Any], name: str) -> None:
        self.functions, self.name = functions, name
        self.open: list[str] = []

    def line(self, location: Any, otherwise: Line | None = None) -> Line:
        for place in _places(location):
            return Line(place.start_line, _TEXT if place.filename == "-" else place.filename, self.name)
        return otherwise or Line(1, _TEXT, self.name)

    @contextlib.contextmanager
    def entering(self, name: str, line: Line) -> Iterator[Any]:
        blocks = self.functions[name].regions[0].blocks
        if name in self.open or len(blocks) != 1:
            cause = f"`@{name}` {'calls itself' if name in self.open else 'does not have a body of one block'}"
            raise CompileError(f"{cause}, and can't be imported", "Use `stablehlo.while` and `stablehlo.if`.", (line,))
        self.open.append(name)
        yield blocks[0]
        self.open.pop()

    def block(self, block: Any, what: str, values: dict[Any, Tensor], line: Line) -> Block:
        ops: list[Op] = []
        parameters = tuple(_tensor(x.type, what, line) for x in block.arguments)
        yields = self.inline(block, parameters, values, ops, line)
        return Block(parameters, tuple(ops), yields, line)

    def inline(
        self, block: Any, arguments: Sequence[Tensor], values: dict[Any, Tensor], ops: list[Op], around: Line
    ) -> tuple[Tensor, ...]:
        values.update(zip(block.arguments, arguments))
        *body, end = (view.operation for view in block.operations)
        for op in body:
            values.update(zip(op.results, self.op(op, values, ops, self.line(op.location, around))))
        return tuple(values[x] for x in end.operands)

    def op(self, source: Any, values: dict[Any, Tensor], ops: list[Op], line: Line) -> Sequence[Tensor]:
        name, operands = source.name, tuple(values[x] for x in source.operands)
        is_constant = name in ("stablehlo.constant", "chlo.constant", "sdy.constant")
        attributes = {} if is_constant else _attributes(source)
        callee = attributes.get("callee") if name == "func.call" else None
        if is_constant:
            name = "stablehlo.constant"
        elif name == "stablehlo.custom_call":
            name = f"@{attributes['call_target_name']}"
        elif name == "stablehlo.composite":  # our own function has a better derivative than its approximation
            name = attributes["name"]
            callee = None if name.startswith("chlo.") and name in RULES else attributes["decomposition"]
        if callee is not None:
            with self.entering(callee, line) as body:
                return self.inline(body, operands, {}, ops, line)
        if name in _HANDING_ON and [x.type for x in source.operands] == [x.type for x in source.results]:
            return operands
        op = Op(name, operands, attributes, (), line)
        if name not in RULES:
            raise op.refusal()
        op.results = results = tuple(_tensor(x.type, f"the result of `{name}`", line, op) for x in source.results)
        op.regions = tuple(self.block(r.blocks[0], f"an argument in `{name}`", values, line) for r in source.regions)
        if is_constant:
            op.attributes = {"value": _constant(source, op.result)}
        ops.append(op)
        if name == "stablehlo.while":
            return _without_invariants(op)
        return _without_common_yields(op) if name in ("stablehlo.if", "stablehlo.case") else results


def _only(items: Sequence[Tensor], kept: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(items[k] for k in kept)


def _without_invariants(loop: Op) -> list[Tensor]:
    """Make the loop capture what it carries unchanged. Give what stands for each of its former results."""
    first, results = loop.operands, loop.results
    kept = [k for k, (x, y) in enumerate(zip(loop.regions[1].parameters, loop.regions[1].yields)) if x is not y]
    test, body = (
        replace(
            region.substituted({x: first[k] for k, x in enumerate(region.parameters) if k not in kept}),
            parameters=_only(region.parameters, kept),
        )
        for region in loop.regions
    )
    loop.operands, loop.results = _only(first, kept), _only(results, kept)
    loop.regions = test, replace(body, yields=_only(body.yields, kept))
    return [results[k] if k in kept else x for k, x in enumerate(first)]


def _without_common_yields(choice: Op) -> list[Tensor]:
    """The same, for a value from outside that every branch gives."""
    results, first = choice.results, choice.regions[0].yields
    kept = [
        k for k, x in enumerate(first) if len(choice.regions) < 2 or any(r.yields[k] is not x for r in choice.regions)
    ]
    choice.results = _only(results, kept)
    choice.regions = tuple(replace(region, yields=_only(region.yields, kept)) for region in choice.regions)
    return [results[k] if k in kept else x for k, x in enumerate(first)]
