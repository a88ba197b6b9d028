"""`check_grad`: compares a gradient with finite differences, and finds the operation to blame."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from revdiff.calculus.differences import finite_difference
from revdiff.chain.op import JointOp, Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.errors import ArgumentError, GradientError
from revdiff.tracing.calls import Argnum, Call, UserCode, positions_of
from revdiff.tracing.containers import flatten, leaf_names, leaves_like, leaves_of, rebuild
from revdiff.tracing.custom import CustomOp
from revdiff.tracing.recorder import apply, operand, results_of, value_of
from revdiff.tracing.records import Handle, Record, ancestors
from revdiff.tracing.transforms import grad as gradient_of

# Each estimate costs dozens of calls. So a few elements of an array are tried, and one direction in all.
_MOST_ELEMENTS = 6


class Comparison(NamedTuple):
    """One slope, as the gradient has it and as finite differences do, to within `uncertainty`."""

    label: str
    found: float
    estimate: float
    uncertainty: float

    def agrees(self, tolerance: float) -> bool:
        return math.isclose(self.found, self.estimate, rel_tol=tolerance, abs_tol=10 * self.uncertainty)

    def __str__(self) -> str:
        return (
            f"the slope in {self.label} is {self.found:.9g}, but finite differences give {self.estimate:.9g}"
        )


def _estimate(function: Callable[[float], float], x: float) -> tuple[float, float]:
    """A slope and its uncertainty. That is held small, or else any gradient would pass at a jump."""
    slope, error = finite_difference(function, x)
    most = 1e-4 * abs(slope) + 1e-9 * (1 + abs(function(x)))
    return slope, min(error, most) if math.isfinite(error) else error


def _comparisons(
    function: UserCode, point: Sequence[Value], gradients: Sequence[Value], names: Sequence[str]
) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    for place, (x, gradient, name) in enumerate(zip(point, gradients, names, strict=True)):

        def at(moved: Value, place: int = place) -> float:
            others = [np.array(y) if shape_of(y) else y for y in point]
            return float(value_of(function(*others[:place], moved, *others[place + 1 :])))

        def with_element(value: float, key: Any, x: Value = x) -> float:
            moved = np.array(x)
            moved[key] = value
            return at(moved if key else value)

        x, gradient = np.asarray(x), np.asarray(gradient)
        for element in sorted(random.permutation(x.size)[:_MOST_ELEMENTS]):
            key = tuple(map(int, np.unravel_index(element, x.shape)))
            estimate = _estimate(partial(with_element, key=key), float(x[key]))
            yield Comparison(f"{name}{list(key) if key else ''}", float(gradient[key]), *estimate)
        if x.size > _MOST_ELEMENTS:
            direction = random.uniform(0.5, 1, x.shape) * random.choice([-1, 1], x.shape)
            estimate = _estimate(lambda step: at(x + step * direction), 0.0)  # noqa: B023
            if math.isfinite(estimate[1]):
                yield Comparison(
                    f"{name} along a random direction", float(np.vdot(gradient, direction)), *estimate
                )


def _as_scalar(function: UserCode) -> UserCode:
    """Several outputs are added up with weights, which differ so that errors do not cancel."""

    def total(*args: Any) -> Value:
        parts = [operand(leaf, "the result") for leaf in leaves_of(function(*args))]
        if len(parts) == 1 and np.size(parts[0]) == 1:
            return np.sum(parts[0])
        random = np.random.default_rng(1)
        return sum(np.sum(part * random.uniform(0.5, 1.5, shape_of(part))) for part in parts)

    return total


def _traced_comparisons(
    function: UserCode, point: Sequence[Value], names: Sequence[str]
) -> Iterator[Comparison]:
    return _comparisons(function, point, gradient_of(function, range(len(point)))(*point), names)


def _fault(record: Record, tolerance: float) -> Comparison | None:
    """Checks one use of an operation by itself, at the values that it met."""
    traced = {place: arg.value for place, arg in enumerate(record.args) if isinstance(arg, Record)}

    @_as_scalar
    def alone(*values: Value) -> Value:
        moved = dict(zip(traced, values, strict=True))
        run: Any = results_of if isinstance(record.op, JointOp) else apply
        return run(record.op, [moved.get(i, arg) for i, arg in enumerate(record.args)], record.settings)

    places = record.op.places if isinstance(record.op, CustomOp) else traced
    comparisons = _traced_comparisons(alone, list(traced.values()), [f"input{place}" for place in places])
    return next((comparison for comparison in comparisons if not comparison.agrees(tolerance)), None)


def _blame(function: UserCode, point: Sequence[Value], tolerance: float) -> tuple[str | None, str]:
    """The operation at fault, and the reason. A user's own operations are tried first."""
    call = Call(function, range(len(point)), point, {})
    records = ancestors(call.outputs, call.trace.start)
    for record in records:
        if isinstance(record.op, CustomOp) and (fault := _fault(record, tolerance)):
            return record.op.symbol, f"the backward of '{record.op.symbol}' is wrong: by itself, {fault}"
    for record in records:
        if record.op.kink is not None and (fault := _fault(record, tolerance)):
            return record.op.symbol, f"'{record.op.symbol}' is at a kink or a jump: by itself, {fault}"
    return None, (
        "no operation is wrong by itself; the function may be at the edge of a branch, "
        "draw random numbers, or read a Variable's .data"
    )


