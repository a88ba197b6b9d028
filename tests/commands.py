"""Runs commands in this process, for the tests of table, fit, minimize and plot."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from revdiff.cli.main import main

AS_PROCESS = [sys.executable, "-m", "revdiff"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())
