"""Takes the call of a loop apart: its step, its states and its counter."""

from __future__ import annotations

from collections.abc import Sequence

from revdiff.errors import FormulaError, Source
from revdiff.syntax.ambiguity import Ambiguities
from revdiff.syntax.tree import Tree

# How each is written, and what it gives.
LOOPS = {
    "sum": ("sum(term, k=a..b)", "the sum of the term for each whole k from a to b"),
    "prod": ("prod(factor, k=a..b)", "the product of the factor for each whole k from a to b"),
    "iterate": ("iterate(step, s=start, k=a..b)", "the last state s, which each step replaces"),
    "scan": ("scan(step, s=start, k=a..b)", "the state s after each step"),
}


def is_loop(call: Tree) -> bool:
    name = call.text.lower()
    return name in ("iterate", "scan") or (name in LOOPS and any(x.kind == "counter" for x in call.children))


def parts_of_loop(source: Source, call: Tree) -> tuple[Sequence[Tree], Tree, list[Tree]]:
    """The step, or its item for each state; the counter; and the states."""
    name, (step, *rest) = call.text.lower(), call.children or [call]
    counters, states = ([x for x in rest if x.kind == kind] for kind in ("counter", "keyword"))
    if len(counters) > 1:
        raise FormulaError(
            "a loop has one counter; for another, put a loop inside it",
            (source, counters[1].start, counters[1].end),
        )
    is_misused = step.kind in ("counter", "keyword")
    if (
        is_misused
        or not counters
        or len(states) + 1 < len(rest)
        or bool(states) != (name in ("iterate", "scan"))
    ):
        raise FormulaError(f"{name} is written {LOOPS[name][0]}", (source, call.start, call.end))
    for place, item in enumerate(rest):
        if item.text in [earlier.text for earlier in rest[:place]]:
            raise FormulaError(f"'{item.text}' is given twice", (source, item.start, item.end))
    if step.kind != "literal" or not 1 < len(states) == len(step.children):
        return [step], counters[0], states
    Ambiguities(source).check_list(step)
    return step.children, counters[0], states


def picked_state(call: Tree, items: Sequence[Tree]) -> int | None:
    """Of several, as in `iterate(…)[1]` and `scan(…)[:, 1]`. They need not then be of one shape."""
    count = sum(x.kind == "keyword" for x in call.children)
    *before, last = items
    is_state = [(x.kind, x.text) for x in before] == [("slice", ":")] * (call.text.lower() == "scan")
    if count > 1 and is_state and last.kind == "number" and last.text.isdigit() and int(last.text) < count:
        return int(last.text)
    return None
