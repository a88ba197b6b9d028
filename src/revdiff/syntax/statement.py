"""Reads one statement: a definition, an earlier one at a new point, or a bare expression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from revdiff.errors import FormulaError, Source, Span
from revdiff.syntax.ambiguity import Ambiguities
from revdiff.syntax.definition import Definition, Parameter
from revdiff.syntax.parser import parse
from revdiff.syntax.resolver import Resolver, argument_name
from revdiff.syntax.tree import Tree


class Statement(NamedTuple):
    definition: Definition
    defines: bool  # Whether later statements know it by its name.


def read_statement(source: Source, functions: Mapping[str, Definition]) -> Statement:
    def span(first: Tree, last: Tree | None = None) -> Span:
        return source, first.start, (last or first).end

    clauses = parse(source)
    first = clauses[0][0]
    if first.kind == "call" and len(clauses[0]) > 1:
        parameters = _header(source, first, functions)
        resolver, place = Resolver(source, functions, first.text, parameters), span(first)
        clauses[0] = clauses[0][2:]
    elif len(clauses) == 1 and _is_new_point(first, functions):
        return Statement(_at_new_point(source, first, functions), defines=False)
    else:
        resolver, place = Resolver(source, functions), span(first, clauses[-1][-1])
    *assignments, result = clauses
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


def _check_assignment(source: Source, clause: list[Any]) -> None:
    span = (source, clause[0].start, clause[0].end)
    if len(clause) == 1:
        raise FormulaError("this value is never used; a local is written name = value;", span)
    if clause[0].kind == "call":
        raise FormulaError("a definition goes on a line of its own", span)
    if clause[0].kind != "name" or clause[1] != "=":
        raise FormulaError(
            "expected a header such as f(x=3): or a local such as a = …; write == to compare", span
        )
    if len(clause) > 3:
        extra = clause[3]
        raise FormulaError(
            f"unexpected '{extra}'; a local ends with ';'", (source, extra.start_pos, extra.end_pos)
        )


def _constant(source: Source, tree: Tree, functions: Mapping[str, Definition]) -> Definition:
    span = (source, tree.start, tree.end)
    if tree.kind == "number":
        return Definition("", (), [("number", float(tree.text), 0, span)], 1, span, {})
    Ambiguities(source).check_value(tree)
    try:
        return Resolver(source, functions).finish(tree, span)
    except FormulaError as error:
        if "make it a parameter" in error.message:
            error.message = error.message.partition(";")[0] + "; a parameter's value must be a constant"
        raise


def _parameter(source: Source, item: Tree, functions: Mapping[str, Definition]) -> Parameter:
    name, *values = item.children if item.kind == "keyword" else [item]
    span = (source, name.start, name.end)
    if name.kind != "name":
        hint = "; a decimal point is '.'" * (name.kind == "number")
        raise FormulaError(f"a parameter is a name, or name=value{hint}", span)
    return Parameter(name.text, span, *[_constant(source, value, functions) for value in values])


def _header(source: Source, header: Tree, functions: Mapping[str, Definition]) -> list[Parameter]:
    parameters: dict[str, Parameter] = {}
    for item in header.children:
        parameter = _parameter(source, item, functions)
        if parameters.setdefault(parameter.name, parameter) is not parameter:
            raise FormulaError(f"the parameter '{parameter.name}' appears twice", parameter.span)
    return list(parameters.values())


def _is_new_point(tree: Tree, functions: Mapping[str, Definition]) -> bool:
    return tree.kind == "call" and tree.text in functions and all(a.kind == "keyword" for a in tree.children)


def _at_new_point(source: Source, call: Tree, functions: Mapping[str, Definition]) -> Definition:
    old = functions[call.text]
    parameters = {parameter.name: parameter for parameter in old.parameters}
    changed: set[str] = set()
    for item in call.children:
        changed.add(argument_name(source, call, item, parameters, changed))
        parameters[item.text] = _parameter(source, item, functions)
    span = (source, call.start, call.end)
    for name, parameter in parameters.items():
        if parameter.value is None:
            raise FormulaError(f"'{name}' has no value; add one, as in {old.name}({name}=1)", span)
    return Definition(
        old.name, list(parameters.values()), old.code, old.size, span, old.inherited, old.has_loops
    )
