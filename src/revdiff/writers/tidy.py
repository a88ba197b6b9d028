"""A chain that does school algebra as it grows: it gathers like terms and cancels like factors.

Unlike the simplifier's, its rewrites hold only where every part is finite and in range: it writes
`x/x` as 1 and `x/y/y` as `x/y^2`. So it serves formulas for people, and never an engine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from revdiff.chain import ops
from revdiff.chain.algebra import FLOATS, Algebra
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, PARAMETER, Elementwise, Op, Value
from revdiff.chain.ops.ieee import power
from revdiff.chain.shapes import broadcast_shapes, shape_of
from revdiff.transforms.simplify import plain
from revdiff.writers.ratios import as_ratio, rounded_off
from revdiff.writers.vocabulary import SayableChain, is_zero, parts

# Larger sums and products are not opened up again, which keeps the work linear.
_MOST_TERMS = 24
_MOST_FACTORS = 12
_MOST_OPENED = 5000


def _product_value(m: Algebra, *operands: Any) -> Value:
    *bases, coefficient, exponents = operands
    top, bottom = as_ratio(coefficient)
    for base, exponent in zip(bases, exponents, strict=True):
        factor = base if abs(exponent) == 1 else m.pow(base, abs(exponent))
        top, bottom = (top * factor, bottom) if exponent > 0 else (top, bottom * factor)
    return m.div(top, bottom)


# coefficient · Π baseᵉˣᵖᵒⁿᵉⁿᵗ, a sum of any number of terms, and a constant that keeps its name.
FACTORS = Elementwise("factors", (), settings=["coefficient", "exponents"], definition=_product_value)
TERMS = Elementwise("terms", (), definition=lambda m, *terms: reduce(m.add, terms))
NAMED = Elementwise("named", (), settings=["value"], definition=lambda m, value: value)


class _Term(NamedTuple):
    coefficient: float
    powers: dict[Node, float]


def _term(x: Value) -> _Term:
    if not isinstance(x := plain(x), Node):
        return _Term(float(x), {})
    if x.op is FACTORS and len(x.args) <= _MOST_FACTORS:
        return _Term(x.setting("coefficient"), dict(zip(x.args, x.setting("exponents"), strict=True)))
    return _Term(1.0, {x: 1.0})


def _place(base: Node) -> tuple[int, int]:
    """Constants lead a product, and a matrix product ends it."""
    is_constant = base.op in (NAMED, CONSTANT) or (len(base.args) == 1 and base.args[0].op is CONSTANT)
    return 0 if is_constant and not base.shape else 2 if base.op is ops.MATMUL else 1, base.number


def _branch(x: Value) -> list[Value]:
    """The condition and a, if x is `where(condition, a, 0)`."""
    return chosen[:2] if (chosen := parts(x, "where")) and is_zero(chosen[2]) else []


def _conditions_of_terms(x: Value) -> list[Value]:
    """Their conditions, if x is a sum of nothing but such branches."""
    branches = [_branch(term) for term in parts(x, "terms")]
    return [branch[0] for branch in branches] if all(branches) and len(branches) <= _MOST_TERMS else []


class TidyChain(SayableChain):
    def __init__(self) -> None:
        super().__init__()
        self._made: dict[Hashable, Node] = {}
        # The reverse sweep meets terms and conditions last first; knowing so, they go back in order.
        self.is_sweeping_back = False

    def rewritten(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value | None:
        if op.name in _REWRITES and (result := _REWRITES[op.name](self, *arguments, *settings)) is not None:
            return result
        if op.floats and not settings and not op.gives_mask and all(isinstance(x, float) for x in arguments):
            value = FLOATS[op](*arguments)
            if math.isfinite(value) and not value.is_integer():  # ln(2) says more than 0.693…
                return self._made_once(op, arguments)
        return super().rewritten(op, arguments, settings)

    def _made_once(self, op: Op, arguments: Sequence[Value], *settings: Any) -> Node:
        args = tuple(map(self.node_for, arguments))
        key = (op, frozenset(args) if op is TERMS else args, settings)
        if key not in self._made:
            self._made[key] = self.append(op, args, settings, broadcast_shapes([arg.shape for arg in args]))
        return self._made[key]

    def named(self, value: Value) -> Value:
        """pi, e and the constants in derivative rules, as people know them."""
        if not isinstance(value, float):
            return value
        if value in (math.pi, math.e):
            return self._made_once(NAMED, (), value)
        return _KNOWN[value](self) if value in _KNOWN else value

    def _product(self, coefficient: float, powers: dict[Node, float]) -> Value:
        bases = []
        for base in sorted(powers, key=_place):
            if base.op is CONSTANT and not base.shape and powers[base].is_integer():
                coefficient *= power(base.setting("value"), powers[base])
            elif powers[base]:
                bases.append(base)
        coefficient, exponents = rounded_off(coefficient), tuple(powers[base] for base in bases)
        if not bases or not coefficient:
            return coefficient + 0.0
        if coefficient == 1 and exponents == (1,):
            return bases[0]
        return self._made_once(FACTORS, bases, coefficient, exponents)

    def times(self, x: Value, y: Value, exponent: float = 1.0) -> Value:
        """x · y^exponent. What is not selected stays nothing, so a branch takes the other factor inside."""
        conditions = []
        if branch := _branch(x):
            conditions, x = branch[:1], branch[1]
        elif self.is_sweeping_back and isinstance(y, Node) and (alternatives := _conditions_of_terms(x)):
            conditions = [reduce(self.mask_or, alternatives)]
        if exponent == 1 and (branch := _branch(y)):
            conditions, y = conditions + branch[:1], branch[1]
        (coefficient, powers), other = _term(self.named(x)), _term(self.named(y))
        if not exponent.is_integer() and (other.powers or power(other.coefficient, exponent) % 1):
            other = _Term(1.0, {self.node_for(y): 1.0})  # sqrt(x^2) is not x.
        for base, count in other.powers.items():
            powers[base] = rounded_off(powers.get(base, 0.0) + count * exponent)
        coefficient *= power(other.coefficient, exponent)
        if coefficient == -1 and list(powers.values()) == [1] and next(iter(powers)).op is TERMS:
            result = self.plus(0.0, next(iter(powers)), -1.0)
        else:
            result = self._product(coefficient, powers)
        return self.where(reduce(self.mask_and, conditions), result, 0.0) if conditions else result

    def plus(self, x: Value, y: Value, sign: float = 1.0) -> Value:
        if is_zero(y):
            return x
        if sign == 1 and (merged := self._merged_branches(x, y)) is not None:
            return merged
        signed = []
        for value, scale in ((x, 1.0), (y, sign)):
            terms = parts(value, "terms")
            for term in map(_term, terms if 0 < len(terms) <= _MOST_TERMS else [value]):
                signed.append(_Term(scale * term.coefficient, term.powers))
        return self._sum(signed)

    def _sum(self, terms: Sequence[_Term]) -> Value:
        gathered: dict[Hashable, _Term] = {}
        for term in terms:
            key = frozenset(term.powers.items())
            earlier = gathered[key].coefficient if key in gathered else 0.0
            gathered[key] = _Term(earlier + term.coefficient, term.powers)
        kept = [term for term in gathered.values() if term.coefficient]
        if leader := next((place for place, term in enumerate(kept) if term.coefficient > 0), 0):
            kept.insert(0, kept.pop(leader))  # b - a, not -a + b
        values = [self._product(*term) if term.powers else term.coefficient for term in kept]
        return self._made_once(TERMS, values) if len(values) > 1 else values[0] if values else 0.0

    def multiplied_out(self, x: Value) -> Value:
        """With its brackets opened, unless that is a long job, so that a derivative's like terms meet."""
        pending, terms = [x], list[_Term]()
        while pending:
            if len(terms) + len(pending) > _MOST_OPENED:
                return x
            term = _term(value := pending.pop())
            if bracket := next(
                (base for base, k in term.powers.items() if base.op is TERMS and k == 1), None
            ):
                rest = self.times(value, bracket, -1.0)
                pending += [self.times(rest, inner) for inner in parts(bracket, "terms")][::-1]
            else:
                terms.append(term)
        return self._sum(terms)

    def _merged_branches(self, x: Value, y: Value) -> Value | None:
        """`where(c, a, 0) + where(not c, b, 0)` is `where(c, a, b)`, also inside an outer condition."""
        if not ((first := _branch(x)) and (second := _branch(y))):
            return None
        (c, a), (d, b), outer = first, second, True
        if c is d:
            return self.where(c, self.plus(a, b), 0.0)
        if (p := parts(c, "logical_and")) and (q := parts(d, "logical_and")) and p[0] is q[0]:
            outer, c, d = p[0], p[1], q[1]
        if d.number < c.number:  # The formula's own condition is older than its negation.
            c, a, d, b = d, b, c, a
        return self.where(outer, self.where(c, a, b), 0.0) if self.logical_not(c) is d else None


