"""Where a formula with no switch in it may still peak or leap, as its nodes show.

A *landmark* is a gap such as `x - centre`, whose zero is such a place.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from revdiff.chain.nodes import Node, reachable
from revdiff.chain.op import CONSTANT, Elementwise

# Each of these turns back, or has a pole, at this many half turns from a multiple of pi.
PERIODIC = {"sin": 0.5, "tan": 0.5, "csc": 0.5, "cos": 0.0, "cot": 0.0, "sec": 0.0, "sinc": 0.5}
STAIRS = ("floor", "ceil", "round")
SATURATING = ("atan", "tanh", "erf", "erfc", "normcdf", "sigmoid")
_BELLS = ("cosh", "sech", "sech_squared", "voigt")
# These turn back where the argument at this position is 0.
_TURNS_AT_ZERO = {
    "pow": 0,
    "div": 1,
    "cosh": 0,
    "sech": 0,
    "voigt": 0,
    "hypot": 0,
    "sech_squared": 0,
    "lorentzian": 0,
}
_LINEAR = ("add", "sub", "neg", "mul", "div")
_MILDEST_POWER = 8


def _power(node: Node) -> float | None:
    """Its exponent, if it is a power of its first argument that is known."""
    if node.op.name == "mul" and node.args[0] is node.args[1]:
        return 2.0
    is_known = node.op.name == "pow" and node.args[1].op is CONSTANT and not node.args[1].shape
    return float(node.args[1].setting("value")) if is_known else None


def divisor(node: Node) -> Node | None:
    if node.op.name == "pow" and (_power(node) or -1.0) < 0:
        return node.args[0]
    return node.args[1] if node.op.name == "div" else None


def turning_gap(node: Node) -> Node | None:
    position = 0 if _power(node) else _TURNS_AT_ZERO.get(node.op.name)
    return None if position is None else node.args[position]


def bells(nodes: Iterable[Node]) -> list[Node]:
    """The u of each exp(-u²) and sech(u). Such a peak has no tails to warn of it."""
    found = []
    for node in nodes:
        if node.op.name == "exp":
            terms = reachable(node.args, lambda x: x.args if x.op.name in _LINEAR and not _power(x) else ())
            found += sorted((x.args[0] for x in terms if (_power(x) or 0) >= 2), key=lambda x: x.number)
        elif node.op.name in _BELLS:
            found += node.args
    return found


def _bent(node: Node) -> Sequence[Node]:
    """The arguments that it is not linear or periodic in."""
    if node.op.name in _LINEAR and not _power(node):
        return node.args[1:] if node.op.name == "div" else ()
    return () if node.op.name in PERIODIC else node.args


def _is_steep(node: Node) -> bool:
    is_high_power = node.op.name == "pow" and abs(_power(node) or 1e9) > _MILDEST_POWER
    return is_high_power or node.op.name in ("exp", *_BELLS, *SATURATING)


def landmarks(nodes: Sequence[Node], variable: Node) -> list[Node]:
    """Offsets from something that uses the variable once, as `ln(x) - mu` is, in a formula that bends them.

    Waves, and offsets from them, count only under a steep function, which can make spikes of them.
    """
    simple, varying, waves, found = {variable}, {variable}, set[Node](), []
    for node in nodes:
        used, name = {arg for arg in node.args if arg in varying}, node.op.name
        if not used or name in STAIRS:  # A stair is constant between its own switches.
            continue
        varying.add(node)
        if isinstance(node.op, Elementwise) and not node.op.gives_mask and len(used) == 1 and used <= simple:
            simple.add(node)
            waves.update([node] * (name in PERIODIC or used <= waves))
            found += [node] * (name in ("add", "sub") or name in PERIODIC)
    bent = reachable(arg for x in nodes for arg in _bent(x))
    steep = reachable(arg for x in nodes if x in varying and _is_steep(x) for arg in x.args)
    return [node for node in found if node in (steep if node in waves else bent)]


def may_leap(nodes: Sequence[Node], gaps: Collection[Node]) -> list[Node]:
    """The gaps whose zero may be a pole that is tamed into a jump, as in atan(1/u) and u/sqrt(u²)."""
    divisors = [x for x in map(divisor, nodes) if x]
    tamed = reachable([*divisors, *(x.args[0] for x in nodes if x.op.name in SATURATING)])
    divides, is_tamed = reachable(divisors), reachable(x for x in map(divisor, tamed) if x)
    return [
        gap
        for gap in gaps
        if gap in is_tamed or (gap in divides and sum(gap in node.args for node in nodes) > 1)
    ]
