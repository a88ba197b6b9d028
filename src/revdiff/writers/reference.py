"""The language's functions, described from the table of operations: for the manual and for `:help`."""

from __future__ import annotations

import re

from revdiff.chain.op import BUILTINS, Builtin, Elementwise
from revdiff.chain.ops.rare import NotOffered
from revdiff.writers.text import Text
from revdiff.writers.tidy import TidyChain

_LONGEST_SLOPE = 60


def functions() -> list[Builtin]:
    return sorted(set(BUILTINS.values()), key=lambda function: function.name)


def slopes(function: Builtin) -> dict[str, str]:
    """Each partial of a function on scalars, from its own rule, unless it is too long to read."""
    op = function.op
    if not isinstance(op, Elementwise) or any(isinstance(rule, NotOffered) for rule in op.partials):
        return {}
    m, names = TidyChain(), re.findall(r"\w+", function.signature)[1:]
    arguments = [m.add_parameter((), name) for name in names]
    operands = [*arguments, m[op](*arguments)]
    chosen = op.chooses(m, *operands) if op.chooses else [True] * len(names)
    partials = [
        m.select(mask, rule(m, *operands), 0.0) if rule else 0.0
        for rule, mask in zip(op.partials, chosen, strict=True)
    ]
    listing = Text().listing(m.finish(partials))
    is_short = not listing.locals and max(map(len, listing.results)) <= _LONGEST_SLOPE
    return dict(zip(names, listing.results, strict=True)) if is_short else {}


def description(function: Builtin) -> str:
    lines = [f"{function.signature}: {function.summary}"]
    lines += [f"  also spelt {alias}" for alias in function.aliases]
    return "\n".join(lines + [f"  d/d{name} = {slope}" for name, slope in slopes(function).items()])


def markdown_table() -> str:
    rows = ["| Function | Also spelt | Meaning | Partials, by argument |", "|---|---|---|---|"]
    for function in functions():
        aliases = ", ".join(f"`{alias}`" for alias in function.aliases)
        partials = "; ".join(f"`{slope}`" for slope in slopes(function).values())
        rules = zip(
            re.findall(r"\w+", function.signature)[1:], getattr(function.op, "partials", ()), strict=False
        )
        if lacking := [f"`{name}`" for name, rule in rules if isinstance(rule, NotOffered)]:
            partials = f"none in {' or '.join(lacking)}"
        summary = re.sub(r"[*_\[]", r"\\\g<0>", function.summary)
        rows.append(f"| `{function.signature}` | {aliases} | {summary} | {partials} |")
    return "\n".join(rows)
