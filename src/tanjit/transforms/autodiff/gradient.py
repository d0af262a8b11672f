"""Replace each innermost `grad` by a forward sweep, tapes and a reverse sweep; in forward mode, by a tangent sweep.

    %y, %dx = grad %x:              %tape = list
      loop: %a = exp %a      =>     loop: %a = exp %a;  push %tape, %a
                                    loop: %da = chain %da, (pop %tape)

The result is ordinary Core, and a tape is an ordinary list, so derivatives nest.
"""

from __future__ import annotations

import itertools

from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.effects import nested
from tanjit.analysis.memory import captured_memory
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary import notices
from tanjit.core.nodes import Program, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import List, Ref
from tanjit.errors import CompileError, Rare, Reverse
from tanjit.transforms.autodiff.activity import Activity
from tanjit.transforms.autodiff.augmented_primal import ForwardSweep
from tanjit.transforms.autodiff.dependence_graph import GraphSweep, asks_for_graph
from tanjit.transforms.autodiff.forward_mode import TangentSweep
from tanjit.transforms.autodiff.long_sums import long_sums
from tanjit.transforms.autodiff.residuals import Frame, Residuals
from tanjit.transforms.autodiff.reverse_sweep import ReverseSweep
from tanjit.transforms.autodiff.undo import Keeping, Writes


def has_gradients(program: Program) -> bool:
    return any(s.op is ops.GRAD for s in program.walk())


def expand_gradients(program: Program) -> Program:
    return _Expand(program, first_order=True).run()


def expand_outer_gradients(program: Program) -> Program:
    """For later rounds. A second derivative that is zero between kinks is no sign of a solver, and gets no warning."""
    return _Expand(program, first_order=False).run()


