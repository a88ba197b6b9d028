"""`compile`, and the function that it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from revdiff.calculus.derivatives import Mode
from revdiff.chain.algebra import Operators
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, describe, shape_of
from revdiff.chain.structure import Runner, arranged
from revdiff.engine.arguments import as_value, bind
from revdiff.engine.formula import Formula, Workspace, Wrt, wrt_positions
from revdiff.engine.mapping import Mapper
from revdiff.engine.requests import Kind, Request
from revdiff.engine.runners import interpreted, runner_for
from revdiff.errors import ArgumentError, ShapeError
from revdiff.syntax.builder import build

# Beyond this many sets of shapes, the least recently used is planned again when it comes back.
_MOST_REMEMBERED = 64


class Model(NamedTuple):
    """What a front end gives: named parameters, and a chain with one output for any shapes of them."""

    name: str
    parameters: Sequence[str]
    defaults: Mapping[str, Value]
    chain: Callable[[Sequence[Shape]], Chain]


def formula_model(formula: Formula) -> Model:
    return Model(formula.name, formula.parameters, formula.point, partial(build, formula.definition))


class CompiledFunction:
    """A function and its derivatives. Each is compiled when first asked for with arguments of new shapes.

    Without `native` it runs on the interpreter, which suits a small job that LLVM would only delay.
    """

    def __init__(self, model: Model, wrt: Wrt = None, mode: Mode | None = None, native: bool = True) -> None:
        self.model = model
        self.name = model.name
        self.parameters = tuple(model.parameters)
        self._wrt = wrt_positions(wrt, self.parameters, self.name)
        self.wrt = tuple(self.parameters[position] for position in self._wrt)
        self._is_bare = len(self._wrt) == 1 and (wrt is None or isinstance(wrt, str))
        self._mode = mode
        self._runner = lru_cache(_MOST_REMEMBERED)(self._make_runner)
        self._mapper = Mapper(self._request, self.parameters, native)

    def _request(self, kind: Kind, shapes: Sequence[Shape]) -> Request:
        return Request(kind, self.model.chain(shapes), self._wrt, self._is_bare, self._mode)

    def _make_runner(self, kind: Kind, shapes: tuple[Shape, ...]) -> Runner:
        return runner_for(self._request(kind, shapes), interpreted)

    def _call(self, kind: Kind, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        vectors = []
        if kind in ("jvp", "vjp", "hvp"):
            place = min(max(self._wrt, default=-1) + 1, len(args) - 1)
            vectors = [args[place]] if kind == "vjp" or self._is_bare else list(args[place])
            args = [*args[:place], *args[place + 1 :]]
        given = bind(self.name, self.parameters, self.model.defaults, args, keywords)
        inputs = [
            x if isinstance(x, Operators) else as_value(x, name)
            for x, name in zip(given, self.parameters, strict=True)
        ]
        shapes = tuple(map(shape_of, inputs))
        inputs += [as_value(x, "vector") for x in vectors]
        traced = next((x for x in inputs if isinstance(x, Operators)), None)
        if traced is not None:
            request = self._request(kind, shapes)
            return arranged(
                request.structure, outputs_of(request.chain(careful=True), traced.algebra, inputs)
            )
        return self._runner(kind, shapes)(*inputs)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("value", args, keywords)

    def value_and_grad(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("value_and_grad", args, keywords)

    def jacobian(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("jacobian", args, keywords)

    grad = jacobian

    def hessian(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("hessian", args, keywords)

    def jvp(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("jvp", args, keywords)

    def vjp(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("vjp", args, keywords)

    def hvp(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call("hvp", args, keywords)

    def map(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        return self._mapper(bind(self.name, self.parameters, self.model.defaults, args, keywords), out)


def compile(function: str, *, wrt: Wrt = None, mode: Mode | None = None) -> CompiledFunction:
    return CompiledFunction(formula_model(Workspace().read_all(function)), wrt, mode)
