"""Drops what no one needs from scans, and runs those that count alike as one.

Each derivative of a scan is a new scan that repeats the old one's work. After this pass it is done once.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from revdiff.chain import ops
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, RESULT, Value
from revdiff.chain.scan import ENDS, Fate, Scan, all_nodes, has_scans, scan_of
from revdiff.transforms.scan_writer import ScanWriter
from revdiff.transforms.simplify import SimplifiedChain, plain

_State = tuple[int, Fate]  # A member's number, and the position of one of its states.


class _Member(NamedTuple):
    scan: Scan
    args: Sequence[Value]  # None for one that is not needed.
    results: Collection[int]


def needs_of(scan: Scan, results: Iterable[int]) -> tuple[set[int], set[int]]:
    """The positions of the arguments that these results need; and the results, with those states."""
    body, wanted = scan.body.chain, set(results)
    while True:
        nodes, _ = _needed(body, [body.outputs[place] for place in wanted])
        args = {position for position, parameter in enumerate(body.parameters) if parameter in nodes}
        states = {place for place, fate in enumerate(scan.fates) if fate in args}
        if states <= wanted:
            return {*range(ENDS), *args, *(f for p in wanted if isinstance(f := scan.fates[p], int))}, wanted
        wanted |= states


def _needed(chain: Chain, outputs: Sequence[Node]) -> tuple[set[Node], dict[Node, tuple[set[int], set[int]]]]:
    needed, picked, needs = set(outputs), dict[Node, set[int]](), {}
    for node in reversed(chain.nodes):
        if node in needed and (scan := scan_of(node)):
            needs[node] = needs_of(scan, picked[node])
            needed.update(node.args[position] for position in needs[node][0])
        elif node in needed:
            needed.update(node.args)
            if node.op is RESULT:
                picked.setdefault(node.args[0], set()).add(node.setting("position"))
    return needed, needs


def merged(chain: Chain) -> Chain:
    """Scans can share a loop if as many others come before each, for then none depends on another."""
    if not has_scans(chain) or any(scan.is_while for scan in filter(None, map(scan_of, all_nodes(chain)))):
        return chain
    needed, needs = _needed(chain, chain.outputs)
    m, depths, levels = SimplifiedChain(chain.guards_digits), dict[Node, int](), dict[int, list[Node]]()
    values: dict[Node, Value] = dict(zip(chain.parameters, m.parameters_like(chain), strict=True))
    for node in chain.nodes:
        if node in needed and node.op is not PARAMETER:
            depth = max((depths.get(arg, 0) for arg in node.args), default=0)
            depths[node] = depth + 2 * (node in needs)
            levels.setdefault(depth + (node in needs), []).append(node)
    for level in sorted(levels):
        groups: dict[Hashable, dict[Node, _Member]] = {}
        for node in levels[level]:
            if scan := scan_of(node):
                args = [values[arg] if i in needs[node][0] else None for i, arg in enumerate(node.args)]
                key = (*map(m.node_for, args[:ENDS]), scan.length, scan.is_reversed)
                groups.setdefault(key, {})[node] = _Member(scan, args, needs[node][1])
            else:
                values[node] = m[node.op](*(values[arg] for arg in node.args), *node.settings)
        for group in groups.values():
            values.update(zip(group, _as_one(m, list(group.values())), strict=True))
    return m.finish([values[output] for output in chain.outputs])


def _uniform(value: Value) -> str | None:
    """The bits of the one number that fills it, if it is a constant."""
    value = plain(value.args[0] if isinstance(value, Node) and value.op is ops.BROADCAST else value)
    return value.hex() if type(value) is float else None


def _as_one(m: Chain, members: Sequence[_Member]) -> list[tuple[Value, ...]]:
    """States that start alike are taken to stay alike, and constant ones to stay so, until a step shows
    otherwise. What is left when nothing more changes holds by induction.
    """
    starts: dict[_State, Value] = {
        (number, fate): args[fate]
        for number, (scan, args, results) in enumerate(members)
        for place in results
        if isinstance(fate := scan.fates[place], int)
    }
    kinds: dict[_State, Hashable] = {state: m.node_for(start) for state, start in starts.items()}
    constants = {state for state, start in starts.items() if _uniform(start)}
    while True:
        writer = ScanWriter(m, members[0].args, members[0].scan.length, members[0].scan.is_reversed)
        body, parameters, nexts, outputs = writer.body, dict[Hashable, Value](), dict[_State, Value](), []
        for number, (scan, args, results) in enumerate(members):
            inputs: list[Value] = [writer.counter, 0.0]
            writer.counter.name = scan.body.chain.parameters[0].name
            for position, old in enumerate(scan.body.chain.parameters[ENDS:], ENDS):
                state: _State = number, position
                arg = args[position]
                if arg is None or state in constants:
                    inputs.append(filled(body, float.fromhex(_uniform(arg) or "0"), old.shape))
                elif state in kinds:
                    if kinds[state] not in parameters:
                        parameters[kinds[state]] = writer.input("state", arg, old.name)
                    inputs.append(parameters[kinds[state]])
                else:
                    inputs.append(writer.input(scan.roles[position], arg, old.name))
            outputs.append(scan.body(body, inputs))
            nexts |= {(number, scan.fates[place]): outputs[-1][place] for place in results}
        steady = {state for state in constants if _uniform(nexts[state]) == _uniform(starts[state])}
        refined = {state: (kinds[state], body.node_for(nexts[state])) for state in kinds}
        if steady == constants and len(set(refined.values())) == len(set(kinds.values())):
            break
        numbers: dict[Hashable, int] = {}
        constants, kinds = (
            steady,
            {state: numbers.setdefault(k, len(numbers)) for state, k in refined.items()},
        )
    places: dict[Hashable, int] = {}
    chosen = {}
    for number, (scan, _, results) in enumerate(members):
        for place in sorted(results):
            if (state := (number, fate := scan.fates[place])) not in constants:
                key = (
                    body.node_for(outputs[number][place]),
                    parameters[kinds[state]] if state in kinds else fate,
                )
                if key not in places:
                    places[key] = writer.output(*key, key[0].shape)
                chosen[number, place] = places[key]
    found = writer.finish(merged)
    return [
        tuple(
            found[chosen[number, place]] if (number, place) in chosen else starts.get((number, fate))
            for place, fate in enumerate(scan.fates)
        )
        for number, (scan, _, _) in enumerate(members)
    ]
