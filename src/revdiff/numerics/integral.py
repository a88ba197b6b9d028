"""`integral`: cut at each switch and landmark, and each piece by the first rule that converges on it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import both, filled, is_nonzero, negated, sum_of_all
from revdiff.chain.nodes import Chain, Node, forward_pass, reachable
from revdiff.chain.op import Mask, Value
from revdiff.errors import LimitError
from revdiff.numerics.accumulation import Accumulation
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.equation import Effort, Point
from revdiff.numerics.landmarks import divisor
from revdiff.numerics.places import next_place
from revdiff.numerics.quadrature import Integrand, gauss, tanh_sinh
from revdiff.numerics.sweeps import tangents_of
from revdiff.numerics.switches import switches_of
from revdiff.numerics.tangents import Motion, rates_at

_SIGNS = (1.0, -1.0)  # Of the upper and the lower limit, in Leibniz's rule.
_MOST_PIECES, _FEW_PIECES = 1e6, 500.0
_NEGLIGIBLE_PIECES = 200  # So many in a row end an infinite range.


def _limits(m: Chain, problem: Problem, args: Sequence[Value]) -> Sequence[Value]:
    """The upper, and the lower."""
    limits = problem.original.limits
    return limits(m, [0.0, *args][: len(limits.chain.parameters)]) if limits else args[:2]


def _speeds(m: Chain, problem: Problem, args: Sequence[Value], seeds: dict[int, Value]) -> dict[int, Value]:
    """The tangents of the limits that move."""
    if (limits := problem.original.limits) is None:
        return {end: seeds[end] for end in (0, 1) if end in seeds}
    inputs = [0.0, *args][: len(limits.chain.parameters)]
    given = {1 + i: x for i, x in seeds.items() if 1 + i < len(inputs)}
    found = tangents_of(m, limits.chain, forward_pass(limits.chain, m, inputs), given)
    return {end: x for end, x in enumerate(found) if x is not None}


def _is_singular(m: Chain, problem: Problem, args: Sequence[Value], end: int) -> Mask:
    """Whether the integrand is too steep at a finite limit for Leibniz's rule, whose terms would cancel."""
    ends = _limits(m, problem, args)
    chain, limit, other = problem.body.chain, ends[end], ends[1 - end]
    values = forward_pass(chain, m, [limit, *args[: len(chain.parameters) - 1]])
    width = m.minimum(m.abs(m.sub(limit, other)), m.abs(limit) + m.select(is_nonzero(m, limit), 0.0, 1.0))
    slopes, excess = tangents_of(m, chain, values, {0: width}, masked=True), 0.0
    for output, slope in zip(chain.outputs, slopes, strict=True):
        size = m.abs(values[output.number])
        is_mild = both(
            m, m.is_at_most(m.abs(0.0 if slope is None else slope), 1e8 * size), m.is_less(size, math.inf)
        )
        excess = excess + sum_of_all(m, filled(m, m.select(is_mild, 0.0, 1.0), output.shape))
    is_finite = both(m, m.is_less(m.abs(limit), math.inf), m.is_less(0.0, width))
    return both(m, is_finite, is_nonzero(m, excess))


def _is_plainly_infinite(rate: Value) -> bool:
    """As 1/(a - x) is at x = a."""
    nodes = reachable([rate]) if isinstance(rate, Node) else []
    below = reachable(x for x in map(divisor, nodes) if x)
    return any(x.op.name == "sub" and x.args[0] is x.args[1] for x in below)


