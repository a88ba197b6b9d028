"""Writes a loop's body, a chain on scalars, as IR on vectors."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, RESULT
from revdiff.chain.scan import ENDS, SPREAD, Scan, scan_of
from revdiff.native.codegen.interrupts import must_stop
from revdiff.native.codegen.operations import as_number, emit_operation, literal_of
from revdiff.native.codegen.tape import Tape
from revdiff.native.codegen.transfers import lane_numbers
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import POINTER, VOID, Register, Type, select
from revdiff.native.plan.costs import MOST_INLINED, elementary_count

# LLVM's time grows faster than a function does, so a long body is cut into functions of this many nodes.
_PIECE = 400

Fetch = Callable[[Node], Register]


class Surroundings(NamedTuple):
    scratch: Register | None = None  # For a body in pieces.
    timer: Register | None = None  # For one with loops, where Ctrl-C can stop them.


def _in_pieces(chain: Chain) -> list[list[Node]]:
    """A scan's results stay with it."""
    units: dict[Node, list[Node]] = {}
    for node in chain.nodes:
        if node.args:
            units.setdefault(node.args[0] if node.op is RESULT else node, []).append(node)
    ordered = list(units.values())
    return [list(itertools.chain(*ordered[i : i + _PIECE])) for i in range(0, len(ordered), _PIECE)]


