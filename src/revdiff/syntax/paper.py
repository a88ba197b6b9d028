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
RUN_ON = r"(sinh?|cosh?|tanh?|cot|ln|log|exp|sqrt)(\d*[xθ])"
# What others mean by these is no variable.
_NEVER_VARIABLES = rf"Pi|PI|Inf|Infinity|Degree|NaN|º|_\d\d\d|π[a-zA-Z][a-zA-Z]?|{RUN_ON}"
_LONE_E = "'e' is Euler's number here; for a parameter, give it a value, as in --at e=1"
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
    if name in ("D", "N", "If") or (name[0].isupper() and len(name) > 2):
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


def _misreading(tree: Tree, free: Collection[str], scope: Scope, source: Source) -> str:
    """Why this part of a bare formula is refused, if it is."""
    first, last = (tree.children[0], tree.children[-1]) if tree.children else (tree, tree)
    if tree.kind == "call" and tree.text not in scope.functions:
        name, whole = tree.text.lower(), quote((source, tree.start, tree.end))
        inside = quote((source, first.start, last.end), 200)
        if name in _BESSEL:
            both = f"{tree.text}*({inside}) or bessel{name[0]}({name[1]}, {inside})"
            return f"'{whole}' can be read in two ways; write {both}"
        if re.fullmatch("A(sin|cos|tan)h?", tree.text):
            return f"'{whole}' can be read in two ways; write A*{name[1:]}({inside}) or {name}({inside})"
    if tree.kind == "juxtaposed" and first.text in free:
        from difflib import get_close_matches

        from revdiff.syntax.foreign import FUNCTIONS

        if get_close_matches(first.text.lower(), _ORDERS, cutoff=0.9):
            examples = 'revdiff derive "x^2", or :derive x^2 in the REPL'
            return f"'{first.text}' is no part of a formula; a command comes before it, as in {examples}"
        if first.text in FUNCTIONS or re.fullmatch(r"log_(\d+|[a-z])", first.text):
            return f"unknown function '{first.text}'"
        if first.text == "Σ":
            return "a sum is written sum(term, k=a..b), and a product with Σ needs a *"
    if tree.kind == "juxtaposed" and last.text == "mod" and "mod" in free:
        return "a remainder is written mod(a, b)"
    if (
        tree.kind == "juxtaposed"
        and first.kind == "number"
        and is_power(last)
        and last.children[0].text == "x10"
    ):
        return "the sign for times is *"
    bottom = last.children[0] if last.kind == "index" else last
    is_differential = tree.text == "/" and first.text == "d" and re.fullmatch(r"d\w", bottom.text)
    return "a derivative is written diff(formula, x)" * bool(is_differential and bottom.text in free)


def review(
    trees: Iterable[Tree], parameters: Sequence[Parameter], scope: Scope, source: Source
) -> list[tuple[str, Span]]:
    """With no header to say what is a variable, refuses what may be misread, and gives notes on the rest."""
    free = {x.name: x.span for x in parameters if x.value is None}
    names, notes, exponentials = {"pi", "π", *(x.name for x in parameters)}, {}, set()
    is_e_constant = not (scope.knows("e") or re.search(r"\be\s*=(?!=)", source.text))
    for tree in sorted(reachable(trees, lambda x: x.children), key=lambda x: (x.start, -x.end)):
        span = (source, tree.start, tree.end)
        if misreading := _misreading(tree, free, scope, source):
            raise FormulaError(misreading, span)
        if is_power(tree) and tree.children[1].kind != "number":
            exponentials.add(base := tree.children[0])
            if base.text == "E" and "E" in free:
                notes["'E' is a parameter here; Euler's number is e"] = free["E"]
        if tree.kind == "name" and tree.text == "e" and tree not in exponentials and is_e_constant:
            notes.setdefault(_LONE_E, span)
        if tree.text == "/" and all(x.text in free and re.fullmatch(r"d\w", x.text) for x in tree.children):
            notes["this is a quotient of two names; a derivative is diff(formula, x)"] = span
    for name, span in free.items():
        is_likely = re.fullmatch("[abcmk]x", name) or (
            re.fullmatch("[a-z][xt]|x[a-z]", name) and names & {*name} & {*"xt"}
        )
        if name[0] != "d" and (product := as_product(span, names | {*name} if is_likely else names)):
            notes[f"'{name}' is one name; for a product write {product}"] = span
    return list(notes.items())


def check_no_lone_e(definition: Definition, advice: str) -> None:
    """In a fit of `a*x^4 + … + d*x + e` nobody means Euler's number."""
    if span := dict(definition.notes).get(_LONE_E):
        raise FormulaError(
            f"'e' can be read in two ways; for Euler's number write exp(1), and {advice}", span
        )
