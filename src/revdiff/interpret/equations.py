"""Solves an equation on numbers: on floats while that is quicker than loading LLVM, and else natively."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra, Floats
from revdiff.chain.equation import STATUS, Problem
from revdiff.chain.nodes import outputs_of
from revdiff.chain.op import Op, Rule, Value
from revdiff.chain.shapes import Shape, broadcast_shapes, shape_of
from revdiff.interpret.scans import native_runner
from revdiff.native.plan.loops import layout_of
from revdiff.numerics.equation import Effort, Equation
from revdiff.numerics.methods import method_chain

_MOST_INTERPRETED = 100_000  # Nodes, counted at every step.
_FEWEST_POINTS = 16
_MOST_REMEMBERED = 100_000  # Elements of the arguments.


class _TooSlowError(Exception):
    pass


class _Budgeted(Floats):
    def __init__(self) -> None:
        self._left = _MOST_INTERPRETED

    def bind(self, op: Op) -> Rule:
        if op in ops.CHECKS and op.expansion:  # As in native code, a bad argument gives NaN.
            return partial(op.expansion, self)
        if not (op.has_body or op.floats or op.definition):  # It calls a primitive's own code.
            raise _TooSlowError
        return self._loop if op.has_body else super().bind(op)

    def _loop(self, *operands: Any) -> Any:
        *args, scan = operands

        def step(inputs: list[Value]) -> Any:
            self._left -= len(scan.body.chain.nodes)
            if self._left < 0:
                raise _TooSlowError
            return scan.body(self, inputs)

        return scan.run(step, args, np.zeros)


def run_equation(m: Algebra, op: Any, *operands: Any) -> tuple[Value, ...]:
    """A problem on scalars takes any arrays that broadcast together, as under `map`."""
    *args, problem = operands
    arrays = [np.asarray(x, float) for x in args]
    shapes = [x.shape for x in arrays]
    points = broadcast_shapes(shapes) if problem.is_on_scalars else problem.points(shapes)
    if not (count := prod(points)):
        return tuple(np.zeros(points + shape) for shape in (*problem.shapes, *[()] * STATUS))
    if not points:
        return _remembered(m, op, problem, arrays)
    # With the last point repeated, a few lengths serve for all, and so a few plans.
    padding = max(1 << (count - 1).bit_length(), _FEWEST_POINTS) - count
    for position, (x, own) in enumerate(zip(arrays, problem.argument_shapes(len(arrays)), strict=True)):
        if x.shape != own:
            rows = np.broadcast_to(x, points + own).reshape(count, *own)
            arrays[position] = np.concatenate([rows, rows[-1:].repeat(padding, axis=0)])
    return tuple(x[:count].reshape(points + x.shape[1:]) for x in _remembered(m, op, problem, arrays))


def _remembered(m: Algebra, op: Equation, problem: Problem, arrays: Sequence[Any]) -> tuple[Value, ...]:
    """Each sweep asks for the same derivative, so the latest answers are kept."""
    if sum(x.size for x in arrays) > _MOST_REMEMBERED:
        return _solved(m, op, problem, [x if x.ndim else float(x) for x in arrays])
    answer = _slot(op, problem, tuple((x.shape, x.tobytes()) for x in arrays))
    if not answer:
        answer[:] = _solved(m, op, problem, [x if x.ndim else float(x) for x in arrays])
    return tuple(x.copy() if shape_of(x) else x for x in answer)


@lru_cache(16)
def _slot(op: Equation, problem: Problem, args: tuple[tuple[Shape, bytes], ...]) -> list[Value]:
    return []


def _solved(m: Algebra, op: Equation, problem: Problem, args: Sequence[Value]) -> tuple[Value, ...]:
    shapes = tuple(map(shape_of, args))
    method: Callable[[Effort], Any] = partial(method_chain, op, problem, shapes)
    if problem.is_on_scalars and not (problem.start or any(shapes)):
        try:
            return tuple(map(float, outputs_of(method(Effort.PORTABLE), _Budgeted(), args)))
        except _TooSlowError:
            pass
    if runner := native_runner(op, problem, tuple(map(layout_of, args))):
        return tuple(runner(*args))
    return tuple(outputs_of(method(Effort.THOROUGH), m, args))
