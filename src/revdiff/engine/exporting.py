"""Gathers what an exported function computes: the derivative's chain, with every mask."""

from __future__ import annotations

from collections.abc import Iterable

from revdiff.calculus.derivatives import gradient_chain, size
from revdiff.chain.smooth import smoothed
from revdiff.engine.derivation import chain_of, check_sweeps
from revdiff.engine.formula import Formula, Wrt, wrt_positions
from revdiff.errors import Source
from revdiff.syntax.definition import CALL, Definition
from revdiff.writers.routine import Routine


def sources_of(definitions: Iterable[Definition]) -> set[Source]:
    """The statements that these definitions, and all that they call, were read from."""
    pending = list(definitions)
    seen, sources = set(pending), set()
    while pending:
        definition = pending.pop()
        sources |= {definition.span[0], definition.code[-1][3][0]}
        used = [subject[0] for action, subject, _, _ in definition.code if action == CALL]
        used += [part for one in definition.parameters for part in (one.value, one.sigma) if part]
        pending += (new := set(used) - seen)
        seen |= new
    return sources


def routine_for(formula: Formula, wrt: Wrt = None, hessian: bool = False) -> Routine:
    positions, written = wrt_positions(wrt, formula.parameters, formula.name), chain_of(formula)
    varied = [written.parameters[position] for position in positions]
    check_sweeps(written, min(size(varied), size(written.outputs)))
    chain = gradient_chain(smoothed(written) if hessian else written, positions)
    if hessian:
        check_sweeps(chain, size(varied))
        chain = gradient_chain(chain, positions, mode="forward")
        # The partials of the value are there twice now.
        chain.finish(chain.outputs[: 1 + len(varied)] + chain.outputs[1 + 2 * len(varied) :])
    sources = sorted(sources_of([formula.definition]), key=lambda source: source.line)
    return Routine(
        formula.name, "\n".join(source.text.strip() for source in sources), chain, positions, hessian
    )
