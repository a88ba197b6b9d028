"""A function of numbers and arrays with the parameters that vary, and the runners that answer for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from revdiff.api.arguments import as_input
from revdiff.api.devices import gpu_values, is_on_gpu
from revdiff.api.mapping import Mapper
from revdiff.api.requests import Request
from revdiff.api.runners import Processors, runner_for
from revdiff.calculus.derivatives import Mode
from revdiff.calculus.programs import Method
from revdiff.calculus.sides import two_sided
from revdiff.chain.algebra import Operators
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, describe, shape_of
from revdiff.chain.structure import Runner, arranged
from revdiff.errors import ArgumentError, ShapeError
from revdiff.syntax.conditions import check_indices
from revdiff.transforms.scan_writer import storeless

_MOST_REMEMBERED = 128
SPARSE = ("sparse_jacobian", "sparse_hessian")


class Question(NamedTuple):
    """A method of a compiled function, with the vectors of a product and the `out` of `map`."""

    method: Method | Literal["map", "sparse_jacobian", "sparse_hessian"]
    vectors: Sequence[Any] = ()
    out: Any = None


class Answer(NamedTuple):
    """`shortcut` answers the same question for other arguments, or gives None if they do not suit it."""

    result: Any
    shortcut: Runner | None = None


@dataclass(eq=False)
class Subject:
    """`is_bare` says that the partial of a lone varied parameter stands alone, and not in a tuple."""

    chain: Callable[[Sequence[Shape]], Chain]
    parameters: Sequence[str]
    wrt: Sequence[int]
    is_bare: bool
    mode: Mode | None
    processors: Processors
    _runners: dict[Hashable, tuple[Runner, bool]] = field(default_factory=dict, init=False)
    _mapper: Mapper | None = field(default=None, init=False)

    def answer(self, question: Question, arguments: Sequence[Any]) -> Answer:
        kind, given = question.method, [*arguments, *question.vectors]
        names = [*self.parameters, *["vector"] * len(question.vectors)]
        if on_gpu := any(map(is_on_gpu, given)):
            inputs = gpu_values(given, names)
        else:
            inputs = [
                x if isinstance(x, Operators) else as_input(x, name)
                for x, name in zip(given, names, strict=True)
            ]
        if kind == "sparse_jacobian" or kind == "sparse_hessian":
            if on_gpu or any(isinstance(x, Operators) for x in inputs):
                raise ArgumentError("a sparse derivative takes NumPy arrays, and no traced or GPU ones")
            return self._sparse("jacobian" if kind == "sparse_jacobian" else "hessian", inputs)
        if traced := [x for x in inputs if isinstance(x, Operators)]:  # The work is recorded, not run.
            if kind == "map":
                raise ArgumentError("map cannot take traced values; call the function on the arrays instead")
            chain, structure = self._request(kind, inputs, two_sided).program(masked=True)
            return Answer(arranged(structure, outputs_of(chain, traced[0].algebra, inputs)))
        processor = self.processors.get(on_gpu)
        if kind == "map":
            mapper = self._mapper = self._mapper or Mapper(
                partial(self._request, "value_and_grad", [0.0] * len(self.parameters), storeless)
            )
            if question.out is not None:
                inputs.append(mapper.checked_out(question.out, inputs, processor))
        key = (kind, processor, *map(_layout_key, inputs))
        if (made := self._runners.get(key)) is None:
            if len(self._runners) >= _MOST_REMEMBERED:
                self._runners.clear()  # The machine code stays, and a plan is quickly made again.
            made = self._runners[key] = (
                mapper.runner(inputs, processor, on_gpu)
                if kind == "map"
                else runner_for(self._request(kind, inputs), inputs, processor, on_gpu)
            )
        runner, is_native = made
        result = runner(*inputs)
        if question.out is not None:
            result = self.rows_of(question.out)
        return Answer(result, runner if is_native and not question.vectors else None)

    def _sparse(self, method: Method, inputs: Sequence[Value]) -> Answer:
        from revdiff.api.sparse import SparseRunner

        key = (SparseRunner, method, *map(_layout_key, inputs))
        runner: Any = self._runners.get(key, [None])[0]
        if runner is None or not runner.suits(inputs):
            if len(self._runners) >= _MOST_REMEMBERED:
                self._runners.clear()
            chain = self._request("value", inputs).written
            runner = SparseRunner(method, chain, self.wrt, self.mode, inputs, self.processors.get(False))
            self._runners[key] = runner, runner.is_native
        return Answer(runner(*inputs), runner if runner.is_native else None)

    def rows_of(self, out: Any) -> Any:
        """What `map` gives when it has filled `out`."""
        return out[0], out[1] if self.is_bare else tuple(out[1:])

    def _request(
        self, kind: Method, inputs: Sequence[Value], rewrite: Callable[[Chain], Chain] | None = None
    ) -> Request:
        count = len(self.parameters)
        chain = self.chain([shape_of(value) for value in inputs[:count]])
        check_indices(chain, [i for i in range(count) if getattr(inputs[i], "dtype", None) == bool])  # noqa: E721
        request = Request(kind, rewrite(chain) if rewrite else chain, self.wrt, self.is_bare, self.mode)
        for node, vector in zip(
            chain.outputs if kind == "vjp" else request.varied, inputs[count:], strict=False
        ):
            if shape_of(vector) != node.shape:
                shapes = f"{describe(node.shape)}, not {describe(shape_of(vector))}"
                raise ShapeError(f"the vector for '{node.name}' must be {shapes}")
        return request


def _layout_key(value: Value) -> Any:
    return None if type(value) is float else (value.shape, value.strides, value.dtype)
