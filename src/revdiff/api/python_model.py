"""The front end for a Python function. It takes a call apart into its form and the leaves to trace."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from inspect import Parameter
from numbers import Number
from typing import Any

import numpy as np

from revdiff.api.forms import Fixed, Form, Specialization
from revdiff.api.models import Model
from revdiff.api.subject import Answer, Question, Subject
from revdiff.chain.shapes import Shape, shape_of
from revdiff.errors import ArgumentError
from revdiff.formula import Wrt
from revdiff.tracing.calls import is_row_major, transcript_of
from revdiff.tracing.containers import flatten
from revdiff.tracing.kinds import NUMPY, kind_of
from revdiff.tracing.recorder import holds_traced, operand
from revdiff.tracing.records import Handle

_MOST_REMEMBERED = 64
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)


def _is_array(x: Any) -> bool:
    """A list of numbers, or of such lists, is one leaf."""
    if not issubclass(type(x), list) or not x:
        return False
    return all(map(_is_scalar, x)) or all(_is_array(row) and len(row) == len(x[0]) for row in x)


def _is_scalar(x: Any) -> bool:
    return not x.shape if isinstance(x, Handle) else isinstance(x, Number | np.bool_)


def _role(leaf: Any, is_varied: bool, fixes_ints: bool) -> Any:
    if isinstance(leaf, Handle):
        return leaf.kind
    if (
        isinstance(leaf, bool | np.bool_)
        or (callable(leaf) and isinstance(leaf, Hashable))
        or (not is_varied and (isinstance(leaf, str) or (fixes_ints and isinstance(leaf, int | np.integer))))
    ):
        return Fixed(leaf, type(leaf))
    return NUMPY._replace(holder=list) if holds_traced(leaf) else kind_of(leaf)


class PythonModel(Model):
    def __init__(self, function: Callable[..., Any], has_aux: bool = False) -> None:
        self._function, self._has_aux = function, has_aux
        self._read_signature()
        self._specializations: dict[Form, Specialization] = {}
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(name, self.parameters, self.defaults, self._chain_on_floats)

    def _read_signature(self) -> None:
        try:
            self._signature = inspect.signature(self._function)
        except (TypeError, ValueError):
            self._signature = inspect.signature(lambda *args: None)
            if isinstance(inner := inspect.unwrap(self._function), np.ufunc):  # Older NumPy has none for it.
                count = inner.nin
                names = [f"x{i + 1}" for i in range(count)] if count > 1 else ["x"]
                self._signature = inspect.Signature([Parameter(x, Parameter.POSITIONAL_ONLY) for x in names])
        positional = [x for x in self._signature.parameters.values() if x.kind in _POSITIONAL]
        self._is_variadic = any(x.kind is Parameter.VAR_POSITIONAL for x in positional)
        self._defaults_read = getattr(self._function, "__defaults__", None)
        self.parameters = tuple(x.name for x in positional)
        self.defaults = {x.name: x.default for x in positional if x.default is not x.empty}

    def varied(self, wrt: Wrt) -> Wrt:
        """By default, all but optional settings such as `out=None`."""
        # A ufunc that was pickled under a NumPy with no signatures names its arguments "args".
        is_unnamed = wrt == "args" and isinstance(inspect.unwrap(self._function), np.ufunc)
        if wrt is not None and not is_unnamed:
            return wrt
        varied = [x for x in self.parameters if not isinstance(self.defaults.get(x, 0), bool | str | None)]
        return None if len(varied) == len(self.parameters) else varied[0] if len(varied) == 1 else varied

    def _chain_on_floats(self, shapes: Sequence[Shape]) -> Any:
        chain = transcript_of(self._function, shapes, has_aux=self._has_aux).chain
        for node, name in zip(
            [*chain.parameters, *chain.outputs], [*self.parameters, self.name], strict=True
        ):
            node.name = name
        return chain

    def _arguments(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """An argument for each positional parameter, and then a dict of the other keyword arguments."""
        if len(args) == len(self.parameters) and not keywords and not self._is_variadic:
            return [*args, {}]
        if getattr(self._function, "__defaults__", None) is not self._defaults_read:
            self._read_signature()
        try:
            bound = self._signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise ArgumentError(f"{self.name}{self._signature}: {error}") from None
        given = [bound.get(name, self.defaults.get(name, ())) for name in self.parameters]
        return [*given, {name: x for name, x in keywords.items() if name not in self.parameters}]

    def _specialized(
        self, subject: Subject, arguments: Sequence[Any], fixes_ints: bool
    ) -> tuple[Specialization, list[Any], bool]:
        """What serves this call, the leaves that it traces, and whether one may be an int outside `wrt`."""
        inputs: list[Any] = []
        nestings, roles, scattered, has_ints = [], [], [], False
        for position, argument in enumerate(arguments):
            leaves: list[Any] = []
            nestings.append(flatten(argument, leaves, _is_array))
            is_varied = position in subject.wrt
            for leaf in leaves:
                is_array = type(leaf) is np.ndarray  # The usual case, and in a loop the one that counts.
                roles.append(kind_of(leaf) if is_array else _role(leaf, is_varied, fixes_ints))
                if type(roles[-1]) is not Fixed:
                    if not (leaf.flags.c_contiguous if is_array else is_row_major(leaf)):
                        scattered.append(len(inputs))
                    inputs.append(leaf if is_array or not holds_traced(leaf) else operand(leaf))
                    has_ints = has_ints or not (
                        is_array or is_varied or type(leaf) is float or shape_of(leaf)
                    )
        form = Form(tuple(nestings), tuple(roles), tuple(scattered))
        found = self._specializations.get(form)
        if found is None or not found.is_current():
            if len(self._specializations) >= _MOST_REMEMBERED:
                self._specializations.clear()
            found = self._specializations[form] = Specialization(
                self.name, self._function, self._is_variadic, self._has_aux, form, subject
            )
        return found, inputs, has_ints

    def answer(
        self, subject: Subject, question: Question, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Answer:
        arguments = self._arguments(args, keywords)
        special, inputs, has_ints = self._specialized(subject, arguments, fixes_ints=False)
        # An int is traced if it can be, as an index can. One that counts a loop has to be fixed.
        if has_ints and not special.can_trace(question, inputs):
            special, inputs, _ = self._specialized(subject, arguments, fixes_ints=True)
        return special.answer(question, inputs)
