"""Each partial of a formula as a formula: the usual sweeps, run on a chain that tidies what they write."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from revdiff.calculus.derivatives import jacobian, linearize, results, size
from revdiff.calculus.sides import two_sided
from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import Elementwise, Leaf, Value, View
from revdiff.chain.scan import loosest_tolerance
from revdiff.chain.shapes import element_keys, shape_of
from revdiff.errors import LimitError, ShapeError
from revdiff.formula import Formula, Wrt, wrt_positions
from revdiff.interpret.run import all_finite, interpreter
from revdiff.syntax.definition import MAX_NODES
from revdiff.transforms.lower import replayed
from revdiff.transforms.merge import merged
from revdiff.transforms.simplify import SimplifiedChain
from revdiff.writers.tidy import TidyChain, as_arithmetic
from revdiff.writers.vocabulary import SayableChain

# Array operations that are still plain algebra when written out element by element.
_PLAIN = {"join", "sum", "cumsum", "matmul"}
_MOST_ELEMENTS_SPELT = 400
_MOST_HIGHER_NODES = 20_000


class Derivation(NamedTuple):
    partials: list[tuple[str, ...]]  # For each output of the chain, the parameters that it is taken in.
    chain: Chain
    notes: list[str]


def written_chain(formula: Formula) -> Chain:
    """For the shapes in the header. A parameter without a value is a scalar."""
    try:
        return formula.chain([formula.point.get(name, 0.0) for name in formula.parameters], is_general=True)
    except ShapeError as error:
        if formula.only_defines:
            error.message += "; a parameter is a scalar unless its value is an array, as in x=[1, 2]"
        raise


def check_sweeps(chain: Chain, sweeps: int) -> None:
    if sweeps > 1 and sweeps * len(chain.nodes) > MAX_NODES:
        raise LimitError(f"{sweeps:,} sweeps of this formula are over the limit of {MAX_NODES:,} nodes")


def derive(
    formula: Formula, wrt: Wrt = None, guarded: bool = False, order: int = 1, hessian: bool = False
) -> Derivation:
    """Tidy formulas, unless tidying changes a number at the formula's own point. Guarded ones are the
    sweep as an engine runs it, with its masks as `where`.
    """
    positions = wrt_positions(wrt, formula.parameters, formula.name)
    paths = [(position,) * order for position in positions]
    paths += list(combinations_with_replacement(positions, 2)) if hessian else []
    names, written = [tuple(formula.parameters[i] for i in path) for path in paths], written_chain(formula)
    is_higher = order > 1 or hessian
    expected = None if formula.only_defines else _numbers(written, formula.inputs(), positions)
    if is_higher and expected is not None:
        exact = _higher(two_sided(written, positions), paths, SimplifiedChain)
        with interpreter(exact) as m:
            expected = outputs_of(exact, m, formula.inputs())
    notes: list[str] = []
    for form in [SayableChain] if guarded else [TidyChain, SayableChain]:
        chain = _higher(written, paths, form) if is_higher else partials(written, positions, form())
        if expected is None or _reproduces(chain, formula.inputs(), expected):
            return Derivation(names, chain, notes)
        notes = ["the tidy formulas fail at this point, so these are the guarded ones"]
    return Derivation(
        names, chain, ["these formulas are not exact at this point; export writes code that is"]
    )


def _higher(written: Chain, paths: Sequence[tuple[int, ...]], form: Callable[[], Chain]) -> Chain:
    """Each derivative is taken of the one before, as that is written, so that tidy ones stay short."""
    has_bodies = any(node.op.has_body for node in written.nodes)
    found: dict[tuple[int, ...], Chain] = {(): written}
    nodes = 0
    for path in (whole[:length] for whole in paths for length in range(1, len(whole) + 1)):
        if path not in found:
            earlier, m = found[path[:-1]], form()
            if has_bodies or not isinstance(m, TidyChain):
                found[path] = _through_loops(earlier, path[-1:], not isinstance(m, TidyChain))
            else:
                found[path] = partials(as_arithmetic(earlier), path[-1:], m)
                found[path] = _gathered([found[path]], TidyChain(), [len(path) > 1])
            if (nodes := nodes + len(found[path].nodes)) > _MOST_HIGHER_NODES:
                raise LimitError(f"these derivatives expand to more than {_MOST_HIGHER_NODES:,} nodes")
    return _gathered([found[path] for path in paths], form(), [len(path) > 1 for path in paths])


def _gathered(chains: Sequence[Chain], m: Chain, are_higher: Sequence[bool]) -> Chain:
    inputs, outputs = m.parameters_like(chains[0]), []
    for chain, is_higher in zip(chains, are_higher, strict=True):
        (x,) = outputs_of(as_arithmetic(chain), m, inputs)
        outputs.append(
            m.multiplied_out(x) if is_higher and isinstance(m, TidyChain) and not shape_of(x) else x
        )
    return m.finish(outputs)


def _numbers(written: Chain, inputs: Sequence[Value], wrt: Sequence[int]) -> list[Value] | None:
    """The partials at a point, if the value is finite there."""
    with interpreter(written) as m:
        at = linearize(written, m, inputs, wrt, masked=True)
        return jacobian(at)[0] if all_finite(results(at)) else None


def partials(written: Chain, wrt: Sequence[int], m: SayableChain) -> Chain:
    """Written into `m`. A chain that does not tidy gets every mask."""
    masked = not isinstance(m, TidyChain)
    if any(node.op.has_body for node in written.nodes):
        return replayed(_through_loops(written, wrt, masked), m)
    inputs = m.parameters_like(written)
    by_elements = not masked and _reads_better_by_elements(written)
    if not written.outputs[0].shape and not by_elements:
        at = linearize(written, m, inputs, wrt, masked)
        if isinstance(m, TidyChain):
            m.is_sweeping_back = True
        return m.finish(jacobian(at, "reverse")[0])
    outputs = []
    for position in wrt:
        varied = [written.parameters[position]]
        check_sweeps(written, min(size(varied), size(written.outputs)))
        if varied[0].shape and by_elements:
            outputs.append(_by_elements(written, position, m, inputs))
        else:
            at = linearize(written, m, inputs, [position], masked)
            outputs.append(jacobian(at, None if varied[0].shape else "forward")[0][0])
    return m.finish(outputs)


def _through_loops(written: Chain, wrt: Sequence[int], masked: bool) -> Chain:
    """A loop's rules need a chain that can be differentiated again, so it is put in words afterwards."""
    m = SimplifiedChain()
    inputs, outputs = m.parameters_like(written), []
    for position in wrt:
        at = linearize(written, m, inputs, [position], masked)
        check_sweeps(written, min(size(at.wrt), size(written.outputs)))
        outputs.append(jacobian(at, None if at.wrt[0].shape else "forward")[0][0])
    return merged(m.finish(outputs))


