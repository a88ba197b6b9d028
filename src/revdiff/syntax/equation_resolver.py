"""The resolver's part for `root`, `integral`, `diff`, primes and differential equations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from revdiff.chain.nodes import Chain, Node
from revdiff.errors import FormulaError
from revdiff.syntax.constructs import whole_number
from revdiff.syntax.definition import Posed
from revdiff.syntax.differential import Equations, names_in
from revdiff.syntax.equation_calls import parts_of_diff, parts_of_integral, parts_of_root
from revdiff.syntax.tree import Tree, unprimed

if TYPE_CHECKING:
    from revdiff.syntax.resolver import Resolver


def _derivative(m: Chain, x: Node, result: Node, order: Node) -> Any:
    from revdiff.syntax.derivatives import derivative

    return derivative(m, x, result, whole_number(order, "the order of a derivative"))


def resolve_call(resolver: Resolver, call: Tree) -> None:
    kind, span = call.text.lower(), resolver.span(call)
    if kind == "diff":
        expression, variable, order = parts_of_diff(resolver.source, call)
        resolver.distinguish(variable)
        resolver.after([variable, expression, order], "build", _derivative, span)
        return
    outputs, variables, operands = (parts_of_root if kind == "root" else parts_of_integral)(
        resolver.source, call
    )
    names, first = [variable.text for variable in variables], len(resolver.used)
    with resolver.body(call, names) as code:
        for output in outputs:
            resolver.compile(output)
    for variable in variables:
        if resolver.slot_of(name := variable.text) in resolver.used[first:]:
            raise FormulaError(
                f"this {kind} uses a local that was made from the outer '{name}', and will not follow this "
                f"one; write that local's formula here, or give this '{name}' another name",
                resolver.span(variable),
            )
    resolver.after(operands, "solve", Posed(kind, names, code, resolver.tolerance), span)


def resolve_primes(resolver: Resolver, call: Tree, name: str) -> None:
    """`call` has more primes than `name`, whose derivative in its first argument it is."""
    first, *others = call.children or [call]
    if first is call or first.kind in ("keyword", "counter"):
        raise FormulaError(f"{call.text} needs its first argument, without a name", resolver.span(call))
    marked = Tree("marked", "", [first], first.start, first.end)
    plain = Tree("call", name, [marked, *others], call.start, call.end)
    order = Tree("number", str(len(call.text) - len(name)), (), call.start, call.end)
    resolver.after([plain, order], "build", _derivative, resolver.span(call), extra=1)


def _read(state: int, m: Chain, time: Node, system: Any) -> Any:
    return m.node_for(system.at(m, time)[state])


class Solution:
    """A statement's differential equations, as names mean them: first inside the rates, and then after."""

    _SLOT = "the solution"

    def __init__(self, resolver: Resolver, equations: Equations) -> None:
        self._resolver, self._equations = resolver, equations
        self._variable_slot: int | None = None  # While the rates are compiled.
        self._is_solved = False

    def define(self) -> None:
        resolver, equations = self._resolver, self._equations
        for local in equations.before:
            resolver.add_local(*local)
        names = [equations.variable, *equations.states]
        with resolver.body(equations.first, names) as code:
            self._variable_slot = resolver.slot_of(equations.variable)
            for local in equations.inside:
                resolver.add_local(*local)
            for state in equations.states:
                resolver.compile(Tree("name", f"{state}'", (), equations.first.start, equations.first.end))
        self._variable_slot = None
        posed = Posed("system", names, code, resolver.tolerance)
        resolver.after([equations.time, *equations.starts], "solve", posed, resolver.span(equations.first))
        resolver.add_local(Tree("name", self._SLOT, (), equations.first.start, equations.first.end), None)
        self._is_solved = True
        for local in equations.after:
            resolver.add_local(*local)

    def has(self, name: str) -> bool:
        return unprimed(name)[0] in self._equations.states

    def why_not_a_value(self, name: str) -> str:
        if self._variable_slot is not None:
            return f"'{name}' is not known here; an equation may use only the rates of those before it"
        if not self._is_solved:
            return f"a start cannot use '{name}'; give the value a name, and use that twice"
        return f"'{name}' is a function here; read it at a time, as in {name}({self._equations.variable})"

    def resolve(self, call: Tree) -> None:
        resolver, (variable, _, states, *_) = self._resolver, self._equations
        span, times = resolver.span(call), call.children
        if len(times) != 1 or times[0].kind in ("keyword", "counter"):
            raise FormulaError(f"'{call.text}' takes one time, as in {call.text}({variable})", span)
        if self._variable_slot is not None:
            if times[0].kind != "name" or resolver.slot_of(times[0].text) != self._variable_slot:
                raise FormulaError(
                    f"an equation can use '{call.text}' only at the present {variable}, with no delay", span
                )
            resolver.after([Tree("name", call.text, (), call.start, call.end)], "build", lambda m, x: x, span)
        elif not self._is_solved:
            raise FormulaError(self.why_not_a_value(call.text), span)
        elif call.text in states:
            self._check_variable(call, times)
            system = Tree("name", self._SLOT, (), call.start, call.end)
            resolver.after([*times, system], "build", partial(_read, states.index(call.text)), span)
        else:
            resolve_primes(resolver, call, max(x for x in states if unprimed(x)[0] == unprimed(call.text)[0]))

    def _check_variable(self, call: Tree, times: Sequence[Tree]) -> None:
        """In `y' = x*y; …; y(x)`, the x of the equation would be a constant."""
        time = times[0].children[0] if times[0].kind == "marked" else times[0]
        suspects = {time.text} if time.kind == "name" else names_in(time) & {"x", "time"}
        if name := min(suspects.intersection(self._equations.constants), default=None):
            equation = self._equations.first.text
            raise FormulaError(
                f"the equations use '{name}' as a constant, since their variable is t; if it is their "
                f"variable write {equation}({name}) = …, and if not, {equation}(t) = …",
                self._resolver.span(call),
            )
