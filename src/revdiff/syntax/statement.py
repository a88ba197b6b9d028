"""Reads one statement: a definition, an earlier one at a new point, a bare formula or a named value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from revdiff.chain.op import BUILTINS
from revdiff.errors import FormulaError, Source, Span, suggestion
from revdiff.syntax import paper
from revdiff.syntax.definition import Definition, NamedValue, Parameter
from revdiff.syntax.header import at_new_point, header, measurement
from revdiff.syntax.parser import parse
from revdiff.syntax.resolver import Resolver
from revdiff.syntax.scope import Scope, in_given_values, value_of
from revdiff.syntax.tree import Tree, unprimed

_REDEFINES = "; this would define {} anew: give fit such a left side as --response, or solve with root"
Clauses = Sequence[list[Any]]


class Statement(NamedTuple):
    """`definition` is what to evaluate. `meaning` is what later statements know by its name, if anything.
    `result` is the same as `definition`, but has no given value among its parameters.
    """

    definition: Definition
    result: Definition
    meaning: Definition | NamedValue | None = None


def read_statement(source: Source, scope: Scope) -> Statement:
    clauses = parse(source)
    first = clauses[0][0]
    # In `y(0) = 1; y' = …` the first clause is a start, and in `y'(x) = …` an equation.
    is_own = len(clauses[0]) == 3 and clauses[0][1] == "=" and _has_equation(first, clauses)
    if first.kind == "call" and len(clauses[0]) > 1 and not is_own:
        parameters = header(source, first, scope)
        resolver, span = Resolver(source, scope, first.text, parameters), (source, first.start, first.end)
        try:
            definition = _body(resolver, [clauses[0][2:], *clauses[1:]], parameters, span)
        except FormulaError as error:
            if first.text in BUILTINS and "make it a parameter" in error.message:
                error.message = error.message.partition(";")[0] + _REDEFINES.format(first.text)
            raise
        return Statement(definition, definition, definition)
    if len(clauses) == len(clauses[0]) == 1 and _is_new_point(first, scope):
        definition = at_new_point(source, first, scope.functions[first.text], scope)
        return Statement(definition, definition)
    return read_bare(source, clauses, scope)


def _body(resolver: Resolver, clauses: Clauses, parameters: Sequence[Parameter], span: Span) -> Definition:
    source, (*assignments, result) = resolver.source, clauses
    is_primed = any("'" in x.text for clause in clauses for x in clause[::2])
    if is_primed and any(_has_equation(clause[0], clauses) for clause in clauses if clause[1:]):
        _add_equations(resolver, clauses, [parameter.name for parameter in parameters])
        assignments = []
    for clause in assignments:
        _check_assignment(source, clause)
        resolver.add_local(clause[0], clause[2])
    if len(result) > 1:
        _check_assignment(source, result)
        message = f"the result is missing after this local; end with '; {result[0].text}'"
        raise FormulaError(message, (source, result[0].start, result[-1].end))
    return resolver.finish(result[0], span)


def read_bare(source: Source, clauses: Clauses, scope: Scope) -> Statement:
    """A formula with no header, or `name = formula`."""
    (*earlier, last), name = clauses, ""
    span = (source, clauses[0][0].start, last[-1].end)
    if len(last) == 3 and last[0].kind == "name" and last[1] == "=" and last[0].text[-1] != "'":
        name, clauses = last[0].text, [*earlier, last[2:]]
        if not earlier and last[2].kind == "measured":
            return _given(NamedValue(name, span, *measurement(source, name, last[2], scope), True), scope)
    trial = Resolver(source, scope, may_be_free=True)
    inner = _body(trial, clauses, (), span)
    word = last[0].text if not earlier and len(last) == 1 and last[0].kind == "name" else ""
    if (known := scope.values.get(word)) and known.is_given and word not in scope.point:
        return Statement(definition := value_of(known), definition)
    if word in trial.free:
        hint = suggestion(word, [*scope.values, *scope.functions]) or f"; as a formula, write f = {word[:40]}"
        raise FormulaError(f"unknown name '{word[:40]}'{hint}", span)
    free = sorted((Parameter(*item) for item in trial.free.items()), key=lambda x: x.span[1])
    if name in trial.free:
        message = (
            f"'{name}' is on both sides, and has no value yet; to solve for it, write root(… == …, {name}=1)"
        )
        raise FormulaError(message, trial.free[name])
    if free:
        inner = _body(Resolver(source, scope, parameters=free), clauses, free, span)
    given = {x: place for x, place in trial.reached.items() if isinstance(x, NamedValue)}
    if not (free or given):
        if not name:
            return Statement(inner, inner)
        if earlier and inner.code[-1][0] == "number":
            raise FormulaError("named values go one to a line", span)
        if not earlier:
            measurement(source, name, last[2], scope)  # It refuses what looks like an error, such as 9.81(2).
        return _given(NamedValue(name, span, inner, None, True), scope)
    places = given | {x: x.span[1] for x in free}
    parameters: list[Parameter] = sorted(places, key=places.__getitem__)
    notes = paper.review([tree for clause in clauses for tree in clause[::2]], parameters, scope, source)
    title = name or word * (word not in scope.point) or _title(clauses, parameters, scope)
    inner = inner.replace(name=title, is_bare=True, notes=[*inner.notes, *notes])
    meaning = None if not name else inner if free else NamedValue(name, span, inner, None, False)
    return Statement(in_given_values(inner, parameters, scope), inner, meaning)


def _given(named: NamedValue, scope: Scope) -> Statement:
    named = scope.point.get(named.name, named)
    return Statement(definition := value_of(named), definition, named)


def _title(clauses: Clauses, parameters: Sequence[Parameter], scope: Scope) -> str:
    """What the output calls a formula that has no name: the state that it reads, or a letter not in use."""
    result, taken = clauses[-1][-1], {*(x.name for x in parameters), *scope.functions, *scope.values}
    if result.kind == "call" and result.text[-1] != "'" and _has_equation(result, clauses):
        return str(result.text)
    return next((name for name in ("f", "g", "h", "F") if name not in taken), "result")


def _has_equation(left: Tree, clauses: Clauses) -> bool:
    """Whether some clause gives a derivative of this name."""
    name = unprimed(left.text)[0]
    return any(x[1:2] == ["="] and x[0].text.startswith(f"{name}'") for x in clauses)


def _add_equations(resolver: Resolver, clauses: Clauses, parameters: Sequence[str]) -> None:
    from revdiff.syntax.differential import equations_in
    from revdiff.syntax.equation_resolver import Solution

    source, (*assignments, result) = resolver.source, clauses
    if result[1:] and _has_equation(result[0], clauses):
        message = f"the result is missing after the equations; end with '; {unprimed(result[0].text)[0]}(t)'"
        raise FormulaError(message, (source, result[0].start, result[-1].end))
    for clause in assignments:
        _check_assignment(source, clause, may_be_call=_has_equation(clause[0], clauses))
    equations = equations_in(source, [(x[0], x[2]) for x in assignments], result[-1], parameters)
    resolver.solution = Solution(resolver, equations)
    resolver.solution.define()


def _check_assignment(source: Source, clause: list[Any], may_be_call: bool = False) -> None:
    span = (source, clause[0].start, clause[0].end)
    if len(clause) == 1:
        raise FormulaError("this value is never used; a local is written name = value;", span)
    if clause[0].kind == "call" and not may_be_call:
        is_start = [x.kind for x in clause[0].children] == ["number"]
        hint = f"; if this is a start, add an equation, as in {clause[0].text}' = …"
        raise FormulaError("a definition goes on a line of its own" + hint * is_start, span)
    if clause[0].kind not in ("name", "call") or clause[1] != "=":
        raise FormulaError(
            "expected a name or a header before this sign, as in y = … or f(x=3): …; write == to compare, "
            "and root(left == right, x=1) to solve an equation",
            span,
        )
    if len(clause) > 3:
        extra = clause[3]
        raise FormulaError(
            f"unexpected '{extra}'; a local ends with ';'", (source, extra.start_pos, extra.end_pos)
        )


def _is_new_point(tree: Tree, scope: Scope) -> bool:
    is_known = tree.kind == "call" and tree.text in scope.functions
    return is_known and all(argument.kind == "keyword" for argument in tree.children)
