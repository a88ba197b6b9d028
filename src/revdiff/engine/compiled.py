"""`compile`, and the function that it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from revdiff.calculus.derivatives import Mode
from revdiff.chain.algebra import Operators
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, describe, shape_of
from revdiff.chain.structure import Runner, arranged
from revdiff.engine.arguments import as_input, bind
from revdiff.engine.devices import gpu_values, is_on_gpu
from revdiff.engine.formula import Formula, Workspace, Wrt, check_mode, wrt_positions
from revdiff.engine.mapping import Mapper, check_apart
from revdiff.engine.requests import Kind, Request
from revdiff.engine.runners import Runners, runner_for
from revdiff.errors import ArgumentError, ShapeError
from revdiff.syntax.builder import build


class Model(NamedTuple):
    """What a front end gives: named parameters, and a chain with one output for any shapes of them."""

    name: str
    parameters: Sequence[str]
    defaults: Mapping[str, Value]
    chain: Callable[[Sequence[Shape]], Chain]


def formula_model(formula: Formula) -> Model:
    return Model(formula.name, formula.parameters, formula.point, partial(build, formula.definition))


def _declines(*arguments: Any) -> None:
    """Stands in for a runner until there is one."""


class CompiledFunction:
    """A function and its derivatives. Each is compiled when it is first asked for.

    Without `native` it runs on the interpreter, which suits a small job that LLVM would only delay.
    """

    # What `compile` was given, which is all that a pickle holds.
    source: Any = None

    # The latest runner for each method. It checks its arguments natively, and gives None if they are not
    # laid out as before; so a call in a loop does next to no work in Python.
    _value: Runner
    _value_and_grad: Runner
    _jacobian: Runner
    _hessian: Runner
    _map: Runner
    _map_into: Runner

    def __init__(self, model: Model, wrt: Wrt = None, mode: Mode | None = None, native: bool = True) -> None:
        self.model = model
        self.name = model.name
        self.parameters = tuple(model.parameters)
        self._wrt = wrt_positions(wrt, self.parameters, self.name)
        self.wrt = tuple(self.parameters[position] for position in self._wrt)
        self._is_bare = len(self._wrt) == 1 and (wrt is None or isinstance(wrt, str))
        self._mode = check_mode(mode)
        self._runners = Runners(native)
        self._made_mapper: Mapper | None = None
        self._value = self._value_and_grad = self._jacobian = self._hessian = self._map = self._map_into = (
            _declines
        )

    def _repr_latex_(self) -> str | None:
        from revdiff.engine.notebook import function_latex

        return function_latex(self)

    def __repr__(self) -> str:
        return f"<revdiff function {self.name}({', '.join(self.parameters)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source is None:
            raise ArgumentError("only what revdiff.compile gives can be pickled")
        wrt = self.wrt[0] if self._is_bare else list(self.wrt)
        return partial(compile, wrt=wrt, mode=self._mode), (self.source,)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """The value."""
        result = None if keywords else self._value(*args)
        return self._call("value", args, keywords) if result is None else result

    def value_and_grad(self, /, *args: Any, **keywords: Any) -> Any:
        """The value, and its partials."""
        result = None if keywords else self._value_and_grad(*args)
        return self._call("value_and_grad", args, keywords) if result is None else result

    def jacobian(self, /, *args: Any, **keywords: Any) -> Any:
        """The partials. Each has the value's shape, then its parameter's."""
        result = None if keywords else self._jacobian(*args)
        return self._call("jacobian", args, keywords) if result is None else result

    grad = jacobian

    def hessian(self, /, *args: Any, **keywords: Any) -> Any:
        """The second partials: for several parameters, a tuple of rows of blocks."""
        result = None if keywords else self._hessian(*args)
        return self._call("hessian", args, keywords) if result is None else result

    def jvp(self, /, *args: Any, **keywords: Any) -> Any:
        """The value, and the Jacobian times a vector, which follows the last differentiated argument."""
        return self._call("jvp", args, keywords)

    def vjp(self, /, *args: Any, **keywords: Any) -> Any:
        """The value, and a vector times the Jacobian. The vector is placed as for `jvp`."""
        return self._call("vjp", args, keywords)

    def hvp(self, /, *args: Any, **keywords: Any) -> Any:
        """The Hessian times a vector, which is placed as for `jvp`, and as SciPy's `hessp` places it."""
        return self._call("hvp", args, keywords)

    def map(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        """The value and partials at each point; the arguments broadcast.

        `out` takes an array with a row for the value and one for each partial.
        """
        if out is None:
            result = None if keywords else self._map(*args)
            return self._map_anew(args, keywords, None) if result is None else result
        check_apart(out, args)
        if keywords or self._map_into(*args, out) is None:
            self._map_anew(args, keywords, out)
        return arranged(self._mapper.structure, out)

    def _request(self, kind: Kind, shapes: Sequence[Shape]) -> Request:
        return Request(kind, self.model.chain(shapes), self._wrt, self._is_bare, self._mode)

    @property
    def _mapper(self) -> Mapper:
        # Not a cached_property: in Python 3.11 that holds a lock, which a fork could strand.
        if self._made_mapper is None:
            self._made_mapper = Mapper(partial(self._request, "value_and_grad", [()] * len(self.parameters)))
        return self._made_mapper

    def _inputs(self, given: Sequence[Any]) -> tuple[list[Value], bool]:
        """The arguments as a runner takes them, and whether they are on a GPU."""
        names = [*self.parameters, *["vector"] * (len(given) - len(self.parameters))]
        if any(map(is_on_gpu, given)):
            return gpu_values(given, names), True
        return [
            x if isinstance(x, Operators) else as_input(x, name) for x, name in zip(given, names, strict=True)
        ], False

    def _call(self, kind: Kind, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        vectors: Sequence[Any] = ()
        if kind in ("jvp", "vjp", "hvp"):
            args, vectors = self._split_vectors(kind, args)
        inputs, on_gpu = self._inputs(
            [*bind(self.name, self.parameters, self.model.defaults, args, keywords), *vectors]
        )

        def request() -> Request:
            shapes, count = [shape_of(value) for value in inputs], len(self.parameters)
            made = self._request(kind, shapes[:count])
            for node, shape in zip(
                made.written.outputs if kind == "vjp" else made.varied, shapes[count:], strict=False
            ):
                if shape != node.shape:
                    raise ShapeError(
                        f"the vector for '{node.name}' must be {describe(node.shape)}, not {describe(shape)}"
                    )
            return made

        for value in inputs:
            if isinstance(value, Operators):  # A traced value: the work is recorded, not run.
                traced = request()
                return arranged(
                    traced.structure, outputs_of(traced.whole_chain(careful=True), value.algebra, inputs)
                )
        processor = self._runners.processor(on_gpu)
        runner, is_native = self._runners.get(
            (kind, processor, *map(_layout_key, inputs)),
            lambda: runner_for(request(), inputs, processor, on_gpu),
        )
        if is_native and not vectors:
            setattr(self, f"_{kind}", runner)
        return runner(*inputs)

    def _split_vectors(self, kind: Kind, args: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        place = max(self._wrt, default=-1) + 1
        if len(args) <= place and not (args and self.parameters[len(args) - 1] in self.model.defaults):
            order = [*self.parameters[:place], "vector", *self.parameters[place:]]
            raise ArgumentError(f"{kind} needs a vector: {kind}({', '.join(order)})")
        place = min(place, len(args) - 1)
        vector = args[place]
        is_one = kind == "vjp" or self._is_bare
        if not (
            is_one
            or ((isinstance(vector, tuple | list) or shape_of(vector)) and len(vector) == len(self._wrt))
        ):
            raise ArgumentError(f"the vector must have an item for each of {', '.join(self.wrt)}")
        return [*args[:place], *args[place + 1 :]], [vector] if is_one else list(vector)

    def _map_anew(self, args: Sequence[Any], keywords: Mapping[str, Any], out: Any) -> Any:
        inputs, on_gpu = self._inputs(bind(self.name, self.parameters, self.model.defaults, args, keywords))
        if any(isinstance(value, Operators) for value in inputs):
            raise ArgumentError("map cannot take traced values; call the function on the arrays instead")
        processor = self._runners.processor(on_gpu)
        arguments = inputs if out is None else [*inputs, self._mapper.checked_out(out, inputs, processor)]
        runner, is_native = self._runners.get(
            ("map", processor, *map(_layout_key, arguments)),
            lambda: self._mapper.runner(arguments, processor, on_gpu),
        )
        if is_native:
            setattr(self, "_map" if out is None else "_map_into", runner)
        return runner(*arguments)


def _layout_key(value: Value) -> Any:
    return None if type(value) is float else (value.shape, value.strides, value.dtype)


def compile(
    function: str | Callable[..., Any], *, wrt: Wrt = None, mode: Mode | None = None
) -> CompiledFunction:
    """Native code for a formula (the last definition in the text), or for a Python function.

    `wrt` names the parameters to differentiate in; by default, all. `mode` forces the direction of sweeps.

    >>> compile("f(x, y): x^2 * y").value_and_grad(3, 5)
    (45.0, (30.0, 9.0))
    """
    if callable(function):
        from revdiff.engine.compiled_python import compile_python

        compiled = compile_python(function, wrt, mode)
    else:
        compiled = CompiledFunction(
            formula_model(Workspace().read_all(function, last_definition=True)), wrt, mode
        )
    compiled.source = function
    return compiled


compile.__module__ = "revdiff"  # A pickle names only this public function, and so outlives any rearrangement.
