"""The linear systems of an implicit step, with the exact Jacobian from the chain.

A tangent's rate depends on that tangent as the original's does on itself, and otherwise only on lower
derivatives. So one small factorization serves them all, one order after another.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from revdiff.chain.equation import Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import forward_pass
from revdiff.chain.op import Value
from revdiff.numerics.blocks import Block
from revdiff.numerics.flat import flattened, on_one_vector, unflattened
from revdiff.numerics.sweeps import dense_jacobian, tangents_of

# Right sides or solutions, by the position of the original state. One that is missing is 0.
Vector = dict[int, Value]
Solve = Callable[[Vector], Vector]


class Jacobian:
    """`diagonal` has, for each original state, the slope of its rate in itself. `radius` is about the
    largest eigenvalue's size, from the products J[i, j]*J[j, i], which no change of units alters.
    """

    def __init__(
        self, m: Block, problem: Problem, time: Value, states: Sequence[Value], args: Sequence[Value]
    ) -> None:
        self._m, self._problem, original = m, problem, problem.original
        self._values = forward_pass(problem.body.chain, m, [time, *states, *args])
        chain, self._shapes = original.body.chain, original.shapes
        count = len(self._shapes)
        own = args[: len(chain.parameters) - 1 - count]
        self._is_dense = any(self._shapes)
        if self._is_dense:
            import numpy as np

            vector = flattened(m, states[:count])
            self._matrix = dense_jacobian(m, on_one_vector(chain, count, 1), [vector, time, *own])
            self._identity = m.constant(np.eye(vector.shape[0]))
            self.diagonal = unflattened(m, m.sum(self._matrix * self._identity, (1,)), self._shapes)
            self.radius = m.sqrt(m.total([abs(self._matrix * m.transpose(self._matrix, (1, 0)))]))
            return
        values = forward_pass(chain, m, [time, *states[:count], *own])
        columns = [tangents_of(m, chain, values, {1 + j: 1.0}) for j in range(count)]
        self._rows = [{j: x[i] for j, x in enumerate(columns) if x[i] is not None} for i in range(count)]
        self.diagonal = [row.get(i, 0.0) for i, row in enumerate(self._rows)]
        pairs = [(x, self._rows[j].get(i)) for i, row in enumerate(self._rows) for j, x in row.items()]
        self.radius = m.sqrt(m.total([m.abs(m.mul(a, b)) for a, b in pairs if b is not None]))

    def solver(self, step: Value) -> Callable[[list[Value]], list[Value]]:
        m, lineage = self._m, self._problem.lineage
        solve = self._inverted(step) if self._is_dense else self._factored(step)
        groups: dict[tuple[int, ...], dict[int, int]] = {}
        for place, (path, origin) in enumerate(lineage):
            groups.setdefault(path, {})[origin] = place

        def changes(rates: list[Value]) -> list[Value]:
            found: dict[int, Value] = {0: step}  # By the position of the body's parameter.
            for order in sorted(set(map(len, groups))):
                coupling = tangents_of(m, self._problem.body.chain, self._values, found)
                for places in (places for path, places in groups.items() if len(path) == order):
                    right = {
                        i: step * (rates[k] if coupling[k] is None else rates[k] + coupling[k])
                        for i, k in places.items()
                    }
                    solution = solve(right)
                    found |= {1 + k: solution[i] for i, k in places.items()}
            return [found[1 + place] for place in range(len(lineage))]

        return changes

    def _inverted(self, step: Value) -> Solve:
        m, shapes = self._m, self._shapes
        inverse = m.solve(self._identity - step * self._matrix, self._identity)

        def solve(right: Vector) -> Vector:
            vector = flattened(m, [filled(m, right.get(i, 0.0), shape) for i, shape in enumerate(shapes)])
            return dict(enumerate(unflattened(m, m.matmul(inverse, vector), shapes)))

        return solve

    def _factored(self, step: Value) -> Solve:
        """Sparse LU with no pivoting. A poor pivot spoils the step, and a shorter step has better ones."""
        m = self._m
        rows = [{j: -step * x for j, x in row.items()} for row in self._rows]
        for i, row in enumerate(rows):
            row[i] = m.add(1.0, row.get(i, -0.0))
            for k in range(i):
                if k in row:
                    row[k] = m.mul(row[k], rows[k][k])
                    for j in filter(k.__lt__, rows[k]):
                        row[j] = m.sub(row.get(j, 0.0), m.mul(row[k], rows[k][j]))
            row[i] = m.div(1.0, row[i])

        def eliminated(x: Vector, i: int, columns: range) -> Value | None:
            terms = [m.neg(m.mul(rows[i][j], x[j])) for j in columns if j in x and j in rows[i]]
            terms = [x[i], *terms] if i in x else terms
            return reduce(m.add, terms) if terms else None

        def solve(right: Vector) -> Vector:
            x = dict(right)
            for i in range(len(rows)):
                if (value := eliminated(x, i, range(i))) is not None:
                    x[i] = value
            for i in reversed(range(len(rows))):
                if (value := eliminated(x, i, range(i + 1, len(rows)))) is not None:
                    x[i] = m.mul(value, rows[i][i])
            return x

        return solve
