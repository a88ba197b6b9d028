"""Writes an equation in the language's own forms: `root`, `integral`, or locals with primes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

from revdiff.chain.body import Body
from revdiff.chain.equation import Problem
from revdiff.chain.nodes import Node
from revdiff.errors import LimitError
from revdiff.transforms.lower import replayed
from revdiff.writers.loops import body_phrases
from revdiff.writers.phrases import Binds, Phrase, bracketed
from revdiff.writers.tidy import TidyChain

if TYPE_CHECKING:
    from revdiff.writers.text import Text

NewName = Callable[[str], str]


def _outputs(text: Text, body: Body, inputs: Sequence[Phrase], places: Sequence[int]) -> list[Phrase]:
    chain = replayed(body.chain, TidyChain())
    wanted = [chain.outputs[place] for place in places]
    phrases = body_phrases(text, chain, dict(zip(chain.parameters, inputs, strict=True)), wanted)
    return [phrases[output] for output in wanted]


def _check_smooth(node: Node) -> None:
    if node.settings[0].jump:
        raise LimitError(
            f"this partial has a term from a jump inside the {node.op.symbol}, which moves with the "
            "parameter, and the language has no way to write that; use export"
        )


def _spelt(name: str) -> str:
    return name.replace("'", "_dot")


def equation_phrase(text: Text, node: Node, args: Sequence[Phrase], place: int, new_name: NewName) -> Phrase:
    """A result of a root or an integral."""
    problem: Problem = node.settings[0]
    parameters = problem.body.chain.parameters
    names = [new_name(x.name or "x") for x in parameters[: len(parameters) - len(args)]]
    inputs = [*(Phrase(text.name(name)) for name in names), *args]

    def span(low: Phrase, high: Phrase) -> Phrase:
        ends = (bracketed(end, Binds.SUM, text.brackets) for end in (low, high))
        return text.keyword(names[0], text.to.join(ends))

    if node.op.symbol == "integral":
        _check_smooth(node)
        (integrand,) = _outputs(text, problem.body, inputs, [place])
        limits = problem.original.limits
        own = inputs[: len(limits.chain.parameters)] if limits else []
        high, low = _outputs(text, limits, own, [0, 1]) if limits else args[:2]
        return text.integral(integrand, names[0], low, high) or text.call(
            "integral", [integrand, span(low, high)]
        )
    residuals = _outputs(text, problem.body, inputs, range(len(names)))
    equations = [text.operator("==", x, Phrase("0"), Binds.COMPARISON) for x in residuals]
    starts = [text.keyword(name, start.text) for name, start in zip(names, args, strict=False)]
    starts = [span(args[0], args[1])] if node.op.name == "root_within" else starts
    if not equations[1:]:
        return text.call("root", [*equations, *starts])
    return text.element(text.call("root", [text.array(equations), *starts]), str(place))


class Systems:
    """The differential equations of one listing. Read back, they are one system, with one variable."""

    def __init__(self, text: Text, variable: str, new_name: NewName) -> None:
        self._text, self._variable, self._new_name = text, variable, new_name
        self._names: dict[Hashable, str] = {}
        self.states: dict[Node, list[str]] = {}
        self._origin = ""

    def declared(self, node: Node, args: Sequence[Phrase]) -> Phrase:
        _check_smooth(node)
        text, problem = self._text, node.settings[0]
        self._origin = self._origin or args[1].text
        if args[1].text != self._origin:
            raise LimitError(
                "this has solutions that start at different times, and a formula holds one; use export"
            )
        count, own = len(problem.lineage), len(problem.original.start.chain.parameters)
        names = self.states[node] = []
        for parameter, (path, origin) in zip(
            problem.body.chain.parameters[1:], problem.lineage, strict=False
        ):
            key = (
                (problem, *node.args[1:], path, origin)
                if path
                else (problem.original, *node.args[1:own], origin)
            )
            if key not in self._names:
                self._names[key] = text.name(self._new_name(_spelt(parameter.name or "y")))
            names.append(self._names[key])
        variable = Phrase(text.name(self._variable))
        rates = _outputs(text, problem.body, [variable, *map(Phrase, names), *args], range(count))
        starts = _outputs(text, problem.start, args, range(count))
        locals_ = [
            (self.read(f"{name}'", variable).text, x.text) for name, x in zip(names, rates, strict=True)
        ]
        locals_ += [(self.read(name, args[1]).text, x.text) for name, x in zip(names, starts, strict=True)]
        return Phrase("", declares=locals_)

    def read(self, name: str, time: Phrase) -> Phrase:
        return Phrase(name + self._text.brackets.format(time.text))
