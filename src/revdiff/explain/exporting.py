"""Gathers what an exported function computes: the derivative's chain, with every mask."""

from __future__ import annotations

from collections.abc import Iterable

from revdiff.calculus.derivatives import size
from revdiff.calculus.programs import Method, last_differentiated, written_out
from revdiff.chain.nodes import reachable
from revdiff.errors import Source
from revdiff.explain.derivation import check_sweeps, written_chain
from revdiff.formula import Formula, Wrt, wrt_positions
from revdiff.numerics.solving import solved
from revdiff.syntax.definition import Definition
from revdiff.transforms.scan_writer import storeless
from revdiff.writers.routine import Routine


def _used(definition: Definition) -> list[Definition]:
    code = list(definition.code)
    for action, payload, _, _ in code:  # It grows by the bodies of loops and equations.
        code += payload.code if action in ("repeat", "solve") else ()
    called = [payload[0] for action, payload, _, _ in code if action == "call"]
    named = [payload for action, payload, _, _ in code if action == "named"]
    return called + [
        part for one in (*definition.parameters, *named) for part in (one.value, one.sigma) if part
    ]


def sources_of(definitions: Iterable[Definition]) -> set[Source]:
    """The statements that these definitions, and all that they call, were read from."""
    return {span[0] for one in reachable(definitions, _used) for span in (one.span, one.code[-1][3])}


def routine_for(formula: Formula, wrt: Wrt = None, hessian: bool = False) -> Routine:
    positions, written = (
        wrt_positions(wrt, formula.parameters, formula.name),
        storeless(written_chain(formula)),
    )
    varied = [written.parameters[position] for position in positions]
    check_sweeps(written, min(size(varied), size(written.outputs)))
    if hessian:
        check_sweeps(last_differentiated(written, positions, "hessian", True), size(varied))
    method: Method = "hessian" if hessian else "jacobian"
    chain, _ = written_out(written, positions, method, "forward" if hessian else None, masked=True)
    chain = solved(chain, is_hasty=False, may_sort=False)
    sources = sorted(sources_of([formula.definition]), key=lambda source: source.serial)
    return Routine(
        formula.name, "\n".join(source.text.strip() for source in sources), chain, positions, hessian
    )
