"""Find syntax that lowering would misread, because its meaning is in a field that lowering does not look at.

A kind of node that is unknown needs no such care: it matches no case, and is refused where it is reached.
"""

from __future__ import annotations

import ast

from tanjit.frontend import scopes

_FIELDS = """annotation arg args asname attr bases body cases cause cls comparators context_expr conversion ctx
    decorator_list defaults elt elts exc finalbody format_spec func generators guard handlers id ifs is_async items iter
    key keys keywords kind kw_defaults kwarg kwd_attrs kwd_patterns kwonlyargs left level lower module msg name names op
    operand ops optional_vars orelse pattern patterns posonlyargs rest returns right simple slice statements step
    subject target targets test type type_comment type_params upper value values vararg"""
_KNOWN = frozenset(_FIELDS.split()) | {"str", "bound", "default_value"}  # of nodes that are refused whole


def unknown_syntax(node: ast.AST) -> str | None:
    """What to call it in a refusal."""
    if isinstance(node, scopes.Comprehension) and any(generator.is_async for generator in node.generators):
        return "`async for`"
    if isinstance(node, ast.FunctionDef):
        parameters = {parameter.name for parameter in getattr(node, "type_params", ())}
        if used := sorted(parameters & scopes.free_in(node)):
            return f"using the type parameter `{used[0]}` as a value"
    if not _KNOWN.issuperset(node._fields) and any(x for name, x in ast.iter_fields(node) if name not in _KNOWN):
        return f"`{ast.unparse(node).splitlines()[0]}`, whose syntax is newer than tanjit,"
    return None
