"""`revdiff graph`: the chain as Mermaid or DOT text, or as a picture drawn by Graphviz."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess

from revdiff.api.evaluation import evaluate_formula
from revdiff.cli import console, explain
from revdiff.cli.output import deliver
from revdiff.errors import DataError, LimitError
from revdiff.explain.recording import record
from revdiff.formula import Formula
from revdiff.writers.graph import dot, mermaid

_PICTURES = ("svg", "png", "pdf")
_TEXTS = dict.fromkeys(("dot", "gv"), "dot") | dict.fromkeys(("mmd", "mermaid", "md", "txt"), "mermaid")
_MOST_DRAWN = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    explain.add_sweep_arguments(parser)
    parser.add_argument(
        "--format", choices=["mermaid", "dot"], help="default: mermaid, or as the file's name says"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a .svg, .png or .pdf picture, or .dot or .mmd text"
    )


def show(formula: Formula, options: argparse.Namespace) -> None:
    suffix = os.path.splitext(options.output or "")[1][1:].lower()
    if suffix in _PICTURES and options.format == "mermaid":
        options.usage_error(
            "pictures are drawn by Graphviz; leave out --format mermaid, or write a .mmd file"
        )
    if suffix and suffix not in (*_PICTURES, *_TEXTS) and not options.format:
        options.usage_error(
            f"cannot tell what a .{suffix} file should hold; use .svg, .png, .pdf, .dot or .mmd"
        )
    notes = evaluate_formula(formula, wrt=options.wrt, mode=options.mode).located_notes
    working, numbers = record(formula, options.wrt, options.mode), explain.brief(options.digits)
    content: str | bytes
    if suffix in _PICTURES:
        if (count := len(working.chain.nodes)) > _MOST_DRAWN:
            raise LimitError(
                f"{count:,} nodes are over a picture's limit of {_MOST_DRAWN:,}; write a .dot file"
            )
        content = _drawn(dot(working, numbers), suffix)
    elif (options.format or _TEXTS.get(suffix)) == "dot":
        content = dot(working, numbers)
    else:
        content = mermaid(working, numbers)
        content = f"```mermaid\n{content}\n```" if suffix == "md" else content
    deliver(content, options)
    for note in notes:
        console.note(*note)


def _drawn(source: str, kind: str) -> bytes:
    if not (program := shutil.which("dot")):
        raise DataError(
            "a picture needs Graphviz's 'dot', which is not on the PATH; install Graphviz from "
            "https://graphviz.org/download/, or leave out -o to get Mermaid text"
        )
    sharpness = ["-Gdpi=120"] * (kind == "png")
    drawing = subprocess.run([program, f"-T{kind}", *sharpness], input=source.encode(), capture_output=True)
    if drawing.returncode:
        raise DataError(f"Graphviz could not draw this: {drawing.stderr.decode(errors='replace').strip()}")
    return drawing.stdout
