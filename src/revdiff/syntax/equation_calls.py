"""Takes apart the calls of `root`, `integral` and `diff`."""

from __future__ import annotations

from collections.abc import Sequence

from revdiff.errors import FormulaError, Source
from revdiff.syntax.ambiguity import Ambiguities
from revdiff.syntax.tree import Tree

# How each is written, and what it gives.
EQUATIONS = {
    "root": ("root(left == right, x=start)", "the x that solves the equation; x=a..b gives a bracket"),
    "integral": ("integral(integrand, x=a..b)", "the integral from a to b, which may be infinite"),
    "diff": ("diff(expr, x, n)", "the n-th derivative in the parameter or local x; n is 1 if left out"),
}


def _misused(source: Source, call: Tree, more: str = "") -> FormulaError:
    name = call.text.lower()
    return FormulaError(f"{name} is written {EQUATIONS[name][0]}{more}", (source, call.start, call.end))


def _is_value(tree: Tree) -> bool:
    return tree.kind not in ("counter", "keyword")


def _residual(source: Source, equation: Tree) -> Tree:
    while equation.kind == "group":
        (equation,) = equation.children
    if equation.kind != "comparison":
        return equation
    left, operator, right, *others = equation.children
    if others or operator.text != "==":
        message = "root solves equations, each with one ==; several go in a list, as in [a == b, c == d]"
        raise FormulaError(message, (source, equation.start, equation.end))
    return Tree("binary", "-", (left, right), equation.start, equation.end, operator.start)


def parts_of_root(source: Source, call: Tree) -> tuple[list[Tree], Sequence[Tree], list[Tree]]:
    """What must be 0; the unknowns; and their starts, or the ends of the one's bracket."""
    equations, *unknowns = call.children or [call]
    if equations.kind == "keyword":
        raise _misused(source, call, "; write == to compare")
    is_bracket = [x.kind for x in unknowns] == ["counter"]
    if not (_is_value(equations) and unknowns) or not (
        is_bracket or all(x.kind == "keyword" for x in unknowns)
    ):
        hint = "; for an n-th root write x^(1/n)" * (len(unknowns) == 1 and unknowns[0].kind == "number")
        raise _misused(source, call, hint or ", with a start for each unknown, or x=a..b for a lone one")
    for place, item in enumerate(unknowns):
        if item.text in [earlier.text for earlier in unknowns[:place]]:
            raise FormulaError(f"'{item.text}' is given twice", (source, item.start, item.end))
    items = equations.children if equations.kind == "literal" and equations.children else [equations]
    if equations.kind == "literal":
        Ambiguities(source).check_list(equations)
    starts = list(unknowns[0].children) if is_bracket else [x.children[1] for x in unknowns]
    return [_residual(source, item) for item in items], unknowns, starts


def parts_of_integral(source: Source, call: Tree) -> tuple[list[Tree], Sequence[Tree], list[Tree]]:
    """The integrand, its variable, and the limits."""
    integrand, *rest = call.children or [call]
    if not _is_value(integrand) or [x.kind for x in rest] != ["counter"]:
        nested = "; for another variable, put an integral inside it" * (
            sum(x.kind == "counter" for x in rest) > 1
        )
        raise _misused(source, call, nested)
    return [integrand], rest, list(rest[0].children)


def parts_of_diff(source: Source, call: Tree) -> tuple[Tree, Tree, Tree]:
    """The expression, the variable, and the order."""
    parts = call.children
    if not (2 <= len(parts) <= 3 and all(map(_is_value, parts)) and parts[1].kind == "name"):
        raise _misused(
            source, call, "; for neighbouring differences write x[1:] - x[:-1]" * (len(parts) == 1)
        )
    return parts[0], parts[1], parts[2] if parts[2:] else Tree("number", "1", (), call.start, call.end)