def as_arithmetic(chain: Chain) -> Chain:
    """With ordinary operations for its sums and products, so that it can be differentiated again."""
    m, copies = Chain(), list[Value]()
    inputs = iter(m.parameters_like(chain))
    for node in chain.nodes:
        args = [copies[arg.number] for arg in node.args]
        if node.op is FACTORS:
            factors = (
                x if k == 1 else m.pow(x, k) for x, k in zip(args, node.setting("exponents"), strict=True)
            )
            copies.append(reduce(m.mul, factors, node.setting("coefficient")))
        elif node.op in (TERMS, NAMED):
            copies.append(reduce(m.add, args) if args else m.constant(node.setting("value")))
        else:
            copies.append(
                next(inputs)
                if node.op is PARAMETER
                else m.append(node.op, list(map(m.node_for, args)), node.settings, node.shape)
            )
    return m.finish([copies[node.number] for node in chain.outputs])


def _where(m: TidyChain, condition: Value, a: Value, b: Value) -> Value | None:
    if is_zero(b) and (inner := _branch(a)) and isinstance(condition, Node):
        first, second = (inner[0], condition) if m.is_sweeping_back else (condition, inner[0])
        return m.where(m.mask_and(first, second), inner[1], 0.0)
    return None


def _pow(m: TidyChain, x: Value, y: Value) -> Value | None:
    return m.times(1.0, x, y) if isinstance(y, float) and math.isfinite(y) else None


