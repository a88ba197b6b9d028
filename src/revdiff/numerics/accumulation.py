"""The rules that integrals and differential equations share. Both add up rates along a variable."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod

from revdiff.chain.masks import filled, sum_of_all
from revdiff.chain.nodes import Chain
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.chain.steps import reshaped
from revdiff.numerics.equation import Equation, Point
from revdiff.numerics.flat import flattened, unflattened
from revdiff.numerics.tangents import Direction, Motion, extended
from revdiff.transforms.scan_writer import ScanWriter

# With more nodes than this in the bodies of all the tangents, they are found one at a time, in a loop.
_MOST_TOGETHER, _NODES_OF_A_RESULT = 4000, 12


class Accumulation(Equation):
    """The first two arguments are where the variable ends and where it starts."""

    def motion(
        self, m: Chain, at: Point, variable: Value, args: Sequence[Value], seeds: dict[int, Value]
    ) -> Motion:
        """How a body sees these tangents of the arguments."""
        raise NotImplementedError

    def with_ends(self, at: Point, seeds: dict[int, Value], found: dict[int, Value]) -> dict[int, Value]:
        """The results' tangents, from those that the larger problem `found`."""
        raise NotImplementedError

    def _are_few(self, at: Point) -> bool:
        size = len(at.problem.body.chain.nodes) + _NODES_OF_A_RESULT * len(at.results)
        return not any(shape_of(at.args[i]) for i in at.moving) and size * len(at.moving) <= _MOST_TOGETHER

    def _partials(self, at: Point) -> dict[int, dict[int, Value]]:
        """In each argument that varies. One problem has them all, so every sweep shares one node."""

        def unit(position: int) -> Direction:
            return lambda m, variable, args: self.motion(m, at, variable, args, {position: 1.0})

        directions = list(map(unit, at.moving))
        larger, places = extended(at.problem, directions, at.is_masked, guards_digits=at.m.guards_digits)
        results = self.at(at.m, larger, at.args)
        at = at._replace(results=results[: len(at.results)] if any(places) else at.results)
        return {
            position: self.with_ends(at, {position: 1.0}, {i: results[k] for i, k in own.items()})
            for position, own in zip(at.moving, places, strict=True)
        }

    def _along(self, at: Point, tangents: dict[int, Value]) -> dict[int, Value]:
        """The tangents go in as more arguments."""

        def direction(m: Chain, variable: Value, args: Sequence[Value]) -> Motion:
            return self.motion(m, at, variable, args, dict(zip(tangents, args[len(at.args) :], strict=True)))

        extra = list(map(shape_of, tangents.values()))
        larger, (places,) = extended(at.problem, [direction], at.is_masked, extra, (), at.m.guards_digits)
        results = self.at(at.m, larger, [*at.args, *tangents.values()])
        return self.with_ends(at, tangents, {i: results[k] for i, k in places.items()})

    def push(self, at: Point, tangents: dict[int, Value]) -> dict[int, Value]:
        if not self._are_few(at):
            return self._along(at, tangents)
        partials, terms = self._partials(at), dict[int, list[Value]]()
        for position, tangent in tangents.items():
            for place, partial in partials[position].items():
                terms.setdefault(place, []).append(at.m.mul(partial, tangent))
        return {place: reduce(at.m.add, parts) for place, parts in terms.items()}

    def pull(self, at: Point, adjoints: dict[int, Value]) -> dict[int, Value]:
        if not self._are_few(at):
            return self._one_by_one(at, adjoints)
        found = {i: _weighed(at.m, partials, adjoints) for i, partials in self._partials(at).items()}
        return {position: x for position, x in found.items() if x is not None}

    def _one_by_one(self, at: Point, adjoints: dict[int, Value]) -> dict[int, Value]:
        """A solve for each element that varies, with the code for only one."""
        import numpy as np

        shapes: list[Shape] = [shape_of(at.args[i]) for i in at.moving]
        count = sum(map(prod, shapes))
        writer = ScanWriter(at.m, [0.0, float(count - 1)], count)
        body = writer.body
        args, results = ([writer.input("fixed", x) for x in group] for group in (at.args, at.results))
        places = reshaped(body, body.constant(np.arange(float(count))), (count,))
        unit = body.select(body.is_equal(places, writer.counter), 1.0, 0.0)
        seeds = unflattened(body, body.index(unit, (0,)) if shapes == [()] else unit, shapes)
        inside = at._replace(m=body, args=args, results=results)
        tangents = self._along(inside, dict(zip(at.moving, seeds, strict=True)))
        total = _weighed(body, tangents, {place: writer.input("fixed", x) for place, x in adjoints.items()})
        writer.output(0.0 if total is None else total, "row", ())
        found = flattened(at.m, writer.finish())
        parts = unflattened(at.m, at.m.index(found, (0,)) if shapes == [()] else found, shapes)
        return {i: filled(at.m, x, shape) for i, x, shape in zip(at.moving, parts, shapes, strict=True)}


def _weighed(m: Chain, tangents: dict[int, Value], adjoints: dict[int, Value]) -> Value | None:
    terms = [sum_of_all(m, m.mul(tangents[place], x)) for place, x in adjoints.items() if place in tangents]
    return reduce(m.add, terms) if terms else None
