"""The derivatives of a scan are scans, whose bodies are sweeps of its body.

Forward mode carries a tangent beside each state. The reverse sweep stores the states, and runs the steps
backwards, computing the rest of each again. Masks travel from step to step as ones and zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, reduce
from math import prod
from operator import or_
from typing import Any

from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import forward_sweep, reverse_sweep
from revdiff.calculus.totals import Totals
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, both, filled, is_nonzero
from revdiff.chain.nodes import Node, forward_pass, reachable
from revdiff.chain.op import Mask, Value, register
from revdiff.chain.scan import ENDS, Role, Scan, ScanOp
from revdiff.chain.shapes import MAX_ELEMENTS, Shape, element_keys, shape_of
from revdiff.chain.steps import Flow, Place, Site, settled, summing
from revdiff.errors import LimitError
from revdiff.transforms.scan_writer import ScanWriter

# Forward mode costs a pass for each element that varies, and stores nothing. With this few it is the quicker;
# up to the others, it stands in when the states are too many to store, and when their number is not known.
_FEW, _MOST_FOR_MEMORY, _MOST_FOR_COUNT = 4, 32, 1000
_DEAD: Flow = 0.0, False


@lru_cache(256)
def _sources(scan: Scan) -> list[set[int]]:
    """For each output, the positions of the parameters that it has a slope in."""
    body = scan.body.chain
    bits = {parameter: 1 << position for position, parameter in enumerate(body.parameters)}
    for node in body.nodes:
        sloped = (bits[arg] for position, arg in enumerate(node.args) if node.op.has_slope(position))
        bits[node] = reduce(or_, sloped, bits.get(node, 0))
    return [{i for i in range(ENDS, len(scan.roles)) if bits[output] >> i & 1} for output in body.outputs]


def reached_from(scan: Scan, positions: Iterable[int]) -> set[int]:
    """These arguments, and the states that they come to move."""
    states = [(fate, x) for fate, x in zip(scan.fates, _sources(scan), strict=True) if isinstance(fate, int)]
    return reachable(positions, lambda position: [state for state, sources in states if position in sources])


def _reaching(scan: Scan, results: Collection[int]) -> set[int]:
    """The arguments that move these results."""
    sources = _sources(scan)
    states = {fate: x for fate, x in zip(scan.fates, sources, strict=True) if isinstance(fate, int)}
    starts = [i for place in results for i in (*sources[place], scan.fates[place]) if isinstance(i, int)]
    return reachable(starts, lambda position: states.get(position, ()))


class _Writer(ScanWriter):
    """A scan over the same steps as the site's, which also takes and gives masks and flows."""

    def __init__(self, site: Site, is_backwards: bool = False) -> None:
        self.site, self.is_masked = site, site.varies is not None
        self.scan: Scan = site.settings[0]
        super().__init__(site.m, site.args, self.scan.length, self.scan.is_reversed != is_backwards)
        self.old = self.scan.body.chain
        self.results: list[Value] = []

    def mask_input(self, role: Role, mask: Mask, shape: Shape) -> tuple[Mask, Node | None]:
        """The mask in the body, and its parameter. `shape` is the whole argument's."""
        if not self.is_masked or (isinstance(mask, bool) and role != "state"):
            return not self.is_masked or mask, None
        numbers = self.input(role, as_numbers(self.m, mask, shape_of(mask) if role == "fixed" else shape))
        return is_nonzero(self.body, numbers), numbers

    def mask_output(self, mask: Mask, fate: Any, shape: Shape) -> Callable[[], Mask]:
        """It gives the mask once the scan is finished."""
        is_stacked = isinstance(fate, str) and (fate == "row" or self.length or mask is False)
        if not self.is_masked or (isinstance(mask, bool) and is_stacked):
            return lambda: not self.is_masked or mask
        place = self.output(as_numbers(self.body, mask, shape), fate, shape)
        return lambda: is_nonzero(self.m, self.results[place])

    def flow_input(
        self, role: Role, flow: Flow, shape: Shape, name: str = ""
    ) -> tuple[Flow, tuple[Any, Any]]:
        """The flow in the body, and the fates that make an output its next value."""
        value = self.input(role, filled(self.m, settled(self.m, flow), shape), name)
        live, parameter = self.mask_input(role, flow[1], shape)
        return (value, live), (value, parameter)

    def flow_output(self, flow: Flow, fates: tuple[Any, Any], shape: Shape) -> Callable[[], Flow]:
        place = self.output(settled(self.body, flow), fates[0], shape)
        live = self.mask_output(flow[1], fates[1], shape)
        return lambda: (self.results[place], live())

    def linearized(self, inputs: Sequence[Value], varies: dict[int, Mask]) -> Linearization:
        masks = {self.old.parameters[position]: mask for position, mask in varies.items()}
        values = forward_pass(self.old, self.body, inputs)
        return Linearization(self.old, self.body, values, list(masks), self.is_masked, masks)

    def varying_inputs(self, moving: Iterable[int]) -> dict[int, tuple[Mask, Node | None]]:
        site = self.site
        return {
            i: self.mask_input(self.scan.roles[i], site.varies[i] if site.varies else True, site.shape(i))
            for i in sorted(moving)
        }

    def repeated(self, moving: Iterable[int]) -> tuple[Linearization, dict[int, Callable[[], Mask]]]:
        """Writes the scan's own steps, and keeps track of where its states vary."""
        inputs, varies = self.inputs_like(self.scan, self.site.args), self.varying_inputs(moving)
        at = self.linearized(inputs, {position: mask for position, (mask, _) in varies.items()})
        finals = {}
        for place, (output, fate) in enumerate(zip(self.old.outputs, self.scan.fates, strict=True)):
            if isinstance(fate, int):
                self.output(at.values[output.number], inputs[fate], output.shape)
                if fate in varies:
                    finals[place] = self.mask_output(at.varies[output.number], varies[fate][1], output.shape)
        return at, finals

    def close(self) -> None:
        self.results = self.finish()


