"""`scan` and `vmap`. Each traces its function once, on shapes alone, and runs the chain that it gets."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from revdiff.calculus.scan import SCAN
from revdiff.chain.nodes import Chain, forward_pass, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import transpose
from revdiff.chain.shapes import checked_axes, describe, shape_of
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.bodies import TracedBody
from revdiff.tracing.calls import UserCode
from revdiff.tracing.containers import Nesting, flatten, leaf_names, leaves_like, rebuild
from revdiff.tracing.recorder import TRACED, is_boolean, operand
from revdiff.tracing.records import Handle
from revdiff.transforms.batch import Item, batched
from revdiff.transforms.hoist import hoisted
from revdiff.transforms.scan_writer import ScanWriter

__all__ = ["SCAN", "scan", "vmap"]


def _is_array(tree: Any) -> bool:
    """A list of numbers, or of such lists, is an array with rows, and no container of leaves."""
    is_list = issubclass(type(tree), list) and len(tree) > 0
    return is_list and all(_is_array(item) or (np.isscalar(item) and not shape_of(item)) for item in tree)


def _holds_booleans(leaf: Any) -> bool:
    return all(map(_holds_booleans, leaf)) if type(leaf) is list else is_boolean(leaf)


def _length(rows: Sequence[Value], names: Sequence[str], given: Any) -> int:
    if not isinstance(given, Integral | None):
        raise ArgumentError(f"length must be an int, not {given!r}")
    lengths = {} if given is None else {"length": operator.index(given)}
    for name, x in zip(names, rows, strict=True):
        if not shape_of(x):
            raise ShapeError(f"{name} is a scalar, and has no axis to go along")
        lengths[name] = shape_of(x)[0]
    if len(set(lengths.values())) != 1 or min(lengths.values()) < 0:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ShapeError(f"there must be one length to go along, but {found or 'none is given'}")
    return next(iter(lengths.values()))


@np.errstate(all="ignore")
def scan(
    step: UserCode, carry: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = step(carry, x)` for each row x of `xs`, or `length` times with x as None.

    It gives the last carry, and the ys stacked. Each may be nested lists, tuples and dicts.

    >>> scan(lambda total, x: (total + x, total), 0.0, [1, 2, 3])
    (6.0, array([0., 1., 3.]))
    """
    given: list[Any] = []
    carried = flatten(carry, given)
    count, nesting = len(given), flatten(xs, given, _is_array)
    names = [*leaf_names(carried, "carry"), *leaf_names(nesting, "xs")]
    values = list(map(operand, given, names))
    steps = _length(values[count:], names[count:], length)
    stacked: list[Nesting] = []

    def flat_step(*leaves: Handle) -> list[Any]:
        result = step(rebuild(carried, iter(leaves[:count])), rebuild(nesting, iter(leaves[count:])))
        if not issubclass(type(result), tuple | list) or len(result) != 2:
            raise ArgumentError("the step of scan must return a pair, (carry, y); y may be None")
        outputs = leaves_like(carried, result[0], "the carry that a step returns")
        stacked.append(flatten(result[1], outputs))
        return outputs

    booleans, shapes = (
        list(map(_holds_booleans, given)),
        [shape_of(x)[i >= count :] for i, x in enumerate(values)],
    )
    while True:  # A carry that starts as False may turn out to be a number.
        traced = TracedBody(flat_step, booleans, shapes, [step])
        kept = [is_one and is_boolean(x) for is_one, x in zip(booleans[:count], traced.outputs, strict=False)]
        if kept == booleans[:count]:
            break
        booleans[:count] = kept
    alone = Chain()
    writer = ScanWriter(alone, [1.0, alone.length(steps)], steps, bool(reverse))
    values += traced.captures
    parameters = [alone.add_parameter(shape_of(x)) for x in values]
    inputs = [
        writer.input("state" if place < count else "row" if place < len(given) else "fixed", x)
        for place, x in enumerate(parameters)
    ]
    chain = traced.chain
    computed = forward_pass(chain, writer.body, inputs)
    for place, output in enumerate(chain.outputs):
        if place < count and output.shape != inputs[place].shape:
            change = f"{describe(inputs[place].shape)}, and a step makes it {describe(output.shape)}"
            raise ShapeError(f"{names[place]} starts with {change}; give it that from the start")
        writer.output(computed[output.number], inputs[place] if place < count else "row", output.shape)
    found = outputs_of(hoisted(alone.finish(writer.finish())), TRACED, values)
    results = (float(x) if type(x) is np.float64 else x for x in traced.handed_back(found))
    return rebuild(carried, results), rebuild(stacked[-1], results)


