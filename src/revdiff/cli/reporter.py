"""Evaluates statements one after another and prints what comes of each, for batches and the REPL."""

from __future__ import annotations

import sys
from typing import Any

from revdiff.cli import console, formats
from revdiff.engine.evaluation import Result, evaluate_formula
from revdiff.engine.formula import Formula, Workspace
from revdiff.errors import Error, Source

_WRITERS = {"text": formats.as_text, "csv": formats.as_csv, "classic": formats.as_classic}


class Settings:
    """The options of the plain command, with their defaults."""

    format = "text"
    wrt: str | None = None
    mode: Any = None
    digits: int | None = None
    hessian = False
    check = False


class Reporter:
    def __init__(self, settings: Any) -> None:
        self.settings: Settings = settings
        self.workspace = Workspace()
        self.last: Formula | None = None
        self.printed = 0
        self.failures = 0

    def run(self, source: Source) -> None:
        try:
            formula = self.last = self.workspace.read(source)
            if not formula.only_defines:
                self.show(formula, self.settings.hessian, self.settings.check)
        except Error as error:
            self.fail(error, source)

    def fail(self, error: Error, source: Source | None = None) -> None:
        self.failures += 1
        if source and error.span is None:
            error.span = (source, 0, len(source.text))
        if self.settings.format == "json":
            print(formats.json_line({"line": source.line if source else None, "error": error.message}))
        console.error(error)

    def show(self, formula: Formula, hessian: bool = False, check: bool = False) -> None:
        settings = self.settings
        wrt = settings.wrt if formula.name else None
        result = evaluate_formula(formula, wrt=wrt, mode=settings.mode, hessian=hessian)
        verdict = _checked(result) if check else None
        if settings.format == "json":
            text = formats.json_line(
                formats.as_record(result) | ({"check": verdict} if verdict else {}), settings.digits
            )
        else:
            text = _WRITERS[settings.format](result, settings.digits)
        if settings.format == "csv" and not self.printed:
            print(formats.CSV_HEADER)
        sys.stdout.write(text + "\n")
        self.printed += 1
        for note in result.located_notes:
            console.note(*note)
        if verdict:
            self.failures += not verdict["passed"]
            (console.note if verdict["passed"] else console.error)(verdict["summary"])


def _checked(result: Result) -> dict[str, Any]:
    from revdiff.engine.check import compare

    comparisons = compare(result)
    # At a kink or a jump a difference quotient has nothing to converge to.
    estimated = [one for one in comparisons if one.has_estimate and (one.estimate_agrees or not result.notes)]
    wrong = [
        one for one in comparisons if not one.modes_agree or (one in estimated and not one.estimate_agrees)
    ]
    if wrong:
        lines = [
            f"\n  {one.label}: reverse {one.reverse!r}, forward {one.forward!r}, finite differences {one.estimate:.8g}"
            for one in wrong
        ]
        return {"passed": False, "summary": "check failed:" + "".join(lines)}
    count = len(comparisons)
    summary = f"check passed: reverse and forward mode agree on {count} partial{'s' * (count != 1)}"
    summary += f", and finite differences confirm {len(estimated)}"
    return {
        "passed": True,
        "summary": summary + "; they cannot judge the rest here" * (len(estimated) < count),
    }