def _varied(site: Site, moving: Iterable[int]) -> set[int]:
    """With masks, whatever varies counts, whether or not this sweep moves it."""
    if site.varies:
        moving = [i for i, mask in enumerate(site.varies) if mask is not False and i >= ENDS]
    return reached_from(site.settings[0], moving)


class _Scan(ScanOp):
    def varying(self, site: Site, moving: Sequence[int]) -> list[Mask]:
        writer = _Writer(site)
        at, masks = writer.repeated(_varied(site, moving))
        for place, (output, fate) in enumerate(zip(writer.old.outputs, writer.scan.fates, strict=True)):
            if isinstance(fate, str):
                masks[place] = writer.mask_output(at.varies[output.number], fate, output.shape)
        writer.close()
        return [place in masks and masks[place]() for place in range(len(writer.scan.fates))]

    def jvp(self, site: Site, tangents: dict[int, Flow]) -> dict[int, Flow]:
        writer = _Writer(site)
        scan, old = writer.scan, writer.old
        at, _ = writer.repeated(_varied(site, tangents))
        inputs = {
            i: writer.flow_input(
                scan.roles[i], tangents.get(i, _DEAD), site.shape(i), f"d{old.parameters[i].name or 's'}"
            )
            for i in sorted(reached_from(scan, tangents))
        }
        flows = forward_sweep(at, [(old.parameters[i], flow, ()) for i, (flow, _) in inputs.items()])
        outputs = {}
        for place, (output, fate) in enumerate(zip(old.outputs, scan.fates, strict=True)):
            if fate in inputs or (isinstance(fate, str) and output in flows):
                fates = inputs[fate][1] if isinstance(fate, int) else (fate, fate)
                outputs[place] = writer.flow_output(flows.get(output, _DEAD), fates, output.shape)
        writer.close()
        return {place: flow() for place, flow in outputs.items()}

    def vjp(self, site: Site, moving: Sequence[int], adjoints: dict[int, Flow]) -> dict[int, Flow]:
        scan: Scan = site.settings[0]
        varied = _varied(site, moving)
        wanted = _reaching(scan, adjoints) & varied
        moving = [position for position in moving if position in wanted]
        elements = sum(prod(site.shape(position)) for position in moving)
        has_states = any(scan.roles[position] == "state" for position in wanted)
        if elements <= _FEW and has_states and all(scan.fates[place] != "row" for place in adjoints):
            return self._by_tangents(site, moving, adjoints)
        writer, stores, outputs = _backwards(site, varied, wanted, adjoints)
        stored = sum(prod(parameter.shape) for parameter in stores.values()) * (scan.length or 0)
        if stores and (scan.length is None or stored > MAX_ELEMENTS):
            if elements <= (_MOST_FOR_COUNT if scan.length is None else _MOST_FOR_MEMORY):
                return self._by_tangents(site, moving, adjoints)
            raise LimitError(
                f"this loop's count is not known in advance, so it takes a pass for each of {elements:,} "
                f"partials, and the limit is {_MOST_FOR_COUNT:,}"
                if scan.length is None
                else f"a reverse sweep of this loop would store {stored:,} numbers, its states at each of "
                f"{scan.length:,} steps, and the limit is {MAX_ELEMENTS:,}"
            )
        for parameter, rows in zip(stores.values(), _states(site, varied, stores), strict=True):
            writer.arguments[parameter] = "row", rows
        writer.close()
        return {position: outputs[position]() for position in moving}

    def _by_tangents(self, site: Site, moving: Sequence[int], adjoints: dict[int, Flow]) -> dict[int, Flow]:
        """The same adjoints, from a forward sweep for each element."""
        m, shapes, flows = site.m, site.settings[0].shapes, {}
        for position in moving:
            whole = _Shaped(site.shape(position))
            totals = Totals(m, site.varies is not None, [])
            for key in element_keys(whole.shape):
                path = [Place(key, whole.shape)] if key else []
                unit = Totals(m, site.varies is not None, [(whole, (1.0, True), path)]).take(whole)
                for place, tangent in self.jvp(site, {position: unit}).items():
                    if place in adjoints:
                        flow = _product(m, adjoints[place], tangent)
                        axes = tuple(range(len(shapes[place])))
                        totals.add(whole, flow, [summing(shapes[place], axes), *path] if axes else path)
            if (total := totals.take(whole)) is not None:
                flows[position] = total
        return flows


