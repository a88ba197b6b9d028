"""Opens a loop at one step, so that what looks for blame in a plain chain can find it there."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, sum_of_all
from revdiff.chain.nodes import Chain, Node, forward_pass
from revdiff.chain.op import Value
from revdiff.chain.scan import ENDS, Scan, scan_of
from revdiff.transforms.scan_writer import ScanWriter


class Scene(NamedTuple):
    """A chain with its values. `steps` says where a node of an opened loop is from, as in `k = 3`."""

    chain: Chain
    values: Sequence[Value]
    steps: Mapping[Node, str] = {}


def _copied(m: Chain, nodes: Sequence[Node], copies: dict[Node, Node]) -> list[Node]:
    made = []
    for node in nodes:
        if node not in copies:
            m.span = node.span
            copies[node] = m.append(node.op, [copies[arg] for arg in node.args], node.settings, node.shape)
            copies[node].name = node.name
            made.append(node)
    return made


def cut(m: Algebra, scene: Scene, loop: Node, steps: int, places: Sequence[int], opens: bool) -> Scene:
    """The chain up to the loop's results at `places` after this many steps. If it `opens`, one more step
    follows, written out. Rows are of that step alone.
    """
    new, scan, old = Chain(), loop.setting("scan"), scene.chain
    copies = dict(zip(old.parameters, new.parameters_like(old), strict=True))
    _copied(new, old.nodes[: loop.number], copies)
    labels = {copies[node]: step for node, step in scene.steps.items() if node in copies}
    first, args = float(scene.values[loop.args[0].number]), [copies[arg] for arg in loop.args]
    body, new.span = scan.body.chain, loop.span
    fates = tuple("total" if fate == "row" else fate for fate in scan.fates)
    before = new[loop.op](first, first + steps - 1, *args[ENDS:], scan._replace(fates=fates, length=None))
    results = [new.result(before, place, node.shape) for place, node in enumerate(body.outputs)]
    for place, fate in enumerate(fates):
        if isinstance(fate, int):
            args[fate] = results[place] = results[place] if steps else args[fate]
    labels |= dict.fromkeys([before], scene.steps.get(loop, ""))
    if opens:
        inside = dict(zip(body.parameters, [new.constant(first + steps), *args[1:]], strict=True))
        step = f"{scene.steps.get(loop, '')}, {body.parameters[0].name} = {first + steps:.15g}".lstrip(", ")
        labels |= {inside[node]: step for node in _copied(new, body.nodes, inside)}
        new.span = loop.span
        for place, (fate, output) in enumerate(zip(scan.fates, body.outputs, strict=True)):
            results[place] = new.add(results[place], inside[output]) if fate == "total" else inside[output]
            labels.setdefault(results[place], step if fate == "total" else "")
    new.finish([results[place] for place in places])
    return Scene(new, forward_pass(new, m, scene.values[: len(old.parameters)]), labels)


def steps_until(scene: Scene, loop: Node, has_happened: Callable[[int], bool]) -> int:
    """A number of steps after which it has, though not after one fewer. It must have by the end."""
    first, last = (scene.values[end.number] for end in loop.args[:ENDS])
    return bisect_left(range(int(last - first + 1)), True, key=has_happened)


def kink_count(m: Algebra, scan: Scan, args: Sequence[Value], varied: Collection[int]) -> Value:
    """How many kinks and jumps the steps meet in what depends on the arguments at `varied`."""
    body, writer = scan.body.chain, ScanWriter(m, args, None)
    inputs, dependent = writer.inputs_like(scan, args), set[Node]()
    moving = {body.parameters[position] for position in varied if position >= ENDS}
    while not moving <= dependent:
        dependent = body.dependents(moving)
        ends = zip(scan.fates, body.outputs, strict=True)
        moving |= {body.parameters[f] for f, output in ends if isinstance(f, int) and output in dependent}
    b, total = writer.body, 0.0
    values = forward_pass(body, b, inputs)
    for node in filter(dependent.__contains__, body.nodes):
        operands = [values[arg.number] for arg in node.args]
        if inner := scan_of(node):
            total += kink_count(
                b, inner, operands, [i for i, arg in enumerate(node.args) if arg in dependent]
            )
        elif node.op.kink:
            ones = as_numbers(b, node.op.kink(b, *operands, values[node.number], *node.settings), node.shape)
            total += sum_of_all(b, ones)
    if not isinstance(total, Node):
        return 0.0
    for fate, output in zip(scan.fates, body.outputs, strict=True):
        if isinstance(fate, int):
            writer.output(values[output.number], inputs[fate], output.shape)
    place = writer.output(total, "total", ())
    return writer.finish()[place]
