"""What the functions of `lib/derivatives.py` are in compiled code."""

from __future__ import annotations

from tanjit.core import ops
from tanjit.core.nodes import FALSE
from tanjit.core.routines import Varies
from tanjit.lib import derivatives
from tanjit.lib.conversions import value_of
from tanjit.lib.registry import declare
from tanjit.lib.values import Array, Number, dtype_of
from tanjit.specialize.derivatives import jacobians, marked_loops, sparse_jacobians, vjp
from tanjit.specialize.derivatives.custom_rules import stop_gradient
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Gradient, Term

declare(derivatives.held, handler=stop_gradient)
declare(derivatives.held_call, handler=marked_loops.held_call, passive=True)
declare(derivatives.order, handler=lambda m: m.derivatives)
declare(derivatives.gradient, handler=lambda m, f: Gradient(0, False, False, f))
declare(derivatives.push_forward, handler=lambda m, f, x, tangent: m.call(vjp.jvp, f, (0,), (x,), (tangent,)))
declare(derivatives.dense_jacobian, handler=lambda m, f, x: m.call(jacobians.jacobian, "forward", f, 0, x))
declare(derivatives.sparse_jacobian, handler=lambda m, *args: m.call(sparse_jacobians.by_columns, *args))


@handles(derivatives.varies)
def _varies(m: Machine, x: Term) -> Term:
    if not (m.derivatives and isinstance(x, Array | Number) and dtype_of(x).kind in "fc"):
        return False
    return Number(m.b.emit(ops.EXTERN, FALSE, value_of(m.b, x), routine=Varies(name="varies", gives=())), weak=True)
