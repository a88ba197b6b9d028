"""`scan` and `vmap`. Each traces its function once, on shapes alone, and runs the chain that it gets."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from revdiff.calculus.scan import SCAN
from revdiff.chain.nodes import forward_pass
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import transpose
from revdiff.chain.shapes import Shape, checked_axes, describe, shape_of
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.calls import UserCode, traced_chain
from revdiff.tracing.chains import PortableChain
from revdiff.tracing.containers import Nesting, flatten, leaf_names, leaves_like, rebuild
from revdiff.tracing.recorder import TRACED, is_boolean, marked_boolean, operand
from revdiff.tracing.records import IN_BODY, Handle
from revdiff.transforms.batch import Item, batched
from revdiff.transforms.scan_writer import ScanWriter

__all__ = ["SCAN", "scan", "vmap"]


def _is_array(tree: Any) -> bool:
    """A list of numbers, or of such lists, is an array with rows, and no container of leaves."""
    is_list = issubclass(type(tree), list) and len(tree) > 0
    return is_list and all(_is_array(item) or (np.isscalar(item) and not shape_of(item)) for item in tree)


class _Traced:
    """`function(*leaves)` as a chain. Its parameters are the leaves, and then the values in `captures`."""

    def __init__(self, function: UserCode, leaves: Sequence[Any], shapes: Sequence[Shape]) -> None:
        self.outputs: list[Any] = []

        def run(*handles: Handle) -> Any:
            marked = (marked_boolean(x) if is_boolean(y) else x for x, y in zip(handles, leaves, strict=True))
            token = IN_BODY.set(True)
            try:
                self.outputs = function(*marked)
            finally:
                IN_BODY.reset(token)
            return self.outputs

        self.chain: PortableChain = traced_chain(run, shapes)
        self.captures = [record.trace.handle(record) for record in self.chain.captures]

    def handed_back(self, results: Sequence[Value]) -> list[Value]:
        """Booleans stay booleans, and no result shares its memory."""
        owned = [TRACED.root(x) if isinstance(x, Handle) else np.array(x)[()] for x in results]
        return [
            x if not is_boolean(output) else marked_boolean(x) if isinstance(x, Handle) else x != 0
            for x, output in zip(owned, self.outputs, strict=True)
        ]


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

    traced = _Traced(flat_step, given, [shape_of(x)[place >= count :] for place, x in enumerate(values)])
    writer = ScanWriter(TRACED, [1.0, TRACED.length(steps)], steps, bool(reverse))
    inputs = [writer.input("state" if place < count else "row", x) for place, x in enumerate(values)]
    chain = traced.chain
    computed = forward_pass(
        chain, writer.body, [*inputs, *(writer.input("fixed", x) for x in traced.captures)]
    )
    for place, output in enumerate(chain.outputs):
        if place < count and output.shape != inputs[place].shape:
            shapes = f"{describe(inputs[place].shape)}, and a step makes it {describe(output.shape)}"
            raise ShapeError(f"{names[place]} starts with {shapes}; start it so")
        writer.output(computed[output.number], inputs[place] if place < count else "row", output.shape)
    results = (float(x) if type(x) is np.float64 else x for x in traced.handed_back(writer.finish()))
    return rebuild(carried, results), rebuild(stacked[0], results)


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
        axes, leaves = _axes_of(self._in_axes, args, "in_axes"), list[Any]()
        nesting = flatten(args, leaves, _is_array)
        mapped = {place: axis for place, axis in enumerate(axes) if axis is not None}
        names = [name for place, name in enumerate(leaf_names(nesting, "args")) if place in mapped]
        rows = [operand(leaves[place], name) for place, name in zip(mapped, names, strict=True)]
        rows = [
            _moved(x, axis, 0) if shape_of(x) else x for x, axis in zip(rows, mapped.values(), strict=True)
        ]
        size, results = _length(rows, names, None), list[Any]()

        def flat(*samples: Handle) -> list[Any]:
            given = dict(enumerate(leaves)) | dict(zip(mapped, samples, strict=True))
            result = self.__wrapped__(*rebuild(nesting, iter(given.values())), **keywords)
            results.extend(
                [flatten(result, outputs := list[Any]()), _axes_of(self._out_axes, result, "out_axes")]
            )
            return outputs

        traced = _Traced(flat, [leaves[place] for place in mapped], [x.shape[1:] for x in rows])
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

    >>> vmap(np.dot, in_axes=(None, 0))([1, 2], np.eye(2))
    array([1., 2.])
    """
    if not callable(function):
        raise ArgumentError(f"vmap takes a Python function, not {type(function).__name__}")
    return _Mapped(function, in_axes, out_axes)
