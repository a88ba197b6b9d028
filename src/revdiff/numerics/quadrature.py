"""Two rules for one piece of an integral. Each gives `totals`, their `errors`, and `sizes`: those of |f|.

Gauss's is the quicker on a smooth integrand. The tanh-sinh rule crowds its points towards the ends, evenly
over the orders of magnitude, and so takes singular and infinite ends and features of any scale.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce
from itertools import accumulate

from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, forward_pass, reachable
from revdiff.chain.op import Mask, Value
from revdiff.chain.scan import has_equations
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.sweeps import magnitudes
from revdiff.numerics.switches import COMPARISONS, SWITCHES

_ORDERS = (10, 16, 26, 42, 68)
_RANGE = 2.0**330  # About 1e100: how far from its unit the tanh-sinh rule looks, in each direction.
_INSET = 2.0**-27  # How near it goes to an end that is not 0, as a part of that end.
_REACH = 5.25  # Of its own variable, whose first step is 1/4.
_FEWEST_LEVELS, _LEVELS_TO_LOOK, _MOST_LEVELS, _MOST_LEVELS_AROUND_EQUATIONS = 3.0, 7.0, 13.0, 9.0
_PARTIAL = {"sqrt", "pow", "ln", "log2", "log10", "log1p", "log_base", "asin", "acos", "acosh", "atanh"}
_LASTING = {*SWITCHES, "add", "sub", "mul", "div", "neg", "where", "select", "result", "sqrt", "sin", "cos"}
_TAIL_SAMPLES, _TAIL_RATIO = 15, 4.0


class Integrand:
    """`tolerance` is that of one piece."""

    def __init__(self, m: Block, problem: Problem, args: Sequence[Value]) -> None:
        self.m, self.problem, self._args = m, problem, args
        self.tolerance: Value = 0.1 * problem.tolerance

    def __call__(self, x: Value) -> list[Value]:
        return self.problem.body(self.m, [x, *self._args])

    def is_outside_domain(self, x: Value) -> Mask:
        """Whether a function is undefined here, as sqrt(-1) is; which no overflow can excuse."""
        m, chain = self.m, self.problem.original.body.chain
        values = forward_pass(chain, m, [x, *self._args][: len(chain.parameters)])
        functions = [x for x in chain.nodes if x.op.name in _PARTIAL]
        return m.any(
            [
                reduce(
                    m.mask_and,
                    [m.is_finite(values[arg.number]) for arg in x.args],
                    m.is_nan(values[x.number]),
                )
                for x in functions
            ]
        )

    def magnitudes(self, x: Value) -> list[Value]:
        if has_equations(chain := self.problem.body.chain):
            return self.zeros()  # They would not be worth another copy of each method.
        return magnitudes(self.m, chain, forward_pass(chain, self.m, [x, *self._args]), 1)

    def zeros(self, value: float = 0.0) -> list[Value]:
        return [filled(self.m, value, shape) for shape in self.problem.shapes]

    def is_accurate(self, totals: Sequence[Value], sizes: Sequence[Value], errors: Sequence[Value]) -> Mask:
        """What cancels to nothing cannot have digits of its own."""
        triples = zip(totals, sizes, errors, strict=True)
        return self.m.all([e <= self.tolerance * abs(x) + 8 * EPSILON * size for x, size, e in triples])


def _may_fade(chain: Chain) -> bool:
    """Whether it can underflow, so that samples of 0 may have missed something."""
    nodes = reachable(chain.outputs, lambda x: () if x.op.name in COMPARISONS else x.args)
    return any(
        _may_fade(x.settings[0].body.chain) if x.op.has_body else x.args and x.op.name not in _LASTING
        for x in nodes
    )


@cache
def _gauss_table() -> list[list[float]]:
    """For each order in turn: the nodes on 0..1, their weights, and what each adds to the value at 0 and
    at 1 of the polynomial through them.
    """
    from numpy.polynomial.legendre import leggauss

    columns: list[list[float]] = [[], [], [], []]
    for order in _ORDERS:
        nodes, weights = (x.tolist() for x in leggauss(order))
        at_end = [math.prod((1 - y) / (x - y) for y in nodes if y != x) for x in nodes]
        rows = [(1 + x) / 2 for x in nodes], [w / 2 for w in weights], at_end[::-1], at_end
        for column, row in zip(columns, rows, strict=True):
            column += row
    return columns


def gauss(f: Integrand, low: Value, high: Value, first: Value, last: Value, is_wanted: Mask) -> State:
    """Ever higher orders, until two agree. No node lies at an end, so a thin layer could hide there: the
    polynomial through the nodes must also come near the integrand's own values at `first` and `last`.
    """
    m, own, width = f.m, len(f.problem.original.lineage), high - low
    ends = State(first=f.zeros()[:own], last=f.zeros()[:own])
    with m.times(2.0, ends) as side:
        ends.first, ends.last = ends.last, f(m.select(side < 1.0, first, last))[:own]
    s = State(goes_on=is_wanted, rung=0.0, is_done=False, totals=f.zeros(), sizes=f.zeros(), errors=f.zeros())
    with m.while_(s):
        sums = State(totals=f.zeros(), sizes=f.zeros(), first=f.zeros()[:own], last=f.zeros()[:own])
        offset = m.lookup(list(accumulate(_ORDERS, initial=0)), s.rung)
        with m.times(m.lookup(_ORDERS, s.rung), sums) as count:
            node, weight, *shares = (m.lookup(column, offset + count) for column in _gauss_table())
            values = f(low + width * node)
            terms = [weight * x for x in values]
            sums.totals = list(map(m.add, sums.totals, terms))
            sums.sizes = [size + abs(term) for size, term in zip(sums.sizes, terms, strict=True)]
            sums.first, sums.last = (
                [y + share * x for y, x in zip(ys, values, strict=False)]
                for ys, share in zip((sums.first, sums.last), shares, strict=True)
            )
        totals, s.sizes = [width * x for x in sums.totals], [width * x for x in sums.sizes]
        s.totals, s.errors = totals, [abs(new - old) for new, old in zip(totals, s.totals, strict=True)]
        is_hiding = m.any(
            [
                abs(guess - value) > 1e3 * f.problem.tolerance * size  # Not if the value is 0/0.
                for guesses, values in zip((sums.first, sums.last), (ends.first, ends.last), strict=True)
                for guess, value, size in zip(guesses, values, sums.sizes, strict=False)
            ]
        )
        is_seen = (m.total(sums.sizes[:own]) > 0.0) | (not _may_fade(f.problem.body.chain))
        s.is_done = (s.rung > 0.0) & f.is_accurate(s.totals, s.sizes, s.errors) & m.no(is_hiding) & is_seen
        s.rung = s.rung + 1.0
        s.goes_on = m.no(s.is_done) & (s.rung < len(_ORDERS)) & m.is_finite(m.total(s.sizes))
    return State(is_done=s.is_done, totals=s.totals, sizes=s.sizes, errors=s.errors)


def tanh_sinh(f: Integrand, low: Value, high: Value) -> State:
    """It stops just short of a singular end, and `_tail` has the rest. An infinite end is taken as 1e100."""
    m, is_mirrored = f.m, f.m.is_equal(low, -math.inf)
    origin, end, sign = m.choose(is_mirrored, [high, low, -1.0], [low, high, 1.0])
    is_finite = m.is_finite(end)
    unit = m.select(is_finite, high - low, m.larger(abs(origin), 1.0))
    tails = State(totals=f.zeros(), errors=f.zeros(), place=origin, first=origin, last=end)
    with m.times(2.0, tails) as side:
        is_origin = side < 1.0
        is_outward, anchor = m.no(is_origin | is_finite), m.select(is_origin, origin, end)
        offset = m.select(
            is_outward, sign * unit * _RANGE, m.select(is_origin, sign, -sign) * _inset(m, anchor, unit)
        )
        tail = _tail(f, m.select(is_outward, 0.0, anchor), offset, is_outward)
        tails.first, tails.last = tails.last, tail.edge
        tails.place = m.select(m.total(tail.errors) > m.total(tails.errors), anchor, tails.place)
        tails.totals = list(map(m.add, tails.totals, tail.totals))
        tails.errors = list(map(m.add, tails.errors, tail.errors))
    # What is nothing but the rounding of terms that cancel has no digits to get right.
    noises = [1e-11 * m.finite_or_zero(x * unit) for x in f.magnitudes(origin + sign * 0.382 * unit)]
    s = _trapezoids(f, tails.first, tails.last, m.select(is_finite, 1.0, 1 / _RANGE), noises)
    at_ends = [m.select(size < x, 0.0, e) for e, size, x in zip(tails.errors, s.sizes, noises, strict=True)]
    unseen = m.select(s.is_seen, 0.0, math.inf)
    inside, walls, ends = m.total(s.errors), m.total(s.walls) + unseen, m.total(at_ends)
    is_walled, is_end = m.no(walls <= 0.01 * inside), (ends > inside) & (ends > walls)
    failure = m.select(is_walled & m.no(is_end), float(Failure.UNDEFINED), float(Failure.INACCURATE))
    return State(
        totals=list(map(m.add, s.totals, tails.totals)),
        sizes=s.sizes,
        errors=[a + b + c + unseen for a, b, c in zip(s.errors, s.walls, at_ends, strict=True)],
        failure=m.select(is_end & (ends > 1e-3 * m.total(s.sizes)), float(Failure.DIVERGES), failure),
        place=m.select(is_end, tails.place, m.select(is_walled, s.place, math.nan)),
    )


def _trapezoids(f: Integrand, first: Value, last: Value, middle: Value, noises: Sequence[Value]) -> State:
    """In u, where x goes as a sigmoid of sinh(u), with the step halved until the sum settles.

    At u = 0, the odds of the way from `first` to `last` are `middle`.
    """
    m, width = f.m, last - first
    s = State(goes_on=True, level=0.0, step=0.5, place=first, is_seen=False)
    vars(s).update(totals=f.zeros(), sizes=f.zeros(), errors=f.zeros(), walls=f.zeros())
    with m.while_(s):
        is_first, step = s.level < 1.0, 0.5 * s.step
        sums = State(totals=f.zeros(), sizes=f.zeros(), walls=f.zeros(), previous=f.zeros(), place=s.place)
        vars(sums).update(was_finite=True, is_seen=s.is_seen, has_hole=False, hole=0.0)
        with m.times(m.select(is_first, 2 * _REACH / step, _REACH / step), sums) as count:
            growth = m.exp(m.select(is_first, count, 2.0 * count + 1.0) * step - _REACH)
            shrinkage = 1.0 / growth
            odds = middle * m.exp(0.5 * math.pi * (growth - shrinkage))
            ahead = 1.0 / (1.0 + odds)
            behind = odds * ahead
            x = m.select(odds < 1.0, first + width * behind, last - width * ahead)
            weight = 0.5 * math.pi * abs(width) * (growth + shrinkage) * behind * ahead
            _add_sample(m, sums, x, [weight * value for value in f(x)])
            is_inner = m.smaller(abs(x - first), abs(x - last)) > 1e-12 * abs(x)
            is_hole = f.is_outside_domain(x) & is_inner & m.no(sums.was_finite | sums.has_hole)
            sums.has_hole, sums.hole = sums.has_hole | is_hole, m.select(is_hole, x, sums.hole)
        totals = [0.5 * old + step * new for old, new in zip(s.totals, sums.totals, strict=True)]
        s.sizes = [0.5 * old + step * new for old, new in zip(s.sizes, sums.sizes, strict=True)]
        s.errors = [
            m.select(size < noise, 0.0, abs(new - old))
            for new, old, size, noise in zip(totals, s.totals, s.sizes, noises, strict=True)
        ]
        s.totals, s.walls, s.is_seen = totals, sums.walls, sums.is_seen & m.no(sums.has_hole)
        s.place = m.select(sums.has_hole, sums.hole, sums.place)
        s.level, s.step = s.level + 1.0, step
        is_accurate = f.is_accurate(s.totals, s.sizes, list(map(m.add, s.errors, s.walls)))
        is_settled = is_accurate & (s.level >= _FEWEST_LEVELS) & (m.total(s.sizes) > 0.0)
        is_walled = m.any([wall > size for wall, size in zip(s.walls, s.sizes, strict=True)])
        is_hopeless = is_walled | m.no(m.total(s.sizes) > 0.0) | f.problem.is_rough
        most = _MOST_LEVELS_AROUND_EQUATIONS if has_equations(f.problem.body.chain) else _MOST_LEVELS
        most = m.select(is_hopeless, _LEVELS_TO_LOOK, most)
        s.goes_on = m.no(is_settled | sums.has_hole) & (s.level < most) & m.is_finite(m.total(s.sizes))
    return s


def _inset(m: Block, end: Value, unit: Value) -> Value:
    """A power of two, so that the points of a tail are exact."""
    wanted = m.larger(m.smaller(_INSET * abs(end), unit / 1024.0), unit / _RANGE)
    return m.pow(2.0, m.floor(m.log2(wanted)))


def _add_sample(m: Block, sums: State, x: Value, terms: Sequence[Value]) -> None:
    """Far out, a formula may overflow to NaN where it is truly next to nothing. So such a sample counts as
    0, and its finite neighbour as an error: `walls`.
    """
    is_finite = m.is_finite(m.total([abs(term) for term in terms]))
    terms = m.choose(is_finite, terms, [filled(m, 0.0, term.shape) for term in terms])
    sizes, is_wall = (
        [abs(term) for term in terms],
        is_finite & m.no(sums.was_finite) | m.no(is_finite) & sums.was_finite,
    )
    beside = [m.select(is_wall, a + b, 0.0) for a, b in zip(sizes, sums.previous, strict=True)]
    sums.place = m.select(m.total(beside) > m.total(sums.walls), x, sums.place)
    sums.totals, sums.sizes = list(map(m.add, sums.totals, terms)), list(map(m.add, sums.sizes, sizes))
    sums.walls, sums.previous = list(map(m.add, sums.walls, beside)), sizes
    sums.was_finite, sums.is_seen = is_finite, sums.is_seen | is_finite


def _tail(f: Integrand, anchor: Value, offset: Value, is_outward: Mask) -> State:
    """The integral from `edge` to the anchor, or outwards to infinity. The edge is `anchor + offset`; or
    the anchor itself, if the integrand is mild enough there.

    So near an end, the integrand is a power of the distance times a polynomial in its logarithm. Each run of
    four samples gives an estimate, and the best is kept: nearer ones fit better, but may be noisier.
    """
    m, spacing = f.m, math.log(_TAIL_RATIO)
    ratio = m.select(is_outward, _TAIL_RATIO, 1 / _TAIL_RATIO)
    s = State(offset=offset / (ratio * ratio), totals=f.zeros(), errors=f.zeros(math.inf), rises=f.zeros())
    vars(s).update(first=f.zeros(), second=f.zeros(), third=f.zeros(), at_edge=f.zeros(), nearest=f.zeros())
    with m.times(float(_TAIL_SAMPLES), s) as count:
        latest = [m.finite_or_zero(abs(s.offset) * value) for value in f(anchor + s.offset)]
        is_apart, past = abs(s.offset) >= EPSILON * abs(anchor), count - 2.0
        s.at_edge, s.nearest = m.choose(past <= 0.0, latest, s.at_edge), m.choose(is_apart, latest, s.nearest)
        for i, samples in enumerate(zip(latest, s.third, s.second, s.first, strict=True)):
            total, error = (spacing * x for x in _extrapolated(m, samples, past, s.at_edge[i]))
            is_better = (count >= 3.0) & is_apart & (error < s.errors[i])
            s.totals[i], s.errors[i] = m.choose(is_better, [total, error], [s.totals[i], s.errors[i]])
            # A peak that is too narrow for the floats here shows only as a rise.
            is_rising = (count >= 1.0) & is_apart & (abs(samples[0]) > abs(samples[1]))
            s.rises[i] = s.rises[i] + m.select(is_rising, abs(samples[0]), 0.0)
        s.first, s.second, s.third, s.offset = s.second, s.third, latest, s.offset * ratio
    is_mild = m.all([abs(a) <= 1e-5 * abs(b) for a, b in zip(s.nearest, s.at_edge, strict=True)]) & m.no(
        is_outward
    )
    return State(
        edge=m.select(is_mild, anchor, anchor + offset),
        totals=m.choose(is_mild, f.zeros(), s.totals),
        errors=m.choose(is_mild, list(map(m.abs, s.nearest)), list(map(m.add, s.errors, s.rises))),
    )


def _extrapolated(m: Block, samples: Sequence[Value], upto: Value, there: Value) -> tuple[Value, Value]:
    """The integral of g(n) from -inf to `upto`, given g(0) to g(3), if g is q^n times a quadratic.

    A cubic term gives the error, and so does missing the sample `there`. If that model will not do, the
    integral is taken as 0.
    """
    g0, g1, g2, g3 = samples
    first, second = g1 / g0, g2 / g1
    # This is exact for q^n times a line, whose successive ratios differ.
    q = first * (1.0 + m.sqrt(m.larger(1.0 - second / first, 0.0)))
    q = m.select(abs(1.0 - second / first) < 1e-6, first, q)
    rate, h1, h2, h3 = m.ln(q), g1 / q, g2 / (q * q), g3 / (q * q * q)
    d1, d2, d3 = h1 - g0, h2 - 2.0 * h1 + g0, h3 - 3.0 * (h2 - h1) - g0
    reach, scale = 1.0 / rate, m.exp(rate * upto) / rate
    centre = upto - reach  # The mean of n under the weight q^n, whose variance is reach².
    total = scale * (g0 + d1 * centre + 0.5 * d2 * (centre * (centre - 1.0) + reach * reach))
    error = scale * abs(d3) * (m.pow(abs(centre) + 1.0, 3.0) / 6.0 + m.pow(reach, 3.0))
    error = error + abs(there - scale * rate * (g0 + upto * (d1 + 0.5 * d2 * (upto - 1.0))))
    bound = 1e3 * (abs(there) + abs(g0) + abs(g1) + abs(g2) + abs(g3))
    is_fitted = (rate > 1e-4) & (error < bound)
    return m.select(is_fitted, total, 0.0), m.select(is_fitted, error, bound)
