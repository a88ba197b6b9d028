"""Writes a result of a scan in the language's own forms: `sum`, `iterate` or `scan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import PARAMETER
from revdiff.chain.scan import ENDS, Scan
from revdiff.errors import LimitError
from revdiff.transforms.merge import needs_of
from revdiff.writers.phrases import Binds, Phrase, bracketed

if TYPE_CHECKING:
    from revdiff.writers.text import Text

_LONGEST_STEP = 100_000


def body_phrases(
    text: Text, body: Chain, phrases: dict[Node, Phrase], wanted: Sequence[Node]
) -> dict[Node, Phrase]:
    """Adds those of the nodes that are needed, to those of the parameters."""
    needed = reachable(wanted)
    for node in body.nodes:
        if node in needed and node.op is not PARAMETER:
            phrases[node] = text(node, [phrases[arg] for arg in node.args])
            if phrases[node].declares:
                raise LimitError(
                    "differential equations are locals, and a loop, root or integral has none; use export"
                )
            if len(phrases[node].text) > _LONGEST_STEP:
                raise LimitError(
                    "a loop or an equation has no locals, and this one is too long without; use export"
                )
    return phrases


def loop_phrase(
    text: Text, scan: Scan, args: Sequence[Phrase], place: int, new_name: Callable[[str], str]
) -> Phrase:
    """`new_name` gives a name like this one that hides nothing."""
    body, (first, last) = scan.body.chain, args[:ENDS]
    carried = [p for p in sorted(needs_of(scan, [place])[1]) if isinstance(scan.fates[p], int)]
    counter = new_name(body.parameters[0].name or "k")
    phrases: dict[Node, Phrase] = dict(zip(body.parameters, args, strict=True))
    now = Phrase(text.name(counter))
    if scan.is_reversed:
        now = text.operator("-", text.operator("+", first, last, Binds.SUM), now, Binds.SUM)
    phrases[body.parameters[0]], starts = now, []
    for position, (parameter, role) in enumerate(zip(body.parameters, scan.roles, strict=True)):
        if role == "row":
            phrases[parameter] = text.element(args[position], text.operator("-", now, first, Binds.SUM).text)
        elif any(scan.fates[p] == position for p in carried):
            starts.append((name := new_name(parameter.name or "s"), args[position]))
            phrases[parameter] = Phrase(text.name(name))
    carried.sort(key=scan.fates.__getitem__)
    body_phrases(text, body, phrases, [body.outputs[p] for p in (place, *carried)])
    steps, fate = [phrases[body.outputs[p]] for p in carried], scan.fates[place]
    ends = (bracketed(end, Binds.SUM, text.brackets) for end in (first, last))
    counting = text.keyword(counter, text.to.join(ends))
    own = phrases[body.outputs[place]]
    if fate == "total" and not carried:
        return text.call("sum", [own, counting])
    wanted = next(
        (i for i, p in enumerate(carried) if p == place or (fate == "row" and steps[i] is own)), None
    )
    if wanted is None:  # It becomes one more state.
        starts.append((name := new_name("total" if fate == "total" else "y"), Phrase("0")))
        wanted = len(steps)
        steps.append(text.operator("+", Phrase(text.name(name)), own, Binds.SUM) if fate == "total" else own)
    step = text.array(steps) if steps[1:] else steps[0]
    keywords = [text.keyword(name, start.text) for name, start in starts]
    loop = text.call("scan" if fate == "row" else "iterate", [step, *keywords, counting])
    loop = text.element(loop, ":, " * (fate == "row") + str(wanted)) if steps[1:] else loop
    return text.element(loop, "::-1") if fate == "row" and scan.is_reversed else loop
