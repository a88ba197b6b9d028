"""Finds the operation that made a NaN or an infinity, and the kinks that a result passed through."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from revdiff.chain.algebra import Algebra
from revdiff.chain.equation import problem_of
from revdiff.chain.masks import both, either, negated
from revdiff.chain.nodes import Node
from revdiff.chain.op import PARAMETER, RESULT, ArrayOp, Elementwise, Mask, Value
from revdiff.chain.scan import all_nodes, scan_of
from revdiff.chain.shapes import describe, shape_of
from revdiff.chain.steps import Site, broadcasting
from revdiff.interpret.opening import Scene, cut, kink_count, steps_until
from revdiff.interpret.run import anywhere

# From a scene, the mask of each node's bad elements.
Judge: TypeAlias = Callable[[Scene], Callable[[Node], Mask]]
_MOST_OPENED = 40


class Spot(NamedTuple):
    """One element of one node; the index is empty for a scalar."""

    node: Node
    element: tuple[int, ...]
    scene: Scene


def first_spot(node: Node, mask: Mask, scene: Scene) -> Spot:
    if not node.shape:
        return Spot(node, (), scene)
    import numpy as np

    flat = np.argmax(np.broadcast_to(mask, node.shape))
    return Spot(node, tuple(map(int, np.unravel_index(flat, node.shape))), scene)


def _needs(m: Algebra, values: Sequence[Value], node: Node, mask: Mask) -> Iterator[tuple[Node, Mask]]:
    """The elements of each argument that the masked elements of the node were computed from."""
    op, arguments = node.op, [values[arg.number] for arg in node.args]
    if isinstance(op, Elementwise):
        chosen = op.chooses(m, *arguments, values[node.number]) if op.chooses else [True] * len(arguments)
        for arg, value, is_chosen in zip(node.args, arguments, chosen, strict=True):
            if op.kink:  # A NaN wins every max and min.
                is_chosen = either(m, is_chosen, m.is_nan(value))
            needed = both(m, mask, is_chosen)
            spread = broadcasting(arg.shape, node.shape)
            yield arg, needed if arg.shape == node.shape else spread.transposed().reach(m, needed)
    elif isinstance(op, ArrayOp):
        site = Site(m, arguments, values[node.number], node.settings, None)
        for position, arg in enumerate(node.args):
            if not op.has_slope(position):
                yield arg, True
                continue
            for path in op.paths(site, position):
                needed = mask
                for step in (step.transposed() for step in reversed(path)):
                    needed = step.reach(m, needed)
                yield arg, either(m, needed, m.is_nan(arguments[position])) if op.kink else needed


def _trace(m: Algebra, scene: Scene, node: Node, mask: Mask, judge: Judge) -> tuple[Node, Mask, Scene]:
    """Follows bad elements back to a node that needs no bad element of any argument."""
    is_bad, opened = judge(scene), 0
    while True:
        for arg, needed in _needs(m, scene.values, node, mask):
            bad = both(m, needed, is_bad(arg))
            if anywhere(bad):
                node, mask = arg, bad
                break
        else:
            if node.op is RESULT and problem_of(equation := node.args[0]):
                sources = (
                    x for i, x in enumerate(equation.args) if _is_to_blame(m, scene, equation, i, is_bad)
                )
                if (source := next(sources, None)) is None:
                    return node, mask, scene
                node, mask = source, is_bad(source)
                continue
            if node.op is not RESULT or opened == _MOST_OPENED:
                return node, mask, scene
            scene, opened = _at_bad_step(m, first_spot(node, mask, scene), judge), opened + 1
            is_bad, (node,) = judge(scene), scene.chain.outputs
            mask = is_bad(node)


def _is_to_blame(
    m: Algebra, scene: Scene, equation: Node, position: int, is_bad: Callable[[Node], Mask]
) -> bool:
    """An infinite limit is no fault."""
    arg = equation.args[position]
    is_limit = (
        equation.op.name == "integral" and position < 2 and not anywhere(m.is_nan(scene.values[arg.number]))
    )
    return anywhere(is_bad(arg)) and not is_limit


def _at_bad_step(m: Algebra, spot: Spot, judge: Judge) -> Scene:
    (loop,), place = spot.node.args, spot.node.setting("position")
    after = partial(cut, m, spot.scene, loop, places=[place])
    if loop.setting("scan").fates[place] == "row":
        return after(spot.element[0], opens=True)

    def is_bad(steps: int) -> bool:
        scene = after(steps, opens=False)
        return anywhere(judge(scene)(scene.chain.outputs[0]))

    steps = steps_until(spot.scene, loop, is_bad)
    return after(max(steps - 1, 0), opens=steps > 0)


def is_not_finite(m: Algebra, value: Value) -> Mask:
    return negated(m, m.is_less(m.abs(value), math.inf))


def origin(m: Algebra, scene: Scene, judge: Judge) -> Spot:
    """Where a value or a tangent first went bad on the way to the root."""
    (root,) = scene.chain.outputs
    return first_spot(*_trace(m, scene, root, judge(scene)(root), judge))


def culprits(m: Algebra, scene: Scene) -> list[Spot]:
    """What made the root NaN, if it is; then what made the infinity behind it, if there is one."""

    def by_value(test: Callable[[Value], Mask]) -> Judge:
        return lambda scene: lambda node: test(scene.values[node.number])

    nans, not_finite, (root,) = by_value(m.is_nan), by_value(partial(is_not_finite, m)), scene.chain.outputs
    if not anywhere(mask := nans(scene)(root)):
        return [origin(m, scene, not_finite)]
    maker, mask, scene = _trace(m, scene, root, mask, nans)
    source = _trace(m, scene, maker, mask, not_finite)
    return [first_spot(maker, mask, scene), *[first_spot(*source)] * (source[0] is not maker)]


def _kinks_inside(m: Algebra, scene: Scene, loop: Node, varied: Sequence[Node]) -> list[Spot]:
    """Those of the first step that has any."""
    dependent, (first, _, *args) = scene.chain.dependents(varied), (scene.values[x.number] for x in loop.args)
    scan, moving = loop.setting("scan"), [i for i, arg in enumerate(loop.args) if arg in dependent]

    def has_met(steps: float) -> bool:
        return bool(kink_count(m, scan, [first, first + steps - 1, *args], moving))

    if not has_met(scene.values[loop.args[1].number] - first + 1):
        return []
    opened = cut(m, scene, loop, steps_until(scene, loop, has_met) - 1, range(len(scan.fates)), opens=True)
    spots = kinks(m, opened, [opened.chain.parameters[node.number] for node in varied])
    return [spot for spot in spots if spot.scene.steps.get(spot.node)]


def kinks(m: Algebra, scene: Scene, varied: Sequence[Node]) -> list[Spot]:
    """The kinks, jumps and branch boundaries that lie between the varied parameters and the result."""
    chain, values, _ = scene
    found: dict[Node, Mask] = {}
    for node in chain.nodes:
        if (scan := scan_of(node)) and any(x.op.kink for x in all_nodes(scan.body.chain)):
            found[node] = False
        elif node.op.kink:
            operands = [values[arg.number] for arg in node.args]
            if anywhere(mask := node.op.kink(m, *operands, values[node.number], *node.settings)):
                found[node] = mask
    if not found:
        return []
    dependent = chain.dependents(varied)
    needed: dict[Node, Mask] = dict.fromkeys(chain.outputs, True)
    spots = []
    for node in reversed(chain.nodes[min(node.number for node in found) :]):
        if node in dependent and not node.op.gives_mask and anywhere(mask := needed.pop(node, False)):
            if anywhere(reached := both(m, mask, found.get(node, False))):
                spots.append(first_spot(node, reached, scene))
            if node.op.has_body and node in found:
                spots += _kinks_inside(m, scene, node, varied)[::-1]
            is_whole = node.op is RESULT or node.op.has_body
            for arg, more in (
                [(arg, True) for arg in node.args] if is_whole else _needs(m, values, node, mask)
            ):
                needed[arg] = either(m, needed.get(arg, False), more)
    return spots[::-1]


def spelled(spot: Spot) -> str:
    """The operation with its arguments' values, such as `ln(-1)` or `1 / 0`."""
    node, element, (_, values, steps) = spot
    if node.op is RESULT:
        kind = node.args[0].op.symbol
        return f"this {kind}" + f" at {steps.get(node)}" * bool(kind != "loop" and steps.get(node))

    def shown(of: Node) -> str:
        value, shape = values[of.number], of.shape
        if shape and isinstance(node.op, ArrayOp):
            return f"an array of {describe(shape)}"
        if shape_of(value):
            value = value[
                tuple(i if n > 1 else 0 for i, n in zip(element[-len(shape) :], shape, strict=True))
            ]
        return f"{value:.15g}"

    where = f" at index {list(element)}" if element else ""
    where += f"{' and' if where else ' at'} {steps[node]}" if steps.get(node) else ""
    if not node.args:
        return f"{node.name} = {shown(node)}{where}" if node.op is PARAMETER else shown(node) + where
    symbol, texts = node.op.symbol, [shown(arg) for arg in node.args[:6]]
    if len(texts) == 2 and not symbol[0].isalpha():
        return f" {symbol} ".join(f"({text})" if text[0] == "-" else text for text in texts) + where
    return f"{symbol}({', '.join(texts)}{', …' * (len(node.args) > 6)}){where}"