def _pow_log(m: TidyChain, scale: Value, x: Value, exponent: Value, logs: int) -> Value:
    return 0.0 if is_zero(x) else m.mul(m.mul(scale, m.pow(x, exponent)), m.pow(m.ln(x), float(logs)))


def _linear(name: str) -> Callable[..., Value | None]:
    """Takes numbers out of the arguments of an operation that is linear in each."""

    def rewrite(m: TidyChain, *operands: Any) -> Value | None:
        terms = [_term(x) if shape_of(x) else None for x in operands]
        scale = math.prod(term.coefficient for term in terms if term)
        if scale == 1:
            return None
        bare = [
            m.times(x, term.coefficient, -1.0) if term else x for x, term in zip(operands, terms, strict=True)
        ]
        if not math.isfinite(scale) or any(shape_of(x) and _term(x).coefficient != 1 for x in bare):
            return None
        return m.times(scale, getattr(m, name)(*bare))

    return rewrite


_KNOWN: dict[float, Callable[[TidyChain], Value]] = {
    1 / math.log(2): lambda m: m.div(1.0, m.ln(2.0)),
    math.log10(math.e): lambda m: m.div(1.0, m.ln(10.0)),
    2 / math.sqrt(math.pi): lambda m: m.div(2.0, m.sqrt(m.named(math.pi))),
}

_REWRITES: dict[str, Callable[..., Value | None]] = {
    "constant": lambda m, value: None if shape_of(value) else m.named(value),
    "add": lambda m, x, y: m.plus(y, x) if m.is_sweeping_back else m.plus(x, y),
    "sub": lambda m, x, y: m.plus(x, y, -1.0),
    "neg": lambda m, x: m.times(-1.0, x),
    "mul": lambda m, x, y: m.times(x, y),
    "div": lambda m, x, y: m.times(x, y, -1.0),
    "pow": _pow,
    "sqrt": lambda m, x: m.times(1.0, x, 0.5),
    "ln": lambda m, x: 1.0 if x is m.named(math.e) else None,
    "where": _where,
    "sum": _linear("sum"),
    "matmul": _linear("matmul"),
    "reshape": _linear("reshape"),
    "pow_log": _pow_log,
    "direction": lambda m, x, y: m.div(x, m.hypot(x, y)),
    "one_minus_square": lambda m, x: m.sub(1.0, m.pow(x, 2.0)),
    "sech_squared": lambda m, x: m.pow(m.cosh(x), -2.0),
    "sigmoid_slope": lambda m, x: m.mul(m.sigmoid(x), m.sigmoid(m.neg(x))),
    "sinc_n": lambda m, x, n: m.div(m.sub(m.cos(m.mul(math.pi, x)), m.sinc(x)), x) if n == 1 else None,
}
