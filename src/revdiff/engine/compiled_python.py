"""`compile` for a Python function: it is traced once for each form and shape of its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from inspect import Parameter
from itertools import compress
from numbers import Number
from typing import Any, Literal, NamedTuple

import numpy as np

from revdiff.calculus.derivatives import Mode
from revdiff.chain.nodes import Chain
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.engine.compiled import CompiledFunction, Model
from revdiff.engine.formula import Wrt
from revdiff.engine.requests import Kind
from revdiff.errors import ArgumentError
from revdiff.tracing.calls import chain_of
from revdiff.tracing.containers import Layout, flatten, leaf_names, leaves_like, rebuild
from revdiff.tracing.recorder import holds_traced, is_boolean, marked_boolean, operand
from revdiff.tracing.records import Handle

Method = Kind | Literal["map"]

_MOST_REMEMBERED = 64
_INTS = (int, np.integer)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)
# What a leaf of the arguments can be, if it is not `Fixed`.
_NUMBERS, _BOOLEANS = "numbers", "booleans"


class Fixed(NamedTuple):
    """A leaf that is part of the program, such as a count, an option or a function."""

    value: Any
    kind: type  # For 1 == True, as a key.


class Form(NamedTuple):
    """All about a call but its shapes and its numbers. The keyword arguments are the last layout."""

    layouts: tuple[Layout, ...]
    leaves: tuple[Any, ...]


def _is_array(x: Any) -> bool:
    """A list of numbers, or of such lists, is one array."""
    if not isinstance(x, list) or not x:
        return False
    return all(map(_is_scalar, x)) or all(_is_array(row) and len(row) == len(x[0]) for row in x)


def _is_scalar(x: Any) -> bool:
    return isinstance(x, Number | np.bool_) or (isinstance(x, Handle) and not x.shape)


def _role(leaf: Any, fixes_ints: bool) -> Any:
    if type(leaf) is float or isinstance(leaf, Handle):
        return _BOOLEANS if is_boolean(leaf) else _NUMBERS
    if (
        isinstance(leaf, bool | np.bool_ | str)
        or (callable(leaf) and isinstance(leaf, Hashable))
        or (fixes_ints and isinstance(leaf, _INTS))
    ):
        return Fixed(leaf, type(leaf))
    if isinstance(leaf, list):
        leaf = operand(leaf) if holds_traced(leaf) else np.asarray(leaf)
    return _BOOLEANS if is_boolean(leaf) else _NUMBERS


class CompiledPython(CompiledFunction):
    """Plain numbers and arrays take the base class's path. Any other form of call is flattened, and goes to
    a compiled function of its own.
    """

    def __init__(self, function: Callable[..., Any], wrt: Wrt, mode: Mode | None) -> None:
        try:
            self._signature = inspect.signature(function)
        except (TypeError, ValueError):
            self._signature = inspect.signature(lambda *args: None)
        positional = [x for x in self._signature.parameters.values() if x.kind in _POSITIONAL]
        # An optional setting, such as `out=None`, has no derivative.
        varied = [x.name for x in positional if not isinstance(x.default, bool | str | None)]
        if wrt is None and len(varied) < len(positional):
            wrt = varied[0] if len(varied) == 1 else varied
        self._is_variadic = any(x.kind is Parameter.VAR_POSITIONAL for x in positional)
        defaults = {x.name: x.default for x in positional if x.default is not x.empty}
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(_model(name, [x.name for x in positional], function, defaults), wrt, mode)
        self._plain = Form((*[None] * len(positional), flatten({}, [])), (_NUMBERS,) * len(positional))
        compile_form = partial(_compile_form, function, self.model, self._wrt, self._is_variadic, mode)
        self._flattened = lru_cache(_MOST_REMEMBERED)(compile_form)
        self._can_trace = lru_cache(_MOST_REMEMBERED)(
            partial(_can_trace, self.model, self._plain, self._flattened)
        )

    def _bound(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """An argument for each positional parameter, and then a dict of the other keyword arguments."""
        if len(args) == len(self.parameters) and not keywords and not self._is_variadic:
            return [*args, {}]
        try:
            bound = self._signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise ArgumentError(f"{self.name}{self._signature}: {error}") from None
        given = [bound.get(name, self.model.defaults.get(name, ())) for name in self.parameters]
        return [*given, {name: x for name, x in keywords.items() if name not in self.parameters}]

    def _form(self, arguments: Sequence[Any], fixes_ints: bool) -> tuple[Form, list[Any], bool]:
        """The form of a call, the leaves that are traced, and whether an int outside `wrt` is among them."""
        roles: list[Any] = []
        layouts, inputs, has_ints = [], [], False
        for position, argument in enumerate(arguments):
            leaves: list[Any] = []
            layouts.append(flatten(argument, leaves, _is_array))
            is_varied = position in self._wrt
            for leaf in leaves:
                if type(leaf) is np.ndarray:  # The usual case, and in a loop the one that counts.
                    roles.append(_BOOLEANS if leaf.dtype.char == "?" else _NUMBERS)
                    inputs.append(leaf)
                    continue
                is_text = is_varied and isinstance(leaf, str)  # To be refused, as any text among numbers is.
                roles.append(_NUMBERS if is_text else _role(leaf, fixes_ints and not is_varied))
                if type(roles[-1]) is not Fixed:
                    inputs.append(operand(leaf) if isinstance(leaf, list) and holds_traced(leaf) else leaf)
                    has_ints = has_ints or (not is_varied and isinstance(leaf, _INTS))
        return Form(tuple(layouts), tuple(roles)), inputs, has_ints

    def map(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        result = None if keywords or out is not None else self._map(*args)
        return self._call_by_form("map", args, keywords, out) if result is None else result

    def _call(self, kind: Kind, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        return self._call_by_form(kind, args, keywords)

    def _call_by_form(
        self, kind: Method, args: Sequence[Any], keywords: Mapping[str, Any], out: Any = None
    ) -> Any:
        vectors: Sequence[Any] = ()
        given = args
        if kind in ("jvp", "vjp", "hvp"):
            given, vectors = self._split_vectors(kind, args)
        arguments = self._bound(given, keywords)
        form, inputs, has_ints = self._form(arguments, fixes_ints=False)
        # An int is traced if it can be, as an index can. One that counts a loop has to be fixed.
        if has_ints and not self._can_trace(form, *(() if kind == "map" else _shape(x) for x in inputs)):
            form, inputs, _ = self._form(arguments, fixes_ints=True)
        if form == self._plain:
            if kind == "map":
                return super().map(*inputs, out=out)
            return super()._call(kind, args if vectors else inputs, keywords if vectors else {})
        flat, is_traced = self._flattened(form)
        layouts = form.layouts
        varied = (
            layouts[self._wrt[0]] if self._is_bare else (tuple, None, tuple(layouts[i] for i in self._wrt))
        )
        if vectors:
            vector = vectors[0]
            if kind != "vjp":
                parts = leaves_like(varied, vector if self._is_bare else vectors, "the vector")
                vector = list(compress(parts, is_traced))
            inputs.insert(max(flat._wrt, default=-1) + 1, vector)
        method = flat if kind == "value" else getattr(flat, kind)
        return _nested_result(
            kind, method(*inputs) if out is None else method(*inputs, out=out), varied, is_traced
        )


def _shape(leaf: Any) -> Shape:
    return np.shape(leaf) if isinstance(leaf, list | range) else shape_of(leaf)


def _can_trace(
    model: Model, plain: Form, flattened: Callable[[Form], Any], form: Form, *shapes: Shape
) -> bool:
    try:
        (model if form == plain else flattened(form)[0].model).chain(shapes)
    except Exception:  # What wants a true int fails in its own way. Any other fault recurs with ints fixed.
        return False
    return True


def _nested_result(kind: Method, result: Any, varied: Layout, is_traced: Sequence[bool]) -> Any:
    """Derivatives nest as the varied arguments do, with None for a leaf that is fixed."""

    def nested(parts: Iterable[Any]) -> Any:
        remaining = iter(parts)
        return rebuild(
            varied, remaining if all(is_traced) else (next(remaining) if x else None for x in is_traced)
        )

    if kind in ("value_and_grad", "vjp", "map"):
        return result[0], nested(result[1])
    if kind in ("jacobian", "hvp"):
        return nested(result)
    return nested(map(nested, result)) if kind == "hessian" else result


def _model(
    name: str, parameters: Sequence[str], function: Callable[..., Any], defaults: Mapping[str, Any]
) -> Model:
    @lru_cache(_MOST_REMEMBERED)
    def traced(*shapes: Shape) -> Chain:
        chain = chain_of(function, shapes)
        for node, label in zip([*chain.parameters, *chain.outputs], [*parameters, name], strict=True):
            node.name = label
        return chain

    return Model(name, parameters, defaults, lambda shapes: traced(*shapes))


def _compile_form(
    function: Callable[..., Any],
    model: Model,
    wrt: Sequence[int],
    is_variadic: bool,
    mode: Mode | None,
    form: Form,
) -> tuple[CompiledFunction, list[bool]]:
    """A function of the leaves that are traced, and which leaves of the varied arguments those are."""

    def of_leaves(*inputs: Value) -> Any:
        remaining = iter(inputs)
        leaves = (
            role.value
            if type(role) is Fixed
            else marked_boolean(next(remaining))
            if role == _BOOLEANS
            else next(remaining)
            for role in form.leaves
        )
        *args, keywords = [rebuild(layout, leaves) for layout in form.layouts]
        return function(*args[:-1], *args[-1], **keywords) if is_variadic else function(*args, **keywords)

    groups = [
        leaf_names(layout, name)
        for layout, name in zip(form.layouts, [*model.parameters, "keywords"], strict=True)
    ]
    roles = zip((name for group in groups for name in group), form.leaves, strict=True)
    is_traced = {name: type(role) is not Fixed for name, role in roles}
    varied = [name for position in wrt for name in groups[position]]
    flat = _model(model.name, list(filter(is_traced.get, is_traced)), of_leaves, {})
    return CompiledFunction(flat, list(filter(is_traced.get, varied)), mode), [
        is_traced[name] for name in varied
    ]


def compile_python(function: Callable[..., Any], wrt: Wrt, mode: Mode | None) -> CompiledFunction:
    return CompiledPython(function, wrt, mode)
