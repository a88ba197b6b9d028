"""Formulas as they are written on paper: which words are variables, `sin^2(x)`, and what may be misread."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from revdiff.chain.nodes import reachable
from revdiff.chain.op import BUILTINS
from revdiff.errors import FormulaError, Source, Span, quote
from revdiff.syntax.ambiguity import is_power, last_factor
from revdiff.syntax.characters import plain
from revdiff.syntax.definition import Definition, Parameter
from revdiff.syntax.scope import Scope
from revdiff.syntax.tree import Tree

_BESSEL = ("i0", "i1", "j0", "j1", "k0", "k1", "y0", "y1")
# Built-in functions whose names are as common for quantities.
_ALSO_VARIABLES = {
    *_BESSEL,
    *("iv", "jv", "kv", "yv", "beta", "gamma", "ceil", "floor", "len", "max", "maximum", "mean", "min"),
    *("minimum", "mod", "norm", "outer", "prod", "sign", "sum"),
}
# What others mean by these is no variable.
_NEVER_VARIABLES = r"Pi|PI|Inf|Infinity|Degree|NaN|º|(?:sinh?|cosh?|tanh?|cot|ln|log|exp|sqrt)\d*[xθ]"
_ORDERS = {
    *("derive", "derivative", "differentiate", "diff", "integrate", "integral", "simplify", "lim", "limit"),
    *("explain", "graph", "export", "table", "fit", "plot", "minimize", "maximize", "help"),
}


def may_be_variable(name: str) -> bool:
    """Whether a bare formula may have it as a free name. Any name can be a parameter in a header."""
    is_function = name in BUILTINS or (name.lower() in BUILTINS and len(name) > 2)
    is_variable = not is_function or name.lower() in _ALSO_VARIABLES
    return is_variable and name[-1] != "'" and not re.fullmatch(_NEVER_VARIABLES, name)


def check_indexed(name: str, span: Span) -> None:
    if name[0].isupper() and (len(name) > 2 or name in ("D", "N")):
        raise FormulaError(f"'{name}' is not an array here; a function takes round brackets", span)


def read_function_powers(tree: Tree, is_function: Callable[[str], bool]) -> None:
    """If the product ends as `sin^2(x)` does, this rewrites that, in place, as a call with a superscript."""
    while tree.kind == "unary":
        (tree,) = tree.children
    while tree.kind == "juxtaposed":
        before, group = tree.children
        power = last_factor(before)
        if group.kind != "group" or not (is_power(power) or power.kind == "raised"):
            return
        name, exponent = power.children
        is_built_in = name.kind == "name" and name.text.lower() in BUILTINS and is_function(name.text)
        if not (is_built_in and exponent.kind == "number" and exponent.text.isdigit()):
            return
        parts = Tree("call", name.text, group.children, name.start, group.end), exponent
        if before is power:
            tree.kind, tree.children = "raised", parts
        else:
            tree.children = before.children[0], Tree("raised", "", parts, name.start, group.end)


def as_product(span: Span, known: Collection[str]) -> str:
    """What to put in place of the name `xy`, if `x` and `y` are known."""
    source, start, end = span
    name = source.text[start:end]
    cuts = (cut for cut in range(1, min(len(name), 20)) if name[:cut] in known and name[cut:] in known)
    product = next((f"{name[:cut]}*{name[cut:]}" for cut in cuts), "")
    if product and re.search(r"(?:[/^√]|\*\*)[-\s]*$", plain(source.text[:start])):
        return "" if re.match(r"\s*(?:\^|\*\*|[²³⁴])", source.text[end:]) else f"({product})"
    return product


def slip(name: str, functions: Iterable[str]) -> str:
    """A "did you mean" for a doubled, dropped or swapped letter. Any other near name, such as `sind` or
    `normpdf`, is likelier to be another function.
    """
    typed, found = name.lower()[:40], []
    undoubled = {typed[:i] + typed[i + 1 :] for i in range(1, len(typed)) if typed[i] == typed[i - 1]}
    swapped = {typed[: i - 1] + typed[i] + typed[i - 1] + typed[i + 1 :] for i in range(1, len(typed))}
    for function in functions:
        shortened = {function[:i] + function[i + 1 :] for i in range(1, len(function) - 1)}
        found += [function] * (function in undoubled | swapped or (len(typed) > 2 and typed in shortened))
    return f"; did you mean '{found[0]}'?" if len(set(found)) == 1 else ""


def spreadsheet_notes(call: Tree) -> list[str]:
    if call.text == "LOG" and len(call.children) == 1:
        return ["LOG is the natural logarithm here; a spreadsheet's has base 10, and is log10"]
    if call.text == "ATAN2":
        return ["ATAN2 takes (y, x) here; a spreadsheet's takes (x, y), so swap them if it came from one"]
    return []


def review(
    trees: Iterable[Tree], parameters: Sequence[Parameter], scope: Scope, source: Source
) -> list[tuple[str, Span]]:
    """With no header to say what is a variable, refuses what may be misread, and gives notes on the rest."""
    free = {x.name: x.span for x in parameters if x.value is None}
    names, notes = {"pi", "π", *(x.name for x in parameters)}, []
    for tree in sorted(reachable(trees, lambda x: x.children), key=lambda x: (x.start, -x.end)):
        span = (source, tree.start, tree.end)
        first = tree.children[0] if tree.children else tree
        if tree.kind == "call" and tree.text.lower() in _BESSEL and tree.text not in scope.functions:
            inside, name = quote((source, first.start, first.end), 200), tree.text.lower()
            both = f"{tree.text}*({inside}) or bessel{name[0]}({name[1]}, {inside})"
            raise FormulaError(f"'{quote(span)}' can be read in two ways; write {both}", span)
        if tree.kind == "juxtaposed" and first.text in free:
            from revdiff.syntax.foreign import FUNCTIONS

            if first.text.lower() in _ORDERS:
                message = f"'{first.text}' is no part of a formula; a command comes before it, as in "
                raise FormulaError(f'{message}revdiff derive "x^2", or :derive x^2 in the REPL', span)
            if first.text in FUNCTIONS or re.fullmatch(r"log_(\d+|[a-z])", first.text):
                raise FormulaError(f"unknown function '{first.text}'", span)
        if tree.kind == "juxtaposed" and tree.children[1].text == "mod" and "mod" in free:
            raise FormulaError("a remainder is written mod(a, b)", span)
        if tree.kind == "binary" and tree.text == "/" and _is_differential(first, tree.children[1], free):
            raise FormulaError("a derivative is written diff(formula, x)", span)
        if is_power(tree) and first.text == "E" and "E" in free and tree.children[1].kind != "number":
            notes.append(("'E' is a parameter here; Euler's number is e", free["E"]))
    for name, span in free.items():
        letters = set(name) if len(name) == 2 and name.isalpha() and "x" in names & set(name) else set()
        if name[0] != "d" and (product := as_product(span, names | letters)):
            notes.append((f"'{name}' is one name; for a product write {product}", span))
    return notes


def check_no_lone_e(definition: Definition, advice: str) -> None:
    """In `a*x^4 + … + d*x + e` nobody means Euler's number."""
    code = list(definition.code) if definition.is_bare else []
    for action, payload, _, span in code:  # It grows by the bodies in the same statement.
        inner = payload[0] if action == "call" else payload if action in ("repeat", "solve") else None
        code += inner.code if inner and inner.code[-1][3][0] is span[0] else ()
        source, start, end = span
        if (
            action == "number"
            and source.text[start:end] == "e"
            and not re.match(r"\s*(\^|\*\*)", source.text[end:])
        ):
            raise FormulaError(
                f"'e' can be read in two ways; for Euler's number write exp(1), and {advice}", span
            )


def _is_differential(top: Tree, bottom: Tree, free: Collection[str]) -> bool:
    """Whether it is `d/dx`."""
    bottom = bottom.children[0] if bottom.kind == "index" else bottom
    return top.text == "d" and bottom.text in free and bool(re.fullmatch(r"d\w", bottom.text))
