"""Puts into words why a result is not finite, or is only one of several slopes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from revdiff.calculus.derivatives import gradient_chain, unit_seed, vector_seeds
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import forward_sweep, reverse_sweep
from revdiff.chain.algebra import Algebra
from revdiff.chain.equation import problem_of
from revdiff.chain.masks import both, filled
from revdiff.chain.nodes import Chain, Node, forward_pass, outputs_of
from revdiff.chain.op import RESULT, Elementwise, Mask, Value
from revdiff.chain.shapes import Key
from revdiff.chain.steps import settled
from revdiff.errors import DomainError, Span
from revdiff.interpret.blame import Spot, culprits, first_spot, is_not_finite, kinks, origin, spelled
from revdiff.interpret.opening import Scene
from revdiff.interpret.run import all_finite, anywhere
from revdiff.transforms.smooth import MAGNITUDES, smoothed

# More than this would bury the result, and each note on a partial costs a sweep.
_MOST_NOTES = 5
_JUMPS = {"sign", "floor", "ceil", "round", "mod", "atan2"}


class Note(NamedTuple):
    message: str
    span: Span | None = None


def _kind(m: Algebra, value: Value) -> str:
    return "NaN" if anywhere(m.is_nan(value)) else "infinite"


def undefined_value(m: Algebra, chain: Chain, values: Sequence[Value]) -> DomainError:
    """The error for a root that is not finite. It points at the operation to blame."""
    (root,) = chain.outputs
    maker, *source = culprits(m, Scene(chain, values))
    kind = _kind(m, values[root.number])
    message = f"{root.name or 'the value'} is {kind} because of {spelled(maker)}"
    if cause := _failure(maker):
        return DomainError(f"{root.name or 'the value'} is NaN because {cause}", maker.node.span)
    if source and source[0].node.args:
        message += f", whose infinity comes from {spelled(source[0])}"
    return DomainError(message, maker.node.span)


def _failure(spot: Spot) -> str:
    """Why the equation has no answer, if this is a result of one."""
    node, element, (_, values, steps) = spot
    if node.op is not RESULT or not (problem := problem_of(equation := node.args[0])):
        return ""
    from revdiff.interpret.failures import failure_at

    index = element[: len(problem.points([arg.shape for arg in equation.args]))]
    cause = failure_at(equation, values[equation.number], point=index[0] if index else None)
    places = [f"index {list(index)}"] * bool(index) + [step for step in [steps.get(node)] if step]
    return cause and f"at {' and '.join(places)}, " * bool(places) + cause


def _capped(notes: list[Note], total: int, things: str) -> list[Note]:
    return notes + [Note(f"and {total - len(notes):,} more {things}")] * (total > len(notes))


def kink_notes(m: Algebra, chain: Chain, values: Sequence[Value], varied: Sequence[Node]) -> list[Note]:
    spots, notes = kinks(m, Scene(chain, values), varied), []
    if spots and (smooth := smoothed(chain)) is not chain:
        values = forward_pass(smooth, m, values[: len(chain.parameters)])
        spots = kinks(m, Scene(smooth, values), [smooth.parameters[node.number] for node in varied])
    for spot in spots[:_MOST_NOTES]:
        op = spot.node.op
        if op.name in _JUMPS:
            remark = "is at a jump; the partials leave the jump out"
        elif not op.has_slope(0):
            remark = "is at a branch boundary; the partials are those of the branch taken"
        else:
            remark = "is at a kink; " + (
                "the tied sides share the slope" if op not in MAGNITUDES else "its slope is taken as 0"
            )
        notes.append(Note(f"{spelled(spot)} {remark}", spot.node.span))
    return _capped(notes, len(spots), "kinks, jumps or branch boundaries")


def _first_bad_key(partial: Value, parameter: Node) -> Key:
    if not parameter.shape:
        return ()
    import numpy as np

    return tuple(map(int, np.argwhere(~np.isfinite(partial))[0][-len(parameter.shape) :]))


def partial_notes(at: Linearization, partials: Sequence[Value]) -> list[Note]:
    """For each partial that is not finite, the first operation whose tangent is not."""
    bad = [
        (node, partial) for node, partial in zip(at.wrt, partials, strict=True) if not all_finite([partial])
    ]
    notes = [_partial_note(at, parameter, partial) for parameter, partial in bad[:_MOST_NOTES]]
    return _capped(notes, len(bad), "partials that are NaN or infinite")


def _failure_of_slope(at: Linearization, spot: Spot) -> str:
    """An equation's derivative is an equation too, with a cause of its own."""
    if spot.node.op is not RESULT or not problem_of(spot.node.args[0]):
        return ""
    from revdiff.interpret.failures import failure_at

    chain = gradient_chain(at.chain, [node.number for node in at.wrt])
    values = forward_pass(chain, at.m, at.values[: len(chain.parameters)])
    derivatives = [node for node in chain.nodes if (problem := problem_of(node)) and problem.parent]
    return next(filter(None, (failure_at(node, values[node.number]) for node in derivatives)), "")


def _partial_note(at: Linearization, parameter: Node, partial: Value) -> Note:
    m, (root,), key = at.m, at.chain.outputs, _first_bad_key(partial, parameter)

    def tangents(scene: Scene) -> Callable[[Node], Value]:
        wrt = [scene.chain.parameters[node.number] for node in at.wrt]
        seed = unit_seed(scene.chain.parameters[parameter.number], key)
        flows = forward_sweep(Linearization(scene.chain, m, scene.values, wrt, masked=True), [seed])
        return lambda node: settled(m, flows[node]) if node in flows else 0.0

    def judge(scene: Scene) -> Callable[[Node], Mask]:
        tangent = tangents(scene)
        return lambda node: is_not_finite(m, tangent(node))

    subject, scene = (
        f"d{root.name}/d{parameter.name}{list(key) if key else ''} is {_kind(m, partial)}",
        Scene(at.chain, at.values),
    )
    if not anywhere(judge(scene)(root)):
        return Note(f"{subject} because the reverse sweep overflows; forward mode does not")
    spot = origin(m, scene, judge)
    if cause := _failure_of_slope(at, spot):
        return Note(f"{subject} because in the derivative of {spelled(spot)}, {cause}", spot.node.span)
    slope = "has no slope" if anywhere(m.is_nan(tangents(spot.scene)(spot.node))) else "has an infinite slope"
    return Note(f"{subject} because {spelled(spot)} {slope} there", spot.node.span)


def hessian_note(at: Linearization) -> Note:
    """Points at an operation on the way to the result whose own second partials are not finite."""
    m, (root,), subject = at.m, at.chain.outputs, "a second partial is NaN or infinite"
    for node, (_, live) in reverse_sweep(at, vector_seeds([root], [filled(m, 1.0, root.shape)])):
        if isinstance(node.op, Elementwise) and (moving := at.moving[node.number]) and not node.op.chooses:
            alone = Chain()
            alone.finish([alone[node.op](*(alone.add_parameter() for _ in node.args), *node.settings)])
            second = gradient_chain(gradient_chain(alone, moving), moving)
            for partial in outputs_of(second, m, [at.values[arg.number] for arg in node.args]):
                if anywhere(mask := both(m, live, is_not_finite(m, partial))):
                    operation = spelled(first_spot(node, mask, Scene(at.chain, at.values)))
                    return Note(f"{subject} because {operation} has no finite curvature there", node.span)
    return Note(subject)