class _Expand(Rewriter):
    edits, settles = True, False  # what comes off a tape gets its symbolic form only in the next pass

    def __init__(self, program: Program, first_order: bool) -> None:
        super().__init__(program)
        self.dependences, self.first_order = Dependences(program), first_order
        self.aliases = self.dependences.aliases

    def statement(self, s: Statement) -> None:
        inner = [other for other in nested(s)[1:] if other.op is ops.GRAD] if s.op is ops.GRAD else None
        if inner and s in inner:
            raise CompileError("a function takes its own derivative recursively", "Unroll the recursion.", s.position)
        if inner or inner is None:
            self.copy(s)
            return
        activity, writes = Activity.of(s, self.aliases).prune(), Writes(s.body, self.aliases, self.program.facts)
        _refuse_reshaped_writes(s, self.aliases)
        activity.wide = long_sums(self.program, activity, forward=s["pushed"] is not None)
        if s["pushed"] is not None:
            self._push_forward(s, activity)
            return
        if self.first_order:
            _warn_if_only_compared(s, activity)
        keeping = Keeping()
        if any(other.op is ops.READ and writes.after(other) for other in s.body.walk()):
            with self.b.trial():
                keeping = writes.cheapest(self._differentiate(s, activity, writes, None).wanted)
        self._differentiate(s, activity, writes, keeping)

    def _enter(self, s: Statement, sweep: ForwardSweep) -> None:
        b, parameters = self.b, s.body.parameters
        for parameter, x in zip(parameters, self.all(s.operands)):
            sweep.values[parameter] = b.new(b.read(x), parameter.ref.order) if isinstance(x.type, Ref) else x
        for root in (*parameters, *self._captured_roots(s, sweep.activity)):
            if isinstance(root.type, Ref) and root in sweep.activity:
                sweep.shadows[root] = sweep.zero_shadow(root)

    def _push_forward(self, s: Statement, activity: Activity) -> None:
        b, body, count = self.b, s.body, s["count"]
        sweep = GraphSweep(self, activity) if asks_for_graph(s) else TangentSweep(self, activity)
        self._enter(s, sweep)
        for x, tangent in zip(body.parameters[:count], self.all(s.operands[len(s.operands) - count :])):
            sweep.set_tangent(x, b.read(tangent) if x.is_memory else tangent)
        results = sweep.block(body)
        outputs = zip(body.yields[: s["pushed"]], s.results[len(results) :])
        tangents = [b.new(sweep.tangent(y), like.ref.order) if y.is_memory else sweep.tangent(y) for y, like in outputs]
        self.bind(s.results, [*results, *tangents])

    def _differentiate(self, s: Statement, activity: Activity, writes: Writes, keeping: Keeping | None) -> Residuals:
        b, body = self.b, s.body
        start = len(b.region.statements)
        forward = ForwardSweep(self, activity, keeping or Keeping())
        self._enter(s, forward)
        results = forward.block(body)

        top = Frame(b, b.region, b.region)
        residuals = Residuals(forward, writes, top, self.dependences, trial=keeping is None)
        sweep, middle = ReverseSweep(residuals, top), len(b.region.statements)
        sweep.run(body, [(body.yields[0], const(1, body.yields[0].dtype))])
        parameters = body.parameters[: s["count"]]
        gradients = [b.converted(forward.shadows[x] if x.is_memory else sweep.take(x), x.dtype) for x in parameters]
        self.bind(s.results, [*results, *gradients])
        reverse = b.region.statements[middle:]
        self._lay_tapes(residuals, sweep, start)
        _mark_reverse([*reverse, *(x for function in sweep.derived.values() for x in function.body.statements)])
        return residuals

    def _captured_roots(self, s: Statement, activity: Activity) -> list[Value]:
        free = captured_memory(s.body)
        roots = [x for x in dict.fromkeys(map(root_of, free)) if isinstance(x.type, Ref) and x in activity]
        for x, y in itertools.combinations(roots, 2):
            if self.aliases[x].written and self.aliases.may_alias(x, y):
                cause = "the differentiated function writes to captured arrays that may overlap"
                raise CompileError(cause, "Pass them as arguments.", s.position)
        return roots

    def _lay_tapes(self, residuals: Residuals, sweep: ReverseSweep, start: int) -> None:
        """Each region that saves anything gets a list: one push ends it, and one pop opens its reverse."""
        b, forward = self.b, sweep.forward
        functions = [function.body for function in (*forward.derived.values(), *sweep.derived.values())]
        for frame in residuals.frames.values():
            if not frame.taped:
                continue
            tapes = {b.root: b.emit(ops.LIST, type=List(tuple(x.type for x in frame.taped)))}
            b.region.statements.insert(start, b.region.statements.pop())
            if frame.b is not b:
                tapes |= {body: b.parameter(body, tapes[b.root].type) for body in functions}
                for call, caller in forward.calls:
                    call.operands += (tapes[caller],)
            push = Statement(ops.PUSH, (tapes[frame.forward.outermost], *frame.taped), {}, (), ())
            frame.forward.statements.append(push)
            pop = Statement(ops.POP, (tapes[frame.reverse.outermost],), {}, tuple(frame.taped.values()), ())
            frame.reverse.statements.insert(0, pop)
            for result in pop.results:
                result.statement = pop


def _mark_reverse(statements: list[Statement]) -> None:
    for s in statements:
        s.position = s.position if isinstance(s.position, Rare) else Reverse(s.position)
        for region in s.regions:
            _mark_reverse(region.statements)


def _warn_if_only_compared(s: Statement, activity: Activity) -> None:
    """Bisection and the like give a result that moves with an argument, and whose own derivative is zero."""
    arguments = s.body.parameters[: s["count"]]
    tests = [x for x in nested(s) if x.op in (ew.LESS, ew.LESS_EQUAL) and any(map(activity.depends, x.operands))]
    if tests and tests[0].position and not any(map(activity.is_needed, arguments)):
        message = "the argument reaches the result only through a comparison, so the gradient is zero"
        notices.warn(f"{message}: for a solver, use `tanjit.implicit`", UserWarning, tests[0].position)


def _refuse_reshaped_writes(grad: Statement, aliases: Aliases) -> None:
    """The private copy of an argument is contiguous, so reshaping it gives a view where NumPy may copy."""
    pairs = zip(grad.body.parameters, grad.operands)
    strided = {aliases[p] for p, x in pairs if isinstance(x.type, Ref) and not x.type.layout.dense}
    for s in nested(grad) if strided else ():
        if s.op in (ops.RESHAPABLE, ops.CONTIGUOUS) and (group := aliases[s.operands[0]]) in strided and group.written:
            cause = "a differentiated function both reshapes and writes to an argument that is not contiguous"
            raise CompileError(cause, "Pass np.ascontiguousarray of it.", s.position)
