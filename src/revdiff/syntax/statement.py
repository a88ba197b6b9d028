"""Reads one statement: a definition, an earlier one at a new point, or a bare expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from revdiff.errors import FormulaError, Source, Span
from revdiff.syntax.ambiguity import Ambiguities
from revdiff.syntax.definition import Definition, Parameter
from revdiff.syntax.parser import parse
from revdiff.syntax.resolver import Resolver, argument_name
from revdiff.syntax.tree import Tree, unprimed


class Statement(NamedTuple):
    definition: Definition
    defines: bool  # Whether later statements know it by its name.


def read_statement(source: Source, functions: Mapping[str, Definition], tolerance: float) -> Statement:
    def span(first: Tree, last: Tree | None = None) -> Span:
        return source, first.start, (last or first).end

    clauses = parse(source)
    first, new_resolver = clauses[0][0], partial(Resolver, source, functions, tolerance=tolerance)
    is_primed = any("'" in x.text for clause in clauses for x in clause[::2])
    # In `y(0) = 1; y' = …` the first clause is a start, and in `y'(x) = …` an equation.
    is_own = is_primed and len(clauses[0]) == 3 and clauses[0][1] == "=" and _has_equation(first, clauses)
    parameters: list[Parameter] = []
    if first.kind == "call" and len(clauses[0]) > 1 and not is_own:
        parameters = _header(source, first, new_resolver)
        resolver, place = new_resolver(first.text, parameters), span(first)
        clauses[0] = clauses[0][2:]
    elif len(clauses) == 1 and _is_new_point(first, functions):
        return Statement(_at_new_point(source, first, functions[first.text], new_resolver), defines=False)
    else:
        resolver, place = new_resolver(), span(first, clauses[-1][-1])
    *assignments, result = clauses
    if is_primed and any(_has_equation(clause[0], clauses) for clause in clauses if clause[1:]):
        _add_equations(resolver, clauses, [parameter.name for parameter in parameters])
        assignments = []
    for clause in assignments:
        _check_assignment(source, clause)
        resolver.add_local(clause[0], clause[2])
    if len(result) > 1:
        _check_assignment(source, result)
        name = result[0].text
        raise FormulaError(
            f"the result is missing after this local; end with '; {name}', "
            f"or give a point as in f({name}=3): {name}^2",
            span(result[0], result[-1]),
        )
    definition = resolver.finish(result[0], place)
    return Statement(definition, defines=bool(definition.name))


def _has_equation(left: Tree, clauses: Sequence[list[Any]]) -> bool:
    """Whether some clause gives a derivative of this name."""
    name = unprimed(left.text)[0]
    return any(x[1:2] == ["="] and x[0].text.startswith(f"{name}'") for x in clauses)


def _add_equations(resolver: Resolver, clauses: Sequence[list[Any]], parameters: Sequence[str]) -> None:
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
            "expected a header such as f(x=3): or a local such as a = …; write == to compare", span
        )
    if len(clause) > 3:
        extra = clause[3]
        raise FormulaError(
            f"unexpected '{extra}'; a local ends with ';'", (source, extra.start_pos, extra.end_pos)
        )


def _constant(source: Source, tree: Tree, new_resolver: Callable[[], Resolver]) -> Definition:
    span = (source, tree.start, tree.end)
    if tree.kind == "number":
        return Definition("", (), [("number", float(tree.text), 0, span)], 1, span, {})
    Ambiguities(source).check_value(tree)
    try:
        return new_resolver().finish(tree, span)
    except FormulaError as error:
        if "make it a parameter" in error.message:
            error.message = error.message.partition(";")[0] + "; a parameter's value must be a constant"
        raise


def _parameter(source: Source, item: Tree, new_resolver: Callable[[], Resolver]) -> Parameter:
    name, *values = item.children if item.kind == "keyword" else [item]
    span = (source, name.start, name.end)
    if name.kind != "name" or name.text[-1] == "'":
        hint = "; a decimal point is '.'" * (name.kind == "number")
        raise FormulaError(f"a parameter is a name, or name=value{hint}", span)
    return Parameter(name.text, span, *[_constant(source, value, new_resolver) for value in values])


def _header(source: Source, header: Tree, new_resolver: Callable[[], Resolver]) -> list[Parameter]:
    if header.text[-1] == "'":
        message = f"a header has no prime; define {unprimed(header.text)[0]}, and then call {header.text}(…)"
        raise FormulaError(message, (source, header.start, header.end))
    parameters: dict[str, Parameter] = {}
    for item in header.children:
        parameter = _parameter(source, item, new_resolver)
        if parameters.setdefault(parameter.name, parameter) is not parameter:
            raise FormulaError(f"the parameter '{parameter.name}' appears twice", parameter.span)
    return list(parameters.values())


def _is_new_point(tree: Tree, functions: Mapping[str, Definition]) -> bool:
    return tree.kind == "call" and tree.text in functions and all(a.kind == "keyword" for a in tree.children)


def _at_new_point(
    source: Source, call: Tree, old: Definition, new_resolver: Callable[[], Resolver]
) -> Definition:
    parameters = {parameter.name: parameter for parameter in old.parameters}
    changed: set[str] = set()
    for item in call.children:
        changed.add(argument_name(source, call, item, parameters, changed))
        parameters[item.text] = _parameter(source, item, new_resolver)
    span = (source, call.start, call.end)
    for name, parameter in parameters.items():
        if parameter.value is None:
            raise FormulaError(f"'{name}' has no value; add one, as in {old.name}({name}=1)", span)
    return Definition(
        old.name, list(parameters.values()), old.code, old.size, span, old.inherited, old.has_loops
    )
