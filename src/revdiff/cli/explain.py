"""`revdiff explain`: the numbered chain, the forward pass, and the sweep step by step."""

from __future__ import annotations

import argparse
import math
from functools import partial
from typing import Any

from revdiff.api.evaluation import evaluate_formula
from revdiff.chain.nodes import Node
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.cli import console, formats
from revdiff.cli import options as shared
from revdiff.explain.recording import record
from revdiff.formula import Formula
from revdiff.writers.explanation import explanation, wrapped
from revdiff.writers.working import Show, Working

_STEP_DIGITS = 6
_MOST_ELEMENTS = 24


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    shared.add_wrt(parser)
    shared.add_mode(parser)
    shared.add_digits(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_arguments(parser)
    shared.add_correlation(parser)
    shared.add_format(parser, "text", "json")


def _brief(digits: int, value: Value) -> str:
    if math.prod(shape := shape_of(value)) <= _MOST_ELEMENTS:
        return formats.numbers(value, digits)
    return f"[{', '.join(formats.number(x, digits) for x in value.flat[:3])}, …] of shape {shape}"


def brief(digits: int | None) -> Show:
    """Few enough digits and elements to follow by hand."""
    return partial(_brief, _STEP_DIGITS if digits is None else digits)


def show(formula: Formula, options: argparse.Namespace) -> None:
    result = evaluate_formula(formula, wrt=options.wrt, mode=options.mode)
    working = record(formula, options.wrt, options.mode)
    if options.format == "json":
        nodes = _nodes(record(formula, options.wrt) if working.is_forward else working)
        for node in working.chain.nodes if working.is_forward else ():
            nodes[node.number]["tangent"] = {
                sweep.subject: sweep.totals[node] for sweep in working.sweeps if node in sweep.totals
            }
        print(formats.json_line(formats.as_record(result) | {"nodes": nodes}, options.digits))
    else:
        print("\n".join(explanation(working, brief(options.digits))), end="\n\n")
        print("\n".join(wrapped(line, 4) for line in formats.as_text(result, options.digits).split("\n")))
    for note in result.located_notes:
        console.note(*note)


def _nodes(working: Working) -> list[dict[str, Any]]:
    """An adjoint is shaped as a partial is. A node that no varied parameter leads to has none."""
    chain = working.chain

    def adjoint(node: Node) -> Value:
        rows = [sweep.totals.get(node, 0.0) for sweep in working.sweeps]
        if not (shape := chain.outputs[0].shape + node.shape):
            return rows[0]
        import numpy as np

        return np.reshape([np.broadcast_to(row, node.shape) for row in rows], shape)

    return [
        {
            "id": node.number,
            "op": node.op.symbol,
            "args": [arg.number for arg in node.args],
            "name": node.name or None,
            "value": None if node.op.has_body else working.values[node.number],
            "adjoint": adjoint(node) if node in working.dependent and not node.op.has_body else None,
            **({"body": working.labels.body(node)} if node.op.has_body else {}),
        }
        for node in chain.nodes
    ]