class _Integral(Accumulation):
    """Leibniz's rule gives the slope in a limit. Where the integrand is singular there, the variable is
    instead dragged along with the limit. That only ever mends a NaN, so it is left to the masked sweep.
    """

    def motion(
        self, m: Chain, at: Point, variable: Value, args: Sequence[Value], seeds: dict[int, Value]
    ) -> Motion:
        if not (at.is_masked and m.guards_digits and (speeds := _speeds(m, at.problem, args, seeds))):
            return Motion(seeds)
        is_dragged = [end in speeds and _is_singular(m, at.problem, args, end) for end in (0, 1)]
        upper, lower = (m.select(is_dragged[end], speeds.get(end, 0.0), 0.0) for end in (0, 1))
        high, low = _limits(m, at.problem, args)
        is_finite = m.is_less(m.abs(m.sub(high, low)), math.inf)
        stretch = m.select(is_finite, m.div(m.sub(upper, lower), m.sub(high, low)), 0.0)
        # Counted from the nearer limit, where it must cancel the most digits.
        above, below = m.sub(variable, high), m.sub(variable, low)
        is_upper = m.is_less(m.abs(above), m.abs(below))
        speed = m.select(is_upper, upper + stretch * above, lower + stretch * below)
        is_still = negated(m, m.mask_or(*is_dragged))
        return Motion(seeds, m.select(is_finite, speed, m.add(upper, lower)), stretch, is_still=is_still)

    def with_ends(self, at: Point, seeds: dict[int, Value], found: dict[int, Value]) -> dict[int, Value]:
        m, found, limits = at.m, dict(found), _limits(at.m, at.problem, at.args)
        for end, speed in _speeds(m, at.problem, at.args, seeds).items():
            is_left_out: Mask = False
            if at.is_masked and m.guards_digits:
                is_infinite = m.is_equal(m.abs(limits[end]), math.inf)
                is_left_out = m.mask_or(_is_singular(m, at.problem, at.args, end), is_infinite)
            rates = rates_at(m, at.problem, limits[end], [], at.args)
            if not m.guards_digits and any(map(_is_plainly_infinite, rates)):
                raise LimitError(
                    "the integrand is infinite at a limit that moves, so Leibniz's rule gives no formula for "
                    "this partial; substitute a variable whose limits are fixed, or use export"
                )
            for place, rate in enumerate(rates):
                term = m.select(is_left_out, 0.0, m.mul(m.mul(rate, _SIGNS[end]), speed))
                term = filled(m, term, at.problem.shapes[place])
                found[place] = m.add(found[place], term) if place in found else term
        return found

    def solve(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        """Pieces may cancel each other. Then they are found again, as exactly as rounding allows."""
        f, tolerance = Integrand(m, problem, args), problem.tolerance
        upper, lower = _limits(m, problem, args)
        is_reversed = m.is_less(upper, lower)
        low, high = m.choose(is_reversed, [upper, lower], [lower, upper])
        s = State(goes_on=True, is_again=False, totals=f.zeros(), failure=0.0, place=low)
        with m.while_(s):
            f.tolerance = m.select(s.is_again, 1e-6, 0.1) * tolerance
            found = _pieces(f, args, low, high)
            are_good = [
                m.all(
                    [
                        (e <= tolerance * (abs(x) + 1e-5 * size))
                        | s.is_again & (abs(x) + e <= 0.1 * tolerance * size)
                    ]
                )
                & found.is_whole
                for x, size, e in found.parts
            ]
            is_near = m.all([e <= tolerance * size for _, size, e in found.parts]) & found.is_whole
            is_good, s.place = m.all(are_good), found.place
            s.goes_on, s.is_again = is_near & m.no(is_good | s.is_again), True
            s.totals = [m.select(good, x, math.nan) for good, x in zip(are_good, found.totals, strict=True)]
            s.failure = m.select(
                is_good, 0.0, m.select(found.failure > 0.0, found.failure, float(Failure.INACCURATE))
            )
        return [*(m.select(is_reversed, -1.0, 1.0) * total + 0.0 for total in s.totals), s.failure, s.place]


def _pieces(f: Integrand, args: Sequence[Value], low: Value, high: Value) -> State:
    """`parts` has the total, size and error of each result. Its `totals` have the `jumps` too."""
    m, problem = f.m, f.problem
    most = _FEW_PIECES if problem.is_rough else _MOST_PIECES
    s = State(
        goes_on=m.is_less(low, high), edge=low, inside=low, pieces=0.0, idle=0.0, failure=0.0, place=low
    )
    vars(s).update(totals=f.zeros(), sizes=f.zeros(), errors=f.zeros(), jumps=f.zeros())
    with m.while_(s):
        # Floats are densest at 0, so a piece that ends there finds a feature of any width.
        limit = m.select((s.edge < 0.0) & (high > 0.0), 0.0, high)
        place = State(before=limit, after=limit, is_exact=True)
        if switches_of(problem).has_places:
            place = next_place(m, problem, args, s.inside, limit)
        edge = m.select(place.is_exact, place.before, place.after)
        piece = _piece(f, s.edge, edge, s.inside, place.before)
        if problem.jump:
            with m.when(place.before < place.after, s):
                s.jumps = list(map(m.add, s.jumps, problem.jump(m, [place.before, place.after, *args])))
        is_worst = m.no(m.total(piece.errors) <= m.total(s.errors))
        s.failure, s.place = m.choose(is_worst, [piece.failure, piece.place], [s.failure, s.place])
        for name in ("totals", "sizes", "errors"):
            setattr(s, name, list(map(m.add, getattr(s, name), getattr(piece, name))))
        is_idle = m.all([part <= EPSILON * size for part, size in zip(piece.sizes, s.sizes, strict=True)])
        is_idle = is_idle & (m.total(s.sizes) > 0.0) & m.is_equal(high, math.inf)
        s.edge, s.inside = edge, place.after
        s.pieces, s.idle = s.pieces + 1.0, m.select(is_idle, s.idle + 1.0, 0.0)
        is_left = (place.before < high) & (s.idle < _NEGLIGIBLE_PIECES) & m.is_finite(m.total(s.errors))
        s.failure = m.select(is_left & (s.pieces >= most), float(Failure.TOO_LONG), s.failure)
        s.goes_on = is_left & (s.pieces < most)
    # A jump with no slope spoils its own partial, and no other.
    judged = [total + m.finite_or_zero(jump) for total, jump in zip(s.totals, s.jumps, strict=True)]
    s.parts, s.is_whole = (
        list(zip(judged, s.sizes, s.errors, strict=True)),
        (s.pieces < most) & m.is_at_most(low, high) & m.is_finite(m.total(s.errors)),
    )
    s.totals = list(map(m.add, s.totals, s.jumps))
    return s


def _piece(f: Integrand, low: Value, high: Value, first: Value, last: Value) -> State:
    """`first` and `last` are the outermost floats that are on this side of any switch."""
    m = f.m
    is_sliver = high - low <= 4 * EPSILON * m.smaller(abs(low), abs(high)) + 1e-300
    piece = gauss(f, low, high, first, last, m.no(is_sliver) & m.is_finite(high - low))
    vars(piece).update(failure=0.0, place=low)
    with m.when(m.no(piece.is_done | is_sliver), piece):
        vars(piece).update(vars(tanh_sinh(f, low, high)))
    return piece


INTEGRAL = _Integral("integral", "integral")
