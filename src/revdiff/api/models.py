"""A front end as a compiled function sees it: named parameters, and a chain for any shapes of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from revdiff.api.arguments import bind, shape_of_argument
from revdiff.api.subject import Answer, Question, Subject
from revdiff.chain.nodes import Chain
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape
from revdiff.formula import Formula, numbers_among
from revdiff.syntax.builder import build

_MOST_REMEMBERED = 128


class Model:
    """`chain(shapes)` has one output. Its inputs are the arguments, unless a subclass binds others."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[str],
        defaults: Mapping[str, Value],
        chain: Callable[[Sequence[Shape]], Chain],
    ) -> None:
        self.name = name
        self.parameters = tuple(parameters)
        self.defaults = defaults
        self.chain = chain

    def answer(
        self, subject: Subject, question: Question, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Answer:
        return subject.answer(question, bind(self.name, self.parameters, self.defaults, args, keywords))


class FormulaModel(Model):
    def __init__(self, formula: Formula) -> None:
        defaults = {name: x != 0 if name in formula.conditions else x for name, x in formula.point.items()}
        super().__init__(formula.name, formula.parameters, defaults, partial(build, formula.definition))
        self._definition = formula.definition
        # For some shapes, the arguments that a chain is built for.
        self._counts: dict[Hashable, set[int]] = {}
        self._subjects: dict[Hashable, Subject] = {}

    def answer(
        self, subject: Subject, question: Question, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Answer:
        if not self._definition.has_loops or question.method == "map":
            return super().answer(subject, question, args, keywords)
        arguments = bind(self.name, self.parameters, self.defaults, args, keywords)
        numbers = numbers_among(arguments)
        shapes = tuple(map(shape_of_argument, arguments, self.parameters))
        if len(self._counts) + len(self._subjects) > _MOST_REMEMBERED:
            self._counts, self._subjects = {}, {}
        if (form := (shapes, tuple(numbers))) not in self._counts:
            self._counts[form] = build(self._definition, shapes, (), numbers).counts
        if not (counts := {position: numbers[position] for position in self._counts[form]}):
            return subject.answer(question, arguments)
        if (key := tuple(counts.items())) not in self._subjects:
            self._subjects[key] = replace(subject, chain=partial(build, self._definition, numbers=counts))
        return Answer(self._subjects[key].answer(question, arguments).result)
