"""The chain, its forward pass and its sweeps, as a page to check a hand calculation against."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from revdiff.chain.nodes import Node
from revdiff.chain.op import Value
from revdiff.writers.working import Link, Show, Sweep, Working, role

WIDTH = 80
# A column is as wide as its widest cell that is no wider than this.
_WIDEST_COLUMN = 30


def wrapped(line: str, indent: int) -> str:
    if len(line) <= WIDTH:
        return line
    return textwrap.fill(
        line, WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False, break_long_words=False
    )


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Lined up, with what overflows a row folded under its second column."""
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    indent = widths[0] + 7
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width or cell]
        line = f"  {'   '.join(cells)}".rstrip()
        if len(line) > WIDTH and row[-1]:
            yield wrapped(f"  {'   '.join(cells[:-1])}".rstrip(), indent)
            line = " " * indent + row[-1]
        yield wrapped(line, indent)


def _operand(value: Value, show: Show) -> str:
    return f"({text})" if (text := show(value))[0] == "-" else text


def _sum(links: Sequence[Link], total: Value, show: Show) -> str:
    amounts = [_operand(link.amount, show) for link in links if link.amount is not None]
    return f"{' + '.join(amounts)} = {show(total)}" if len(amounts) > 1 else show(total)


def _carried(link: Link, incoming: Value, is_forward: bool, show: Show) -> str:
    if link.amount is None:
        return (
            "nothing: not selected"
            if getattr(link.node.op, "chooses", None)
            else "nothing: pinned by a constant"
        )
    if link.partial is None:
        return show(link.amount)
    arrow = "=" if link.node.shape == link.argument.shape or is_forward else "sums to"
    return f"{_operand(incoming, show)} × {_operand(link.partial, show)} {arrow} {show(link.amount)}"


def _sweep(working: Working, sweep: Sweep, show: Show) -> Iterator[str]:
    is_forward, label = working.is_forward, working.labels
    arriving: dict[Node, list[Link]] = {}
    own: dict[Node, list[Link]] = {}
    for link in sweep.links:
        arriving.setdefault(link.node if is_forward else link.argument, []).append(link)
        own.setdefault(link.node, []).append(link)
    rows = []
    for node in sorted(sweep.totals, key=lambda node: node.number, reverse=not is_forward):
        total = _sum(arriving.get(node, ()), sweep.totals[node], show)
        remark = "the seed" if node is sweep.seed else ""
        rows.append((label.equation(node), f"{'tangent' if is_forward else 'adjoint'} {total}", remark))
        for link in own.get(node, ()):
            carried = _carried(link, sweep.totals[link.argument if is_forward else node], is_forward, show)
            rule = f"∂{label(node)}/∂{label(link.argument)} = {link.rule}" if link.rule else ""
            rows.append((f"  {'from' if is_forward else 'to'} {label(link.argument)}", f"  {carried}", rule))
    if is_forward:
        yield f"Forward sweep for {sweep.subject}: each node adds up tangent × local partial"
    else:
        yield f"Reverse sweep for {sweep.subject}: each node hands back adjoint × local partial"
    yield from _columns(rows)


def explanation(working: Working, show: Show) -> Iterator[str]:
    yield "The chain, and each node's value from the forward pass"
    yield from _columns(
        [
            (
                working.labels.equation(node),
                "" if node.op.has_body else show(working.values[node.number]),
                role(node),
            )
            for node in working.chain.nodes
        ]
    )
    for loop in (node for node in working.chain.nodes if node.op.has_body):
        yield from ("", f"{'Each step of' if loop.op.symbol == 'loop' else 'Inside'} {working.labels(loop)}")
        yield from (wrapped(f"  {line}", 6) for line in working.labels.body(loop))
    for sweep in working.sweeps:
        yield ""
        yield from _sweep(working, sweep, show)
