"""A front end as a compiled function sees it: named parameters, and a chain for any shapes of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from revdiff.api.arguments import bind
from revdiff.api.subject import Answer, Question, Subject
from revdiff.chain.nodes import Chain
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape
from revdiff.formula import Formula
from revdiff.syntax.builder import build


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


def formula_model(formula: Formula) -> Model:
    defaults = {name: x != 0 if name in formula.conditions else x for name, x in formula.point.items()}
    return Model(formula.name, formula.parameters, defaults, partial(build, formula.definition))
