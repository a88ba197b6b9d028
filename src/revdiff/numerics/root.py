"""`root`. Its derivative comes from the implicit function theorem, never from the iterations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from revdiff.calculus.derivatives import linearize, vector_seeds
from revdiff.calculus.sweeps import reverse_sweep
from revdiff.chain.equation import Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, forward_pass, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import transpose
from revdiff.chain.steps import settled
from revdiff.numerics.blocks import Block
from revdiff.numerics.equation import Effort, Equation, Point
from revdiff.numerics.flat import flattened, on_one_vector, unflattened
from revdiff.numerics.newton import BracketedSearch, ScalarSearch, Search
from revdiff.numerics.sweeps import dense_jacobian, tangents_of
from revdiff.transforms.unroll import unrolled


class _Root(Equation):
    """The arguments are a start for each unknown or the ends of a bracket, and then what the body uses."""

    def __init__(self, name: str, has_bracket: bool) -> None:
        super().__init__(name, "root")
        self._has_bracket = has_bracket

    def _corrections(self, at: Point, residuals: Sequence[Value | None], transposed: bool) -> list[Value]:
        """The changes in the unknowns that would cancel these residuals."""
        system, m = on_one_vector(at.problem.body.chain, len(at.results)), Chain()
        unknowns, *args = m.parameters_like(system)
        right = m.add_parameter(unknowns.shape)
        jacobian = dense_jacobian(m, system, [unknowns, *args])
        if not right.shape:
            m.finish([m.div(right, jacobian)])
        else:
            m.finish([m.solve(transpose(m, jacobian) if transposed else jacobian, right)])
        given = [
            filled(at.m, 0.0, s) if x is None else x
            for x, s in zip(residuals, at.problem.shapes, strict=True)
        ]
        if at.problem.is_on_scalars:
            return list(map(at.m.neg, outputs_of(unrolled(m), at.m, [*at.results, *at.args, *given])))
        (found,) = outputs_of(m, at.m, [flattened(at.m, at.results), *at.args, flattened(at.m, given)])
        return unflattened(at.m, at.m.neg(found), at.problem.shapes)

    def push(self, at: Point, tangents: dict[int, Value]) -> dict[int, Value]:
        chain, count = at.problem.body.chain, len(at.results)
        values = forward_pass(chain, at.m, [*at.results, *at.args])
        changes = tangents_of(at.m, chain, values, {count + i: x for i, x in tangents.items()}, at.is_masked)
        return (
            dict(enumerate(self._corrections(at, changes, False)))
            if any(x is not None for x in changes)
            else {}
        )

    def pull(self, at: Point, adjoints: dict[int, Value]) -> dict[int, Value]:
        chain, count = at.problem.body.chain, len(at.results)
        weights = self._corrections(at, list(map(adjoints.get, range(count))), True)
        swept = linearize(chain, at.m, [*at.results, *at.args], [count + i for i in at.moving], at.is_masked)
        flows = dict(reverse_sweep(swept, vector_seeds(chain.outputs, weights)))
        pairs = zip(at.moving, swept.wrt, strict=True)
        return {i: filled(at.m, settled(at.m, flows[x]), x.shape) for i, x in pairs if x in flows}

    def solve(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        start = flattened(m, args[: len(problem.lineage)])
        search = BracketedSearch if self._has_bracket else Search if start.shape else ScalarSearch
        x, failure, place = search(m, problem, args, start).run()
        found = unflattened(m, m.select(m.is_equal(failure, 0.0), x, math.nan), problem.shapes)
        return [*found, failure, place]


ROOT, BRACKETED_ROOT = _Root("root_from", has_bracket=False), _Root("root_within", has_bracket=True)