class _Shaped:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape


def _product(m: Algebra, first: Flow, second: Flow) -> Flow:
    return m.mul(first[0], second[0]), both(m, first[1], second[1])


# A state's position, and whether it is the mask of where that varies.
_Stored = tuple[int, bool]


def _backwards(
    site: Site, varied: set[int], wanted: set[int], adjoints: dict[int, Flow]
) -> tuple[_Writer, dict[_Stored, Node], dict[int, Callable[[], Flow]]]:
    """The reverse scan, all but the rows of the stored states that it turns out to need."""
    writer = _Writer(site, is_backwards=any(site.settings[0].roles[i] == "state" for i in wanted))
    scan, old, body = writer.scan, writer.old, writer.body
    states = [fate for fate in scan.fates if isinstance(fate, int)]
    stores = {(i, False): writer.add("row", None, site.shape(i)) for i in states}
    inputs = [writer.counter, 0.0] + [
        stores.get((i, False)) or writer.input(scan.roles[i], site.args[i])
        for i in range(ENDS, len(site.args))
    ]
    writer.counter.name = old.parameters[0].name
    varies = {i: mask for i, (mask, _) in writer.varying_inputs(varied.difference(states)).items()}
    for i in sorted(varied.intersection(states)):
        stores[i, True] = writer.add("row", None, site.shape(i))
        varies[i] = not writer.is_masked or is_nonzero(body, stores[i, True])
    at, seeds = writer.linearized(inputs, varies), []
    fates = {i: ("total", "total") if scan.roles[i] == "fixed" else ("row", "row") for i in sorted(wanted)}
    for place, (output, fate, shape) in enumerate(zip(old.outputs, scan.fates, scan.shapes, strict=True)):
        if fate in wanted:
            flow, fates[fate] = writer.flow_input("state", adjoints.get(place, _DEAD), shape)
            seeds.append((output, flow, ()))
        elif isinstance(fate, str) and place in adjoints:
            flow, _ = writer.flow_input("row" if fate == "row" else "fixed", adjoints[place], shape)
            seeds.append((output, flow, ()))
    flows = dict(reverse_sweep(at, seeds))
    outputs = {
        i: writer.flow_output(flows.get(old.parameters[i], _DEAD), fate, old.parameters[i].shape)
        for i, fate in fates.items()
    }
    used = reachable(body.node_for(value) for value, _ in writer.outputs)
    return writer, {key: parameter for key, parameter in stores.items() if parameter in used}, outputs


def _states(site: Site, varied: set[int], stored: Collection[_Stored]) -> list[Value]:
    """Each, as it is before each step."""
    if not stored:
        return []
    writer = _Writer(site)
    at, _ = writer.repeated(varied)
    places = []
    for position, is_mask in stored:
        node = writer.old.parameters[position]
        value = as_numbers(at.m, at.varies[node.number], node.shape) if is_mask else at.values[node.number]
        places.append(writer.output(value, "row", node.shape))
    writer.close()
    return [writer.results[place] for place in places]


SCAN = _Scan("scan")
register(SCAN)