def _is_scattered(node: Node) -> bool:
    """Whether it picks elements here and there, as an index list, a stride and `prod` do."""
    if node.op is ops.TAKE:
        return node.args[1].op is ops.JOIN
    return node.op is ops.INDEX and any(isinstance(x, range) and abs(x.step) > 1 for x in node.setting("key"))


def _reads_better_by_elements(chain: Chain) -> bool:
    nodes = chain.nodes
    return (
        size(nodes) <= _MOST_ELEMENTS_SPELT
        and (bool(chain.outputs[0].shape) or any(map(_is_scattered, nodes)))
        and all(
            isinstance(node.op, Elementwise | Leaf | View) or node.op.name in _PLAIN or _is_scattered(node)
            for node in nodes
        )
        and not any(0 in node.shape for node in nodes)
    )


def _by_elements(written: Chain, position: int, m: Chain, inputs: Sequence[Value]) -> Value:
    """A small gradient or Jacobian as people write one: an array of scalar formulas."""
    from revdiff.transforms.unroll import unrolled

    elements = [m.index(x, key) if key else x for x in inputs for key in element_keys(x.shape)]
    first, varied = size(written.parameters[:position]), written.parameters[position]
    at = linearize(unrolled(written), m, elements, range(first, first + size([varied])), masked=False)
    shape = written.outputs[0].shape + varied.shape
    return m.join(
        *(entry for row in jacobian(at, "forward") for entry in row), tuple(element_keys(shape)), shape
    )


def _reproduces(chain: Chain, inputs: Sequence[Value], expected: Sequence[Value]) -> bool:
    with interpreter(chain) as m:
        found = outputs_of(chain, m, inputs)
    tolerance = max(1e-12, 10 * loosest_tolerance(chain))
    for output, ours, theirs in zip(chain.outputs, found, expected, strict=True):
        # Terms that cancel exactly as formulas may leave a rounding error as numbers.
        is_exact = not output.args and not output.name and not output.shape
        for a, b in zip(*(x.flat if shape_of(x) else [x] for x in (ours, theirs)), strict=True):
            if math.isfinite(a) != math.isfinite(b):
                return False
            if math.isfinite(a) and not math.isclose(a, b, rel_tol=tolerance, abs_tol=1e-14 * is_exact):
                return False
    return True
