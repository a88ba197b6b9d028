"""The chain as a picture, in Graphviz's DOT or in Mermaid. Edges carry the local partials."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from revdiff.chain.nodes import Node
from revdiff.writers.working import Show, Working, role

_FILLS = {"parameter": "#dbeafe", "constant": "#f3f4f6", "operation": "#ffffff", "root": "#dcfce7"}
_VALUE_COLOUR, _SLOPE_COLOUR, _LINE_COLOUR = "#1d4ed8", "#b91c1c", "#6b7280"
_FONT = 'fontname="Helvetica", fontsize=11'
_MOST_SWEEPS = 4
_LONGEST_LINE = 60


class _Box(NamedTuple):
    name: str
    kind: str
    title: str
    value: str
    slopes: list[str]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…"


def _boxes(working: Working, show: Show) -> Iterator[_Box]:
    nodes, sweeps = working.chain.nodes, working.sweeps
    word = "tangent" if working.is_forward else "adjoint"
    used = {arg for node in nodes for arg in node.args}
    for node in nodes:
        kind = node.op.name if node.op.name in _FILLS else "operation"
        if kind == "constant" and node not in used:  # An axis or a slice's bound.
            continue
        slopes = [
            _cut(f"{word}{f' for {sweep.subject}:' * (len(sweeps) > 1)} {show(sweep.totals[node])}")
            for sweep in sweeps
            if node in sweep.totals
        ]
        if len(slopes) > _MOST_SWEEPS:
            slopes[_MOST_SWEEPS - 1 :] = [f"and {len(slopes) - _MOST_SWEEPS + 1} more"]
        equation = working.labels.equation(node)
        title = _cut(f"{role(node)}: {equation}" if role(node) else equation)
        if node.op.has_body:
            slopes = list(map(_cut, working.labels.body(node)))
        is_plain = kind == "constant" or node.op.has_body
        value = "" if is_plain else _cut(f"value {show(working.values[node.number])}")
        yield _Box(working.labels(node), kind, title, value, slopes)


def _edges(working: Working, show: Show) -> Iterator[tuple[str, str, str]]:
    partials: dict[tuple[Node, Node], list[str]] = {}
    for sweep in working.sweeps:
        found: dict[tuple[Node, Node], list[str]] = {}
        for link in sweep.links:
            is_shown = link.partial is not None and link.amount is not None
            found.setdefault((link.node, link.argument), []).append(
                f"× {show(link.partial)}" if is_shown else ""
            )
        partials |= {pair: texts for pair, texts in found.items() if any(texts)}
    for node in working.chain.nodes:
        for arg in node.args:
            texts = partials.get((node, arg))
            yield working.labels(arg), working.labels(node), _cut(texts.pop(0)) if texts else ""


def _as_text(text: str, entity: str) -> str:
    """Nothing in a label may be taken for markup: neither HTML's nor, in Mermaid, Markdown's."""
    return re.sub(
        r"""[<>&"#`\\]|\*(?=.*\*)|(?<!\w)_|_(?!\w)""", lambda found: entity.format(ord(found[0])), text
    )


def dot(working: Working, show: Show) -> str:
    def coloured(text: str, colour: str) -> str:
        return f'<font color="{colour}">{_as_text(text, "&#{};")}</font>'

    lines = [
        "digraph chain {",
        "  rankdir=BT; ranksep=0.35;",
        f'  node [shape=box, style="rounded,filled", color="{_LINE_COLOUR}", {_FONT}];',
        f'  edge [color="{_LINE_COLOUR}", fontcolor="{_SLOPE_COLOUR}", {_FONT}];',
    ]
    for box in _boxes(working, show):
        rows = [
            f"<b>{_as_text(box.title, '&#{};')}</b>",
            *[coloured(box.value, _VALUE_COLOUR)] * bool(box.value),
        ]
        rows += [coloured(slope, _SLOPE_COLOUR) for slope in box.slopes]
        lines.append(f'  {box.name} [fillcolor="{_FILLS[box.kind]}", label=<{"<br/>".join(rows)}>];')
    for start, end, text in _edges(working, show):
        lines.append(f"  {start} -> {end}" + f' [label=" {text} "]' * bool(text) + ";")
    return "\n".join([*lines, "}"])


def mermaid(working: Working, show: Show) -> str:
    lines = ["flowchart BT"]
    for box in _boxes(working, show):
        rows = "<br/>".join(_as_text(row, "#{};") for row in (box.title, box.value, *box.slopes) if row)
        lines.append(f'  {box.name}("{rows}"):::{box.kind}')
    for start, end, text in _edges(working, show):
        lines.append(f'  {start} -->|"{text}"| {end}' if text else f"  {start} --> {end}")
    lines += [
        f"  classDef {kind} fill:{fill},stroke:{_LINE_COLOUR},color:#000" for kind, fill in _FILLS.items()
    ]
    return "\n".join(lines)
