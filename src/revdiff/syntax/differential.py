"""Sorts a statement's locals into differential equations, their starts, and the locals that go with them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from revdiff.chain.nodes import reachable
from revdiff.errors import FormulaError, Source, Span, quote
from revdiff.syntax.tree import Tree, unprimed

Local = tuple[Tree, Tree]


class Equations(NamedTuple):
    """`states` has `x` and `x'` for `x'' = …`. `inside` are the locals of the rates, the equations among
    them. A local that uses the variable or a state may be needed both there and `before` or `after`.
    """

    variable: str
    constants: Collection[str]  # All that the equations rest on, unless the text names their variable.
    states: Sequence[str]
    time: Tree
    starts: Sequence[Tree]
    before: Sequence[Local]
    inside: Sequence[Local]
    after: Sequence[Local]
    first: Tree


def names_in(tree: Tree) -> set[str]:
    return {x.text for x in reachable([tree], lambda x: x.children) if x.kind in ("name", "call")}


def orders_in(clauses: Sequence[list[Any]]) -> dict[str, int]:
    """For each name that has an equation or a start with primes, the most primes."""
    orders: dict[str, int] = {}
    for left, *rest in clauses:
        name, primes = unprimed(left.text)
        if primes and rest[:1] == ["="] and left.kind in ("name", "call"):
            orders[name] = max(orders.get(name, 0), primes)
    return orders


def equations_in(
    source: Source, clauses: Sequence[Local], result: Tree, parameters: Collection[str]
) -> Equations:
    def span(tree: Tree) -> Span:
        return source, tree.start, tree.end

    orders = orders_in([[left, "="] for left, _ in clauses])
    equations: dict[str, Local] = {}
    starts: dict[str, Local] = {}
    for left, right in clauses:
        name, primes = unprimed(left.text)
        if name not in orders:
            continue
        if name in parameters:
            raise FormulaError(
                f"'{name}' is a parameter, so it cannot be a state too; rename one", span(left)
            )
        if left.kind == "name" and primes < orders[name]:
            fix = f"a start is written {left.text}(0) = …"
            raise FormulaError(
                f"'{name}' has a differential equation, so it cannot be a local; {fix}", span(left)
            )
        if left.kind == "call" and (
            len(left.children) != 1 or left.children[0].kind in ("keyword", "counter")
        ):
            raise FormulaError(f"'{name}' is a function of one variable, as in {left.text}(0)", span(left))
        if left.kind == "call" and primes == orders[name] and left.children[0].kind != "name":
            message = f"this is a start, but {left.text} is the highest derivative, and needs an equation"
            raise FormulaError(message, span(left))
        group = equations if primes == orders[name] else starts
        if group.setdefault(left.text, (left, right))[0] is not left:
            kind = "equation" if group is equations else "start; starts are all given at one time"
            raise FormulaError(f"'{left.text}' has a second {kind}", span(left))
    variable = _variable(source, [left for left, _ in equations.values()])
    states = [name + "'" * primes for name, order in orders.items() for primes in range(order)]
    first = next(iter(equations.values()))[0]
    for state in states:
        name = unprimed(state)[0]
        left = equations[name + "'" * orders[name]][0]
        if name == variable:
            raise FormulaError(
                f"'{name}' is the variable too; name that, as in {left.text}(s) = …", span(left)
            )
        if state not in starts:
            raise FormulaError(f"'{state}' needs a start, as in {state}(0) = 1;", span(left))
    times = [starts[state][0].children[0] for state in states]
    for time in times:
        if _spelling(source, time) != _spelling(source, times[0]):
            both = f"{quote(span(times[0]))} and {quote(span(time))}"
            raise FormulaError(f"the starts must all be at one time, not at {both}", span(time))
    given = [tree for left, right in starts.values() for tree in (left.children[0], right)]
    before, inside, after = _placed(
        source, clauses, result, variable, equations, set(starts), given, parameters
    )
    uses = {left.text: names_in(right) for left, right in before}
    named = {name for local in inside for tree in local for name in names_in(tree)}
    constants = set() if variable in named else reachable(named, lambda name: uses.get(name, ()))
    values = [starts[state][1] for state in states]
    return Equations(variable, constants, states, times[0], values, before, inside, after, first)


def _spelling(source: Source, tree: Tree) -> str | float:
    return float(tree.text) if tree.kind == "number" else "".join(source.text[tree.start : tree.end].split())


def _variable(source: Source, lefts: Sequence[Tree]) -> str:
    named = [left.children[0] for left in lefts if left.kind == "call"]
    for name in named:
        if name.text != named[0].text:
            message = f"the equations must share one variable, not {named[0].text} and {name.text}"
            raise FormulaError(message, (source, name.start, name.end))
    return named[0].text if named else "t"


def _placed(
    source: Source,
    clauses: Sequence[Local],
    result: Tree,
    variable: str,
    equations: dict[str, Local],
    states: set[str],
    given: Sequence[Tree],
    parameters: Collection[str],
) -> tuple[list[Local], list[Local], list[Local]]:
    """The locals that come before the solution, those inside its rates, and those after it."""
    own, uses = {*states, *equations}, dict[str, set[str]]()
    last = max(place for place, (left, _) in enumerate(clauses) if left.text in own)
    early = [(left, right) for left, right in clauses[:last] if left.text not in own]
    for left, right in early:
        is_late = any(left.text in names_in(x) for y, x in clauses if y.text in own and y.start < left.start)
        if (left.text in uses or left.text in parameters) and is_late:
            message = f"'{left.text}' changes its meaning among the equations; give this local another name"
            raise FormulaError(message, (source, left.start, left.end))
        uses[left.text] = uses.get(left.text, set()) | names_in(right)

    def needs(trees: Sequence[Tree]) -> set[str]:
        return reachable((name for tree in trees for name in names_in(tree)), lambda name: uses.get(name, ()))

    outside = needs([result, *given, *(right for _, right in clauses[last + 1 :])])
    within = needs([right for _, right in equations.values()])
    before, inside, after = list[Local](), list[Local](), list[Local]()
    for left, right in clauses[: last + 1]:
        if left.text in own:
            inside += [(left, right)] * (left.text in equations)
            continue
        used = needs([right])
        is_read = not own.isdisjoint(used)
        if (is_read or variable in used) and (left.text in within or left.text not in outside):
            inside.append((left, right))
        if left.text in outside or not (is_read or variable in used):
            (after if is_read else before).append((left, right))
    return before, inside, [*after, *clauses[last + 1 :]]
