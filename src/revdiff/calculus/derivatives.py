"""Jacobians, and their products with vectors, as sweeps from suitable seeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isfinite, nan, prod
from typing import Literal, TypeAlias

from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import Seed, forward_sweep, reverse_sweep
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, either, filled, is_nonzero, sum_of_all
from revdiff.chain.nodes import Chain, Node, forward_pass
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import MAX_ELEMENTS, Key, Shape, element_keys, shape_of
from revdiff.chain.steps import Flow, Place, settled
from revdiff.errors import LimitError
from revdiff.transforms.merge import merged
from revdiff.transforms.simplify import SimplifiedChain

Mode: TypeAlias = Literal["reverse", "forward"]


def linearize(
    chain: Chain, m: Algebra, inputs: Sequence[Value], wrt: Sequence[int], masked: bool
) -> Linearization:
    """Runs the forward pass. `wrt` holds positions among the chain's parameters."""
    return Linearization(chain, m, forward_pass(chain, m, inputs), [chain.parameters[i] for i in wrt], masked)


def results(at: Linearization) -> list[Value]:
    return [at.values[output.number] for output in at.chain.outputs]


def _finished(m: Algebra, flow: Flow | None, shape: Shape, undefined: Mask) -> Value:
    """The flow as a derivative: zero where nothing arrived, and NaN where the value itself is."""
    value = filled(m, 0.0 if flow is None else settled(m, flow), shape)
    return value if undefined is False else m.select(undefined, nan, value)


def pullback(at: Linearization, seeds: Sequence[Seed]) -> list[Value]:
    """The adjoint of each varied node, from seeds on outputs: a vector-Jacobian product."""
    m, wanted = at.m, set(at.wrt)
    adjoints = {node: adjoint for node, adjoint in reverse_sweep(at, seeds) if node in wanted}
    undefined: Mask = False
    for node, (_, live), path in seeds if at.masked else ():
        value = at.values[node.number]
        for step in path:
            value = step.transposed().carry(m, (value, True))
        is_nan = m.is_nan(settled(m, (value, live)))
        if shape := shape_of(value):
            is_nan = is_nonzero(m, sum_of_all(m, as_numbers(m, is_nan, shape)))
        undefined = either(m, undefined, is_nan)
    return [_finished(m, adjoints.get(node), node.shape, undefined) for node in at.wrt]


def pushforward(at: Linearization, seeds: Sequence[Seed]) -> list[Value]:
    """The tangent of each output, from seeds on varied nodes: a Jacobian-vector product."""
    m, tangents = at.m, forward_sweep(at, seeds)
    return [
        _finished(m, tangents.get(node), node.shape, at.masked and m.is_nan(at.values[node.number]))
        for node in at.chain.outputs
    ]


def masked_if_needed(sweep: Callable[[bool], list[Value]], values: Sequence[Value] = ()) -> list[Value]:
    """Masks change nothing while all is finite, so `sweep(masked=False)` goes first, on numbers."""
    found, total = sweep(False), 0.0
    for x in (*found, *values):  # A square that overflows only costs a second sweep.
        total += (flat := x.ravel()).dot(flat) if type(x) is not float and shape_of(x) else x
    return found if isfinite(total) else sweep(True)


def vector_seeds(nodes: Sequence[Node], vectors: Sequence[Value]) -> list[Seed]:
    """A user's own vectors are live everywhere, their zeros included."""
    return [(node, (vector, True), ()) for node, vector in zip(nodes, vectors, strict=True)]


def unit_seed(node: Node, key: Key) -> Seed:
    """A 1 at one element, and live only there."""
    return node, (1.0, True), (Place(key, node.shape),) if key else ()


def size(nodes: Sequence[Node]) -> int:
    return sum(prod(node.shape) for node in nodes)


def check_matrix(rows: int, columns: int) -> None:
    if min(rows, columns) > 1 and rows * columns > MAX_ELEMENTS:
        raise LimitError(
            f"a matrix of {rows:,} by {columns:,} partials is over the limit of {MAX_ELEMENTS:,} elements"
        )


def cheaper_mode(outputs: Sequence[Node], varied: Sequence[Node]) -> Mode:
    """The mode that takes fewer sweeps. Refuses a Jacobian too large to hold."""
    check_matrix(rows := size(outputs), columns := size(varied))
    return "reverse" if rows == 1 or rows < columns else "forward"


def jacobian(at: Linearization, mode: Mode | None = None) -> list[list[Value]]:
    """For each output, its partial in each varied node: the output's shape, then that node's."""
    m, outputs = at.m, at.chain.outputs
    is_forward = (mode or cheaper_mode(outputs, at.wrt)) == "forward"
    seeded, others, sweep = (at.wrt, outputs, pushforward) if is_forward else (outputs, at.wrt, pullback)
    blocks = []
    for node in seeded:
        keys = list(element_keys(node.shape))
        sweeps = [sweep(at, [unit_seed(node, key)]) for key in keys]
        if not node.shape:
            blocks.append(sweeps[0])
            continue
        row = []
        for position, other in enumerate(others):
            whole = tuple(map(range, other.shape))
            places = tuple(whole + key if is_forward else key + whole for key in keys)
            shape = other.shape + node.shape if is_forward else node.shape + other.shape
            row.append(m.join(*(swept[position] for swept in sweeps), places, shape))
        blocks.append(row)
    return [[column[row] for column in blocks] for row in range(len(outputs))] if is_forward else blocks


def with_same_parameters(chain: Chain) -> tuple[SimplifiedChain, list[Node]]:
    """An empty chain to write a derivative into, and its parameters."""
    new = SimplifiedChain(guards_digits=True)
    return new, new.parameters_like(chain)


def with_vectors(
    chain: Chain, wrt: Sequence[int], mode: Mode, masked: bool, is_unit: bool
) -> tuple[Chain, list[Value], list[Value]]:
    """An open chain with vectors after its parameters; and in it the outputs, and the Jacobian's products."""
    m, inputs = with_same_parameters(chain)
    nodes = [chain.parameters[position] for position in wrt] if mode == "forward" else chain.outputs
    vectors = [m.add_parameter(node.shape, "vector") for node in nodes]
    at = linearize(chain, m, inputs, wrt, masked)
    # A row of the identity is live only at its 1; a user's own vector is live everywhere.
    seeds = [
        (node, (vector, is_nonzero(m, vector) if masked and is_unit else True), ())
        for node, vector in zip(nodes, vectors, strict=True)
    ]
    return m, results(at), (pushforward if mode == "forward" else pullback)(at, seeds)


def gradient_chain(chain: Chain, wrt: Sequence[int], masked: bool = True, mode: Mode | None = None) -> Chain:
    """Its outputs are the chain's, and then the partials of each. It can be differentiated in its turn."""
    m, inputs = with_same_parameters(chain)
    at = linearize(chain, m, inputs, wrt, masked)
    return merged(m.finish([*results(at), *(block for row in jacobian(at, mode) for block in row)]))
