"""Reads parameters with their values and errors: in a header, at a new point, or from `--at`."""

from __future__ import annotations

from revdiff.errors import FormulaError, Source
from revdiff.syntax.ambiguity import Ambiguities
from revdiff.syntax.definition import Definition, Instruction, NamedValue, Parameter, PointValue
from revdiff.syntax.parser import parse
from revdiff.syntax.resolver import Resolver, argument_name
from revdiff.syntax.scope import Scope
from revdiff.syntax.tree import Tree, unprimed


def _constant(source: Source, tree: Tree, scope: Scope) -> Definition:
    span = (source, tree.start, tree.end)
    if tree.kind == "number":
        return Definition("", (), [("number", float(tree.text), 0, span)], 1, span, {})
    Ambiguities(source).check_value(tree)
    try:
        return Resolver(source, scope).finish(tree, span)
    except FormulaError as error:
        if "make it a parameter" in error.message:
            error.message = error.message.partition(";")[0] + "; a parameter's value must be a constant"
        raise


def _error(source: Source, name: str, measured: Tree, scope: Scope) -> Definition:
    """Its parameters are the names that it uses: that of the value, or those of columns."""
    tree = measured.children[1]
    Ambiguities(source).check_value(tree)
    start, end = tree.start, measured.end
    span = (source, start, end)
    trial = Resolver(source, scope, "", [Parameter(name, span)], may_be_free=True)
    trial.compile(tree)
    is_relative = measured.text == "%"
    own = [Parameter(name, span)] * (is_relative or 0 in trial.used)
    resolver = Resolver(source, scope, "", [*own, *(Parameter(*item) for item in trial.free.items())])
    error = resolver.finish(tree, span)
    if not is_relative:
        return error
    percent: Instruction = (
        "build",
        lambda m, share, value: m.div(m.mul(share, m.abs(value)), 100.0),
        2,
        span,
    )
    return error.replace(code=[*error.code, ("load", 0, 0, span), percent])


def measurement(source: Source, name: str, tree: Tree, scope: Scope) -> tuple[Definition, Definition | None]:
    """A value, and its error if it has one."""
    if tree.kind != "measured":
        return _constant(source, tree, scope), None
    return _constant(source, tree.children[0], scope), _error(source, name, tree, scope)


def _parameter(source: Source, item: Tree, scope: Scope) -> Parameter:
    name = item.children[0] if item.kind in ("keyword", "measured") else item
    span = (source, name.start, name.end)
    if name.kind != "name" or name.text[-1] == "'":
        hint = "; a decimal point is '.'" * (name.kind == "number")
        raise FormulaError(f"a parameter is a name, or name=value{hint}", span)
    if item.kind == "keyword":
        return Parameter(name.text, span, *measurement(source, name.text, item.children[1], scope))
    return Parameter(name.text, span, None, None if item is name else _error(source, name.text, item, scope))


def header(source: Source, call: Tree, scope: Scope) -> list[Parameter]:
    if call.text[-1] == "'":
        message = f"a header has no prime; define {unprimed(call.text)[0]}, and then call {call.text}(…)"
        raise FormulaError(message, (source, call.start, call.end))
    parameters: dict[str, Parameter] = {}
    for item in call.children:
        parameter = _parameter(source, item, scope)
        if parameters.setdefault(parameter.name, parameter) is not parameter:
            raise FormulaError(f"the parameter '{parameter.name}' appears twice", parameter.span)
    return list(parameters.values())


def at_new_point(source: Source, call: Tree, old: Definition, scope: Scope) -> Definition:
    parameters = {parameter.name: parameter for parameter in old.parameters}
    changed: set[str] = set()
    for item in call.children:
        changed.add(argument_name(source, call, item, parameters, changed))
        parameters[item.text] = _parameter(source, item, scope)
    span = (source, call.start, call.end)
    for name, parameter in parameters.items():
        if parameter.value is None and old.is_bare and name in scope.values:
            parameters[name] = scope.values[name]
        elif parameter.value is None and name not in scope.point:
            raise FormulaError(f"'{name}' has no value; add one, as in {old.name}({name}=1)", span)
    return old.replace(parameters=list(parameters.values()), span=span, notes=())


def read_point(text: str, scope: Scope) -> dict[str, NamedValue]:
    """`x=3, y=5 ± 0.1`, as in a header."""
    source = Source(f"at({text})")
    (call, *rest), *others = parse(source)
    if rest or others or call.kind != "call":
        raise FormulaError("a point is written x=3, y=5", (source, 0, len(source.text)))
    point: dict[str, NamedValue] = {}
    for x in header(source, call, scope):
        if x.value is None:
            raise FormulaError(f"'{x.name}' needs a value, as in {x.name}=1", x.span)
        point[x.name] = PointValue(x.name, x.span, x.value, x.sigma, True)
    return point
