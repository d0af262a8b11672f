"""The types that IR declares are checked, and never trusted. What is not known now is checked at run time."""

from __future__ import annotations

from typing import cast

from tanjit.core import elementwise as ew
from tanjit.core.faults import literal
from tanjit.core.nodes import const
from tanjit.core.typed_ir.primitives import public_type
from tanjit.ir.nodes import Block, IRError, Var
from tanjit.ir.types import ArrayType, ListType, ScalarType, TupleType, Type
from tanjit.ir.verifier import fault
from tanjit.lib.values import Array, Mixed, Throw, dtype_of, is_number, type_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.values.objects import Growing, Listed, Term, Union, is_list


def require_type(m: Machine, x: Term, declared: Type | None, block: Block, variable: Var) -> None:
    if declared is not None:
        actual = public_type(x.ref.type) if isinstance(x, Array) else type_name(x)
        actual = "not always that" if isinstance(x, Union | Mixed) else f"of type {actual}"
        error = fault(f"{variable} is declared as {declared}, and its value is {actual}", block, variable)
        if not _has_type(m, x, declared, error):
            raise error


def _has_type(m: Machine, x: Term, declared: Type, error: IRError) -> bool:
    b = m.b

    def on_this_path(option: Term, wanted: Type) -> None:
        if not _has_type(m, option, wanted, error):
            raise Throw(error)

    if isinstance(x, Union | Mixed):
        m.split(x, lambda option: on_this_path(option, declared))
        return True
    match declared:
        case ScalarType(dtype):
            return is_number(x) and dtype_of(x) == dtype
        case ArrayType(dtype, shape) if isinstance(x, Array) and dtype_of(x) == dtype and x.ref.rank == len(shape):
            pairs = [(n, const(wanted)) for n, wanted in zip(b.shape(x.ref), shape) if wanted is not None]
            if any(n.form.static is not None and n is not wanted for n, wanted in pairs):
                return False
            for n, wanted in pairs:
                if not b.equal(n.form, wanted.form, speculate=True):
                    b.check(b.emit(ew.EQUAL, n, wanted), IRError, literal(str(error)))
            return True
        case TupleType(items) if isinstance(x, tuple) and len(x) == len(items):
            return all(_has_type(m, item, wanted, error) for item, wanted in zip(x, items))
        case ListType() if isinstance(x, Growing):
            return public_type(x.items.type) == declared
        case ListType(fields) if is_list(x):

            def row(item: Term) -> None:
                bare = len(fields) == 1 and not (isinstance(item, tuple) and len(item) == 1)
                on_this_path(item, fields[0] if bare else TupleType(fields))

            if isinstance(m.store[x], Listed):
                for item in m.store[x].items:
                    m.split(item, row)
            else:
                rows = iteration.as_items(m, iteration.consume(m, x))
                m.loop(rows.length, {}, (), lambda i, _: cast(None, m.split(rows.get(i), row)) or {})
            return True
    return False
