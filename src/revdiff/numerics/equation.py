"""What the three kinds of equation share: rules and a method for one point serve for many."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import lru_cache, partial, reduce
from typing import NamedTuple

from revdiff.chain.algebra import Algebra
from revdiff.chain.body import Body
from revdiff.chain.equation import STATUS, EquationOp, Problem
from revdiff.chain.masks import as_numbers, either, filled, is_nonzero
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.chain.steps import Flow, Site, reshaped, settled
from revdiff.numerics.blocks import Block, State
from revdiff.transforms.batch import Item, batched
from revdiff.transforms.simplify import SimplifiedChain, plain


class Effort(Enum):
    HASTY = "leaves out what is seldom needed, so compiles sooner; gives up if that is needed after all"
    PORTABLE = "does all that it can without a library"
    THOROUGH = "also sorts the times that a solution is read at"


class Point(NamedTuple):
    """One use of an equation, without its axis of points. `moving` are the arguments that vary."""

    m: Chain
    problem: Problem
    args: Sequence[Value]
    results: Sequence[Value]
    moving: Sequence[int]
    is_masked: bool


Rule = Callable[[Point, dict[int, Value]], dict[int, Value]]


def _at_each_point(m: Algebra, mask: Mask, points: Shape) -> Mask:
    """Whether it is set anywhere, within each point."""
    if len(shape := shape_of(mask)) <= len(points):
        return mask
    return is_nonzero(m, m.sum(as_numbers(m, mask, shape), tuple(range(len(points), len(shape)))))


def _any_of(m: Algebra, masks: Iterable[tuple[Mask, Shape]]) -> Mask:
    return reduce(partial(either, m), (_at_each_point(m, *pair) for pair in masks), False)


def _aligned(m: Algebra, mask: Mask, shape: Shape) -> Mask:
    """A mask of points, for a value of this shape."""
    if not shape_of(mask) or len(shape) == 1:
        return mask
    return is_nonzero(m, reshaped(m, as_numbers(m, mask, shape[:1]), shape[:1] + (1,) * len(shape[1:])))


class Equation(EquationOp):
    def push(self, at: Point, tangents: dict[int, Value]) -> dict[int, Value]:
        """The results' tangents, from the arguments'."""
        raise NotImplementedError

    def pull(self, at: Point, adjoints: dict[int, Value]) -> dict[int, Value]:
        """The arguments' adjoints, from the results'."""
        raise NotImplementedError

    def solve(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        """The results and the status, at one point."""
        raise NotImplementedError

    def solve_all(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        have_points = problem.have_points(list(map(shape_of, args)))
        with m.each_row([x for x, has in zip(args, have_points, strict=True) if has], State()) as (row, out):
            cells = iter(row)
            out += self.solve(
                m, problem, [next(cells) if h else x for x, h in zip(args, have_points, strict=True)], effort
            )
        return out

    def at(
        self, m: Algebra, problem: Problem, args: Sequence[Value], with_status: bool = False
    ) -> list[Value]:
        """Applies the operation, and gives its results."""
        joint, shapes = m[self](*args, problem), self.shapes(list(map(shape_of, args)), (problem,))
        return [m.result(joint, *result) for result in enumerate(shapes if with_status else shapes[:-STATUS])]

    def varying(self, site: Site, moving: Sequence[int]) -> list[Mask]:
        points, shapes = self._points(site), self.shapes(list(map(shape_of, site.args)), site.settings)
        anywhere = _any_of(site.m, ((site.varies[i] if site.varies else True, points[i]) for i in moving))
        return [*(_aligned(site.m, anywhere, shape) for shape in shapes[:-STATUS]), *[False] * STATUS]

    def jvp(self, site: Site, tangents: dict[int, Flow]) -> dict[int, Flow]:
        m, points = site.m, self._points(site)
        given = {
            i: Item(filled(m, settled(m, x), site.shape(i)), bool(points[i])) for i, x in tangents.items()
        }
        live = _any_of(m, ((flow[1], points[i]) for i, flow in tangents.items()))
        found = self._applied(self.push, site, site.moving or list(tangents), given)
        return {place: (x, _aligned(m, live, shape_of(x))) for place, x in found.items()}

    def vjp(self, site: Site, moving: Sequence[int], adjoints: dict[int, Flow]) -> dict[int, Flow]:
        m, points, results = site.m, self._points(site), self.results(site)
        whole = max(points)
        given = {
            place: Item(filled(m, settled(m, flow), shape_of(results[place])), bool(whole))
            for place, flow in adjoints.items()
        }
        live, flows = _any_of(m, ((flow[1], whole) for flow in adjoints.values())), {}
        for position, x in self._applied(self.pull, site, moving, given).items():
            flows[position] = x, _aligned(m, live, shape_of(x))
            if whole and not points[position]:
                flows[position] = m.sum(settled(m, flows[position]), (0,)), _at_each_point(m, live, ())
        return flows

    @staticmethod
    def _points(site: Site) -> list[Shape]:
        """Of each argument."""
        shapes = list(map(shape_of, site.args))
        return [s[:has] for s, has in zip(shapes, site.settings[0].have_points(shapes), strict=True)]

    def _applied(
        self, rule: Rule, site: Site, moving: Sequence[int], given: dict[int, Item]
    ) -> dict[int, Value]:
        """A rule writes a chain for one point, which is then run at all of them."""
        m, points = site.m, self._points(site)
        items = [
            *(Item(x, bool(own)) for x, own in zip(site.args, points, strict=True)),
            *(Item(x, any(points)) for x in self.results(site)[:-STATUS]),
            *given.values(),
        ]
        shapes = tuple(shape_of(x)[has_points:] for x, has_points in items)
        places, body = _written(
            rule,
            site.settings[0],
            shapes,
            tuple(moving),
            tuple(given),
            site.varies is not None,
            m.guards_digits,
        )
        if any(points):
            found = batched(body.chain, m, max(points)[0], items)
        else:
            found = outputs_of(body.chain, m, [plain(x) for x, _ in items])
        return dict(zip(places, found, strict=True))


@lru_cache(256)
def _written(
    rule: Rule,
    problem: Problem,
    shapes: tuple[Shape, ...],
    moving: tuple[int, ...],
    given: tuple[int, ...],
    is_masked: bool,
    guards_digits: bool,
) -> tuple[list[int], Body]:
    m = SimplifiedChain(guards_digits)
    parameters = list(map(m.add_parameter, shapes))
    operands, flows = parameters[: -len(given)], dict(zip(given, parameters[-len(given) :], strict=True))
    args, results = operands[: -len(problem.lineage)], operands[-len(problem.lineage) :]
    found = rule(Point(m, problem, args, results, moving, is_masked), flows)
    return list(found), Body(m.finish(list(found.values())))
