"""`revdiff export`: a stand-alone value-and-gradient function in C or Python."""

from __future__ import annotations

import argparse
import os

from revdiff.cli import options as shared
from revdiff.cli.output import deliver
from revdiff.explain.exporting import routine_for
from revdiff.formula import Formula
from revdiff.writers.c import c_source
from revdiff.writers.python import python_source

_WRITERS = {"c": c_source, "python": python_source}
_LANGUAGES = {".c": "c", ".h": "c", ".py": "python"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    parser.add_argument("--lang", choices=list(_WRITERS), help="needed unless the output file's name says it")
    shared.add_wrt(parser)
    parser.add_argument("--hessian", action="store_true", help="add the second partials")
    parser.add_argument("-o", "--output", metavar="FILE", help="write to this file")


def show(formula: Formula, options: argparse.Namespace) -> None:
    language = options.lang or _LANGUAGES.get(os.path.splitext(options.output or "")[1], "")
    if not language:
        options.usage_error("choose a language with --lang c or --lang python")
    deliver(_WRITERS[language](routine_for(formula, options.wrt, options.hessian)), options)
