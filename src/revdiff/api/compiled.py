"""`compile`, and the function that it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from revdiff.api.mapping import check_apart
from revdiff.api.models import FormulaModel, Model
from revdiff.api.runners import Processors
from revdiff.api.subject import Question, Subject
from revdiff.calculus.derivatives import Mode
from revdiff.calculus.programs import Method
from revdiff.chain.shapes import shape_of
from revdiff.chain.structure import Runner
from revdiff.errors import ArgumentError
from revdiff.formula import Wrt, check_mode, wrt_positions
from revdiff.workspace import Workspace


def _declines(*arguments: Any) -> None:
    """Stands in for a runner until there is one."""


class CompiledFunction:
    """A function and its derivatives. Each is compiled when it is first asked for.

    Without `native` it runs on the interpreter, which suits a small job that LLVM would only delay.
    """

    # What `compile` was given, which is all that a pickle holds.
    source: Any = None
    tolerance: float | None = None
    sparse = has_aux = False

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
        self.parameters = model.parameters
        positions = wrt_positions(wrt, self.parameters, self.name)
        self.wrt = tuple(self.parameters[position] for position in positions)
        is_bare = len(positions) == 1 and (wrt is None or isinstance(wrt, str))
        self._subject = Subject(
            model.chain, self.parameters, positions, is_bare, check_mode(mode), Processors(native)
        )
        self._value = self._value_and_grad = self._jacobian = self._hessian = self._map = self._map_into = (
            _declines
        )

    def _repr_latex_(self) -> str | None:
        from revdiff.explain.notebook import function_latex

        fixed = {name: shape_of(value) for name, value in self.model.defaults.items()}
        names, chain = self.parameters, self.model.chain
        return function_latex(self.name, names, self.wrt, lambda s: chain([fixed.get(x, s) for x in names]))

    def __repr__(self) -> str:
        return f"<revdiff function {self.name}({', '.join(self.parameters)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source is None:
            raise ArgumentError("only what revdiff.compile gives can be pickled")
        wrt = self.wrt[0] if self._subject.is_bare else list(self.wrt)
        options: dict[str, Any] = {name: getattr(self, name) for name in ("tolerance", "sparse", "has_aux")}
        return partial(compile, wrt=wrt, mode=self._subject.mode, **options), (self.source,)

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
            return self._call("map", args, keywords) if result is None else result
        check_apart(out, args)
        if keywords or self._map_into(*args, out) is None:
            return self._call("map", args, keywords, out)
        return self._subject.rows_of(out)

    def _call(self, kind: Any, args: Sequence[Any], keywords: Mapping[str, Any], out: Any = None) -> Any:
        vectors: Sequence[Any] = ()
        if kind in ("jvp", "vjp", "hvp"):
            args, vectors = self._split_vectors(kind, args)
        result, shortcut = self.model.answer(self._subject, Question(kind, vectors, out), args, keywords)
        if shortcut:
            setattr(self, f"_{kind}" if out is None else "_map_into", shortcut)
        return result

    def _split_vectors(self, kind: Method, args: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        place = max(self._subject.wrt, default=-1) + 1
        if len(args) <= place and not (args and self.parameters[len(args) - 1] in self.model.defaults):
            order = [*self.parameters[:place], "vector", *self.parameters[place:]]
            raise ArgumentError(f"{kind} needs a vector: {kind}({', '.join(order)})")
        place = min(place, len(args) - 1)
        vector = args[place]
        is_one = kind == "vjp" or self._subject.is_bare
        if not (
            is_one
            or ((isinstance(vector, tuple | list) or shape_of(vector)) and len(vector) == len(self.wrt))
        ):
            raise ArgumentError(f"the vector must have an item for each of {', '.join(self.wrt)}")
        return [*args[:place], *args[place + 1 :]], [vector] if is_one else list(vector)


class SparseFunction(CompiledFunction):
    """Its Jacobian and its Hessian are each one CSR array, over the flattened value and parameters."""

    sparse = True
    _sparse_jacobian: Runner = staticmethod(_declines)
    _sparse_hessian: Runner = staticmethod(_declines)

    def jacobian(self, /, *args: Any, **keywords: Any) -> Any:
        result = None if keywords else self._sparse_jacobian(*args)
        return self._call("sparse_jacobian", args, keywords) if result is None else result

    def hessian(self, /, *args: Any, **keywords: Any) -> Any:
        result = None if keywords else self._sparse_hessian(*args)
        return self._call("sparse_hessian", args, keywords) if result is None else result


def compile(
    function: str | Callable[..., Any],
    *,
    wrt: Wrt = None,
    mode: Mode | None = None,
    tolerance: float | None = None,
    sparse: bool = False,
    has_aux: bool = False,
) -> CompiledFunction:
    """Native code for a formula (the last definition in the text), or for a Python function.

    `wrt` names the parameters to differentiate in; by default, all. `mode` forces the direction of sweeps.
    `tolerance` is the relative accuracy of a formula's roots, integrals and differential equations.
    With `sparse`, `jacobian` and `hessian` give SciPy's CSR arrays. With `has_aux`, a Python function
    returns a pair, whose second item is not differentiated.

    >>> compile("f(x, y): x^2 * y").value_and_grad(3, 5)
    (45.0, (30.0, 9.0))
    """
    kind = SparseFunction if sparse else CompiledFunction
    if callable(function):
        from revdiff.api.python_model import PythonModel

        if tolerance is not None:
            raise ArgumentError("for a Python function, give tolerance= to its odeint, quad or root")

        model = PythonModel(function, has_aux)
        compiled = kind(model, model.varied(wrt), mode)
    elif has_aux:
        raise ArgumentError("has_aux is for a Python function that returns a pair")
    else:
        compiled = kind(
            FormulaModel(Workspace(tolerance).read_all(function, last_definition=True)), wrt, mode
        )
    compiled.source, compiled.tolerance, compiled.has_aux = function, tolerance, has_aux
    return compiled


compile.__module__ = "revdiff"  # A pickle names only this public function, and so outlives any rearrangement.
