"""`odeint`, `quad` and `root`. Each traces its function once, on shapes alone, and is then one operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from revdiff.chain.equation import STATUS, problem_of
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, forward_pass
from revdiff.chain.op import CONSTANT, Value
from revdiff.chain.shapes import Shape, describe, shape_of
from revdiff.chain.steps import reshaped
from revdiff.chain.tolerance import checked_tolerance
from revdiff.errors import ArgumentError, DomainError, ShapeError
from revdiff.interpret.failures import failure_at
from revdiff.numerics.draft import Draft
from revdiff.numerics.posing import System, integral_of, root_of
from revdiff.tracing.bodies import TracedBody
from revdiff.tracing.calls import UserCode
from revdiff.tracing.recorder import TRACED, operand
from revdiff.tracing.records import Handle
from revdiff.transforms.simplify import SimplifiedChain


class _Posing:
    """A chain of its own for one call, whose parameters are the call's numbers and traced values.

    The function's own numbers are among them, so that a call with other numbers needs no new code.
    """

    def __init__(self) -> None:
        self.m, self._values = SimplifiedChain(guards_digits=True), list[Value]()
        self._parameters: dict[Any, Value] = {}

    def given(self, value: Value) -> Value:
        key = value.record if isinstance(value, Handle) else len(self._values)
        if key not in self._parameters:
            self._values.append(value)
            self._parameters[key] = self.m.add_parameter(shape_of(value))
        return self._parameters[key]

    def draft(self, traced: TracedBody) -> Draft:
        old, body = traced.chain, Chain()
        values = dict(zip(old.parameters, body.parameters_like(old), strict=True))
        inputs = list(map(self.given, traced.captures))
        for node in old.nodes:
            if node.op is CONSTANT and _may_change(number := node.setting("value")):
                values[node] = body.add_parameter(node.shape)
                inputs.append(self.given(number))
            elif node not in values:
                values[node] = body[node.op](*(values[arg] for arg in node.args), *node.settings)
        own = len(old.parameters) - len(traced.captures)
        return Draft(self.m, body.finish([values[x] for x in old.outputs]), own, inputs)

    def result(self, output: Value) -> Any:
        """With numbers at hand, a failure is an error. Compiled, or inside a body, it is NaN."""
        chain = self.m.finish([output])
        values = forward_pass(chain, TRACED, self._values)
        for node in filter(problem_of, chain.nodes):
            joint = values[node.number]
            results = joint.record.value if isinstance(joint, Handle) else joint
            if results is not None and np.any(results[-STATUS]):
                raise DomainError(failure_at(node, results, "t" if node.settings[0].start else "x"))
        found = values[chain.outputs[0].number]
        return (
            TRACED.root(found)
            if isinstance(found, Handle)
            else np.array(found)
            if shape_of(found)
            else float(found)
        )


def _may_change(constant: Value) -> bool:
    """Small whole numbers and halves are most likely part of the formula, as exponents are."""
    return bool(shape_of(constant)) or (
        type(constant) is not bool and bool(2 * constant % 1 or abs(constant) > 4)
    )


def _traced(function: Callable[..., Any], name: str, args: Any, shapes: Sequence[Shape]) -> TracedBody:
    if not callable(function):
        raise ArgumentError(f"{name} takes a Python function, not {type(function).__name__}")
    args = args if isinstance(args, tuple) else (args,)

    def run(*own: Handle) -> list[Any]:
        if (result := function(*own, *args)) is None:
            raise ArgumentError(f"the function of {name} returned None; it must return a number or an array")
        return [operand(result, "the result")]

    return TracedBody(run, [False] * len(shapes), shapes, [function, *(x for x in args if callable(x))])


@np.errstate(all="ignore")
def odeint(
    func: UserCode, y0: Any, t: Any, args: Any = (), *, tfirst: bool = False, tolerance: float | None = None
) -> Any:
    """The solution of dy/dt = `func(y, t, *args)` with y = `y0` at `t[0]`: a row for each time in `t`.

    >>> odeint(lambda y, t, k: -k * y, [1.0], [0, 1], args=(2.0,)).round(6)
    array([[1.      ],
           [0.135335]])
    """
    posing, y0, t = _Posing(), operand(y0, "y0"), operand(t, "t")
    if len(shape_of(t)) != 1 or not shape_of(t)[0]:
        raise ShapeError(
            f"t must be a list of times, of which the first is the start, not {describe(shape_of(t))}"
        )
    m, shape = posing.m, shape_of(y0) or (1,)

    def rates(time: Handle, y: Handle, *others: Any) -> Any:
        return func(time, y, *others) if tfirst else func(y, time, *others)

    rates.__wrapped__ = func  # type: ignore[attr-defined]
    traced = _traced(rates if callable(func) else func, "odeint", args, [(), shape])
    chain, (rate,) = traced.chain, traced.chain.outputs
    if rate.shape != shape and prod(rate.shape) * prod(shape) != 1:
        raise ShapeError(f"y0 has {describe(shape)}, and the function gives {describe(rate.shape)}")
    chain.outputs = [reshaped(chain, rate, shape)]
    times, start = posing.given(t), reshaped(m, posing.given(y0), shape)
    system = System(posing.draft(traced), m.index(times, (0,)), [start], checked_tolerance(tolerance))
    return posing.result(system.at(m, times)[0])


@np.errstate(all="ignore")
def quad(func: UserCode, a: Any, b: Any, args: Any = (), *, tolerance: float | None = None) -> Any:
    """The integral of `func(x, *args)` from a to b, which may be infinite.

    >>> round(quad(lambda x: np.exp(-x * x), -np.inf, np.inf) ** 2, 8)
    3.14159265
    """
    posing = _Posing()
    low, high = posing.given(operand(a, "a")), posing.given(operand(b, "b"))
    draft = posing.draft(_traced(func, "quad", args, [()]))
    return posing.result(integral_of(draft, low, high, checked_tolerance(tolerance)))


@np.errstate(all="ignore")
def root(fun: UserCode, x0: Any, args: Any = (), *, tolerance: float | None = None) -> Any:
    """The x at which `fun(x, *args)` is 0, from the start `x0`.

    >>> round(root(lambda x, a: x * x - a, 1.0, args=(2.0,)), 8)
    1.41421356
    """
    posing, x0 = _Posing(), operand(x0, "x0")
    traced = _traced(fun, "root", args, [shape := shape_of(x0)])
    if not shape and (shape := traced.chain.outputs[0].shape):  # An unknown for each element.
        traced = _traced(fun, "root", args, [shape])
    start = filled(posing.m, posing.given(x0), shape)
    return posing.result(root_of(posing.draft(traced), [start], None, checked_tolerance(tolerance))[0])