class BodyWriter:
    """`slots` numbers the values that pass between the pieces of a long body, through scratch memory.

    `scratch_size` counts those, and then the slots of the bodies of its loops. `scan` is the one that it
    is the body of.
    """

    def __init__(
        self, chain: Chain, is_inlined: bool | None = None, is_taped: bool = False, scan: Scan | None = None
    ) -> None:
        self._chain, self.tape = chain, Tape(chain) if is_taped else None
        self._is_inlined = elementary_count(chain) <= MOST_INLINED if is_inlined is None else is_inlined
        self._pieces = [] if is_taped else _in_pieces(chain)
        self._inner = {
            node: BodyWriter(inner.body.chain, self._is_inlined, scan=inner)
            for node in chain.nodes
            if (inner := scan_of(node))
        }
        self.slots: dict[Node, int] = {}
        if self.tape:
            self.slots = self.tape.slots
        elif sum(map(len, self._pieces)) + len(chain.parameters) + len(chain.outputs) > _PIECE:
            shared = dict.fromkeys([*chain.parameters, *chain.outputs])
            for piece in self._pieces:
                own = set(piece)
                shared.update((arg, None) for node in piece for arg in node.args if arg not in own)
            self.slots = {node: slot for slot, node in enumerate(n for n in shared if n.op is not CONSTANT)}
        self.scratch_size: int = (self.tape.size if self.tape else len(self.slots)) + max(
            (x.scratch_size for x in self._inner.values()),
            default=0,
        )

        if scan and scan.roles[0] == "spread":
            self.scratch_size *= SPREAD

    def _emit_nodes(
        self, function: Function, type_: Type, nodes: Sequence[Node], fetch: Fetch, around: Surroundings
    ) -> Fetch:
        """Emits the nodes, and gives the value of any node. `fetch` gets those that are made elsewhere."""
        values: dict[Node, Any] = {}

        def value_of(node: Node) -> Any:
            if node not in values:
                values[node] = (
                    function.constant(type_, node.setting("value")) if node.op is CONSTANT else fetch(node)
                )
            return values[node]

        for node in nodes:
            operands = [value_of(arg) for arg in node.args]
            if node in self._inner:
                beyond = None if around.scratch is None else around.scratch.at(len(self.slots) * type_.lanes)
                scan, inner = node.setting("scan"), around._replace(scratch=beyond)
                with function.apart():
                    values[node] = self._inner[node].emit_steps(function, type_, scan, operands, [], inner)
            elif node.op is RESULT:
                values[node] = operands[0][node.setting("position")]
            else:
                values[node] = emit_operation(
                    function, node.op.name, operands, literal_of(node), self._is_inlined
                )
        return value_of

    def emit(
        self, function: Function, type_: Type, inputs: Iterable[Register], around: Surroundings
    ) -> Iterator[Register]:
        """It takes each input, and gives each output, only when it must, so that few are held at once."""
        chain, (scratch, timer) = self._chain, around
        given = zip(chain.parameters, inputs, strict=True)
        if scratch is None or not self.slots:
            nodes = [node for piece in self._pieces for node in piece]
            value_of = self._emit_nodes(function, type_, nodes, dict(given).__getitem__, around)
            return map(as_number, map(value_of, chain.outputs))

        def slot(memory: Register, node: Node) -> Register:
            return memory.at(self.slots[node] * type_.lanes)

        def fetch(memory: Register, node: Node) -> Register:
            return slot(memory, node).load(type_)

        for node, value in given:
            slot(scratch, node).store(as_number(value))
        if self.tape:
            self.tape.run(function, type_, scratch)
        passed = [scratch] if timer is None else [scratch, timer]
        for nodes in self._pieces:
            name = f"piece{len(function.module.functions)}"
            piece = function.module.function(name, VOID, [POINTER] * len(passed), "internal")
            memory = piece.parameters[0]
            value_of = self._emit_nodes(
                piece, type_, nodes, partial(fetch, memory), Surroundings(*piece.parameters)
            )
            for node in nodes:
                if node in self.slots:
                    slot(memory, node).store(as_number(value_of(node)))
            function.call(name, VOID, *passed)
        return map(self._emit_nodes(function, type_, [], partial(fetch, scratch), around), chain.outputs)

    def _emit_in_lanes(
        self, function: Function, scan: Scan, args: Sequence[Register], around: Surroundings
    ) -> dict[int, Register]:
        """Each step in a lane of one vector. The last state is the counter, and the others are totals."""
        wide, (*totals, counter), count = Type("double", SPREAD), scan.fates, args[ENDS - 1]

        def steps() -> list[Register]:
            numbers = lane_numbers(count, SPREAD).convert("sitofp", "double")
            is_wanted = numbers < count
            inputs = [
                function.constant(wide, 0.0) if i in totals else x.spread(SPREAD) for i, x in enumerate(args)
            ]
            inputs[int(counter)] += select(is_wanted, numbers, 0.0)
            outputs = zip(totals, self.emit(function, wide, inputs, around), strict=False)
            return [args[int(fate)] + select(is_wanted, x, 0.0).across(operator.add) for fate, x in outputs]

        found = function.either(count >= 1, steps, lambda: [args[int(fate)] for fate in totals])
        return dict(enumerate([*found, args[int(counter)] + count]))

    def emit_steps(
        self,
        function: Function,
        type_: Type,
        scan: Scan,
        args: Sequence[Any],
        targets: Sequence[Any],
        around: Surroundings,
    ) -> dict[int, Register]:
        """This body, as many times as each lane asks. Rows are cursors. It gives the last states."""
        if scan.roles[0] == "spread" and type_.lanes == 1 and function.module.target.register_lanes >= 4:
            return self._emit_in_lanes(function, scan, args, around)
        left, number = function.variable(args[ENDS - 1]), function.variable(0)
        states = {
            fate: function.variable(as_number(args[fate])) for fate in scan.fates if isinstance(fate, int)
        }
        with function.repeat(lambda: (left.get() >= 1).any()):
            inputs = [
                states[i].get() if role == "state" else arg.load(number.get()) if role == "row" else arg
                for i, (role, arg) in enumerate(zip(scan.roles, args, strict=True))
            ]
            outputs = list(self.emit(function, type_, inputs, around))
            for place, (fate, output) in enumerate(zip(scan.fates, outputs, strict=True)):
                if not isinstance(fate, int):
                    targets[place].store(number.get(), output)
                else:
                    states[fate].set(
                        output if type_.lanes == 1 else select(left.get() >= 1, output, inputs[fate])
                    )
            left.set(states[ENDS - 1].get() if scan.is_while else left.get() - 1)
            number.set(number.get() + 1)
            if around.timer is not None:
                with function.when(must_stop(around.timer, len(self._chain.nodes)), rare=True):
                    left.set(0.0)
        return {place: states[fate].get() for place, fate in enumerate(scan.fates) if isinstance(fate, int)}
