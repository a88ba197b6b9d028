"""Evaluates statements one after another and prints what comes of each, for batches and the REPL."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from revdiff.api.evaluation import Result, evaluate_formula
from revdiff.cli import console, formats
from revdiff.errors import Error, LimitError, Source, located
from revdiff.formula import Formula
from revdiff.workspace import Workspace

_WRITERS = {"text": formats.as_text, "csv": formats.as_csv, "classic": formats.as_classic}


class Settings:
    """The options of the plain command, with their defaults."""

    format = "text"
    at: str | None = None
    correlation: Any = None
    wrt: str | None = None
    mode: Any = None
    digits: int | None = None
    tolerance: float | None = None
    hessian = False
    check = False


class Outcome(NamedTuple):
    """What a statement prints: a result or a failure's record, then notes and errors."""

    output: str = ""
    notes: Sequence[str] = ()
    error: str = ""


class Reporter:
    def __init__(self, settings: Any) -> None:
        self.settings: Settings = settings
        self.workspace = Workspace(settings.tolerance, settings.at, dict(settings.correlation or ()))
        self.is_alone = False  # Whether the next statement is all the input.
        self.last: Formula | None = None
        self.printed = 0
        self.failures = 0

    def run(self, source: Source) -> None:
        self.emit(self.outcome(source))

    def show(self, formula: Formula, hessian: bool = False, check: bool = False) -> None:
        has_no_point = hessian and formula.only_defines
        self.emit(self._formulas(formula, hessian) if has_no_point else self._result(formula, hessian, check))

    def emit(self, outcome: Outcome) -> None:
        self.emit_all([outcome])

    def emit_all(self, outcomes: Iterable[Outcome]) -> None:
        for output, notes, error in outcomes:
            if output:
                if not self.printed and self.settings.format == "csv":
                    print(formats.CSV_HEADER)
                sys.stdout.write(output + "\n")
                self.printed += 1
            for note in notes:
                console.note(note)
            if error:
                console.error(error)
                self.failures += 1

    def written(self, result: Result, verdict: dict[str, Any] | None = None) -> str:
        settings = self.settings
        if settings.format != "json":
            return _WRITERS[settings.format](result, settings.digits)
        return formats.json_line(
            formats.as_record(result) | ({"check": verdict} if verdict else {}), settings.digits
        )

    def outcome(self, source: Source) -> Outcome:
        try:
            formula = self.last = self.workspace.read(source)
            if self.is_alone:
                self.workspace.check_used(formula)
            if formula.only_defines and formula.definition.is_bare:
                return self._formulas(formula, self.settings.hessian)
            if formula.only_defines:
                return Outcome("", self._notes(formula))
            with self.workspace.evaluating():
                return self._result(formula, self.settings.hessian, self.settings.check)
        except Error as error:
            return self.failure(error, source)
        except MemoryError:
            return self.failure(LimitError("there is not enough memory for this"), source)

    def failure(self, error: Error, source: Source | None = None) -> Outcome:
        if source and error.span is None:
            error.span = (source, 0, len(source.text))
        record = {"line": source.line if source else None, "error": error.message}
        return Outcome(formats.json_line(record) if self.settings.format == "json" else "", (), str(error))

    @staticmethod
    def _notes(formula: Formula) -> list[str]:
        return [located(*note) for note in formula.definition.notes]

    def _formulas(self, formula: Formula, hessian: bool) -> Outcome:
        """With no point, the partials as formulas."""
        from revdiff.cli.derive import written_partials

        settings, notes = self.settings, self._notes(formula)
        if settings.at or settings.check or settings.format in ("csv", "classic"):
            formula.inputs()  # These need numbers. It raises, and says which to give.
        if formula.point:
            unset = next(name for name in formula.parameters if name not in formula.point)
            notes.append(f"'{unset}' has no value, so the partials are formulas")
        text, more = written_partials(formula, settings.format, settings.wrt, hessian=hessian)
        return Outcome(text, notes + more)

    def _result(self, formula: Formula, hessian: bool, check: bool) -> Outcome:
        settings = self.settings
        wrt = settings.wrt if formula.name and not formula.is_given else None
        result = evaluate_formula(formula, wrt=wrt, mode=settings.mode, hessian=hessian)
        notes = [located(*note) for note in result.with_notes_on_the_text().located_notes]
        verdict = _checked(result) if check else None
        output = self.written(result, verdict)
        if verdict and not verdict["passed"]:
            return Outcome(output, notes, verdict["summary"])
        return Outcome(output, [*notes, verdict["summary"]] if verdict else notes)


def _checked(result: Result) -> dict[str, Any]:
    from revdiff.explain.check import compare

    comparisons = compare(result.formula, list(result.grad))
    # At a kink or a jump a difference quotient has nothing to converge to.
    estimated = [one for one in comparisons if one.has_estimate and (one.estimate_agrees or not result.notes)]
    wrong = [
        one for one in comparisons if not one.modes_agree or (one in estimated and not one.estimate_agrees)
    ]
    if wrong:
        lines = [
            f"\n  {one.label}: reverse {one.reverse!r}, forward {one.forward!r}, "
            f"finite differences {one.estimate:.8g}"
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