def _axes_of(axes: Any, tree: Any, name: str) -> list[int | None]:
    """An axis for each leaf. An int or None stands for all the leaves below it."""
    if axes is None or isinstance(axes, int | np.integer):
        flatten(tree, leaves := list[Any](), _is_array)
        return [None if axes is None else int(axes)] * len(leaves)
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        return [axis for key, item in tree.items() for axis in _axes_of(axes[key], item, name)]
    if isinstance(axes, list | tuple) and isinstance(tree, list | tuple) and len(axes) == len(tree):
        return [axis for one, item in zip(axes, tree, strict=True) for axis in _axes_of(one, item, name)]
    raise ArgumentError(f"{name} must be an axis or None, or nest as the values do; {axes!r} does not")


def _moved(x: Value, source: int, destination: int) -> Value:
    (source,), (destination,) = (checked_axes(axis, shape_of(x)) for axis in (source, destination))
    order = [axis for axis in range(len(x.shape)) if axis != source]
    return transpose(TRACED, x, *order[:destination], source, *order[destination:])


class _Mapped:
    def __init__(self, function: UserCode, in_axes: Any, out_axes: Any) -> None:
        self.__wrapped__, self._in_axes, self._out_axes = function, in_axes, out_axes
        self.__name__ = f"vmap({getattr(function, '__name__', 'function')})"

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    @np.errstate(all="ignore")
    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        axes, leaves = _axes_of([self._in_axes, 0], [args, keywords], "in_axes"), list[Any]()
        nesting = flatten([args, keywords], leaves, _is_array)
        assert nesting is not None
        every_name = [
            x for part in zip(nesting[2], ("args", "keywords"), strict=True) for x in leaf_names(*part)
        ]
        mapped = {place: axis for place, axis in enumerate(axes) if axis is not None}
        names = [name for place, name in enumerate(every_name) if place in mapped]
        rows = [operand(leaves[place], name) for place, name in zip(mapped, names, strict=True)]
        rows = [
            _moved(x, axis, 0) if shape_of(x) else x for x, axis in zip(rows, mapped.values(), strict=True)
        ]
        size, results = _length(rows, names, None), list[Any]()

        def flat(*samples: Handle) -> list[Any]:
            given = dict(enumerate(leaves)) | dict(zip(mapped, samples, strict=True))
            positional, named = rebuild(nesting, iter(given.values()))
            result = self.__wrapped__(*positional, **named)
            results.extend(
                [flatten(result, outputs := list[Any]()), _axes_of(self._out_axes, result, "out_axes")]
            )
            return outputs

        shared = [x for place, x in enumerate(leaves) if place not in mapped and not shape_of(x)]
        booleans = [_holds_booleans(leaves[place]) for place in mapped]
        traced = TracedBody(flat, booleans, [x.shape[1:] for x in rows], [self.__wrapped__, *shared])
        inputs = [*(Item(x, True) for x in rows), *(Item(x, False) for x in traced.captures)]
        if None in results[1] or len(results[1]) != len(traced.outputs):
            raise ArgumentError("out_axes takes an axis for each result")
        outputs = [
            _moved(x, 0, to)
            for x, to in zip(batched(traced.chain, TRACED, size, inputs), results[1], strict=True)
        ]
        return rebuild(results[0], iter(traced.handed_back(outputs)))


def vmap(function: UserCode, in_axes: Any = 0, out_axes: Any = 0) -> UserCode:
    """The function of many samples at once, which lie along an axis of each argument and of each result.

    `in_axes` has an axis for each positional argument, or None for one that all the samples share.
    Keyword arguments go along their first axis.

    >>> vmap(np.dot, in_axes=(None, 0))([1, 2], np.eye(2))
    array([1., 2.])
    """
    if not callable(function):
        raise ArgumentError(f"vmap takes a Python function, not {type(function).__name__}")
    return _Mapped(function, in_axes, out_axes)