def _argument_names(function: UserCode, how_many: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return names + [f"args[{position}]" for position in range(len(names), how_many)]


def _is_float(x: Any) -> bool:
    return isinstance(x, float | Handle) or getattr(getattr(x, "dtype", None), "kind", "") == "f"


@np.errstate(all="ignore")
def check_grad(
    function: UserCode,
    *args: Any,
    grad: UserCode | None = None,
    argnum: Argnum | None = None,
    tolerance: float = 1e-6,
) -> list[Comparison]:
    """Raises `GradientError` unless the function's gradient at `args` agrees with finite differences.

    It checks the first argument and every other that holds floats, or else those in `argnum`. With
    `grad`, it checks `grad(*args)` in place of revdiff's own gradient, and does not trace the function.
    """
    if not callable(function) or not args:
        raise ArgumentError("check_grad takes a function and its arguments, as in check_grad(f, x)")
    claimed: Any = None if grad is None else grad(*args)
    if argnum is not None:
        positions = positions_of(argnum, len(args))
    elif grad is None:
        positions = [i for i, arg in enumerate(args) if _holds_floats(arg) or (i == 0)]
    else:
        has_several = isinstance(claimed, tuple | list) and len(claimed) == len(args) > 1
        positions = list(range(len(args) if has_several and not _is_sequence(args[0], claimed) else 1))
    leaves: list[Any] = []
    nesting = flatten([args[i] for i in positions], leaves)
    point = [value_of(operand(leaf, "the argument")) for leaf in leaves]
    given = _argument_names(function, len(args))
    names = [name for i in positions for name in leaf_names(flatten(args[i], []), given[i])]

    @_as_scalar
    def total(*flat: Value) -> Value:
        moved = dict(zip(positions, rebuild(nesting, iter(flat)), strict=True))
        result = function(*(moved.get(position, arg) for position, arg in enumerate(args)))
        if grad is not None and np.size(result) != 1:
            raise ArgumentError("grad= goes with a function that returns a scalar")
        return result

    if grad is None:
        comparisons = list(_traced_comparisons(total, point, names))
    else:
        is_bare = len(positions) == 1 and not isinstance(argnum, Sequence)
        gradients = [
            operand(x, "grad") for x in leaves_like(nesting, [claimed] if is_bare else claimed, "grad")
        ]
        for x, gradient, name in zip(point, gradients, names, strict=True):
            if shape_of(gradient) != shape_of(x):
                raise GradientError(
                    f"{name} has {describe(shape_of(x))}, and its gradient {describe(shape_of(gradient))}"
                )
        comparisons = list(_comparisons(total, point, gradients, names))
    for comparison in comparisons:
        if not math.isfinite(comparison.uncertainty):
            raise GradientError(
                f"the function is not finite on both sides of {comparison.label}; try another point"
            )
        if not comparison.agrees(tolerance):
            operation, reason = _blame(total, point, tolerance) if grad is None else (None, "grad= is wrong")
            raise GradientError(f"{reason}\n  in the whole function, {comparison}", operation)
    return comparisons


def _holds_floats(arg: Any) -> bool:
    return bool(leaves := leaves_of(arg)) and all(map(_is_float, leaves))


def _is_sequence(arg: Any, claimed: Sequence[Any]) -> bool:
    """Whether what `grad` returned could be the gradient of this argument alone."""
    try:
        gradients = leaves_like(flatten(arg, []), claimed, "grad")
        return list(map(np.shape, gradients)) == list(map(np.shape, leaves_of(arg)))
    except ValueError:
        return False
