"""Groups the lines of a batch into statements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from revdiff.errors import Source
from revdiff.syntax.characters import plain
from revdiff.syntax.scope import ANSWER

# Left uncompiled: a one-line formula needs few of them, and starts sooner without the rest.
_NAME = r"[^\W\d²³¹⁰-⁹](?:[^\W²³¹⁰-⁹]|[\u0300-\u036f\u0900-\u0eff])*"
_ENDS_OPEN = r"(?:[-+*/@^,:=<>≤≥≠±]|\b(?:and|or|not))$"
_STARTS_WITH_OPERATOR = r"[-+*/@^<>≤≥≠±]|[=!]=|(?:and|or)\b"
_CALL = rf"\s*(?!(?:and|or|not)\b)({_NAME})\s*\("
# A number, as the grammar has it. One that is all of a parameter's value may have a sign.
_DIGITS = r"(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
NUMBERS = rf"(?=[-.0-9])((?<![\w.]){_DIGITS}|(?:(?<==)|(?<== ))-{_DIGITS}(?= ?[,)]))"
_BRACKET = r"[][()]"
_SEPARATOR = r"\s*(?::|=(?!=))"
_LOCAL = rf"\s*{_NAME}['″‴]*\s*(?:\(.*\)\s*)?=(?!=)"
_START = rf"\s*{_NAME}\s*\([^=]*\)\s*=(?!=).*;"


def _code(line: str) -> str:
    return plain(line).partition("#")[0].strip()


def header_end(code: str) -> int | None:
    """Where the body starts, if the code opens with a whole header."""
    call, depth = re.match(_CALL, code), 0
    for bracket in re.finditer(_BRACKET, code) if call else ():
        depth += 1 if bracket[0] in "([" else -1
        if depth == 0:
            separator = re.compile(_SEPARATOR).match(code, bracket.end())
            return separator.end() if separator else None
    return None


def defined_name(text: str) -> str | None:
    """The name that a statement sets out to define, even if it does not parse."""
    code = " ".join(map(_code, text.split("\n")))
    call = re.match(_CALL, code)
    if call and (header_end(code) or ":" in re.sub(r"\[[^][]*\]", "", code)):
        return call[1]
    last = re.match(rf"\s*({_NAME})\s*=(?!=)", code.rstrip("; ").rpartition(";")[2])
    return last[1] if last else None


def are_needed(sources: Sequence[Source], is_last: bool) -> list[bool]:
    """For each statement, whether it defines a name that one of them may use; or one that follows them."""
    forms = [re.sub(NUMBERS, "0 ", source.text) for source in sources]  # There are often few.
    names = {form: defined_name(form) for form in dict.fromkeys(forms)}
    rest = "\n".join(plain(form).replace(name or "", "", 1) for form, name in names.items())
    mentioned = set(re.findall(_NAME, rest))
    if ANSWER in mentioned:
        return [True] * len(sources)
    lasting = (
        set() if is_last else {*{names[form]: i for i, form in enumerate(forms) if names[form]}.values()}
    )
    return [names[form] in mentioned or i in lasting for i, form in enumerate(forms)]


class Splitter:
    """Takes lines one at a time. An indented line may continue the statement above, so a statement is
    known to be whole only once the next begins.
    """

    def __init__(self, file: str | None = None) -> None:
        self._file = file
        self._line_number = 0
        self._start()

    def _start(self) -> None:
        self._lines: list[str] = []
        self._clause: list[str] = []  # The code since the last line that ended in `;`.
        self._depth = 0
        self._is_open = False
        self._code_lines = 0  # Comments after these are not part of the statement.

    @property
    def is_open(self) -> bool:
        """Whether the statement so far cannot end here."""
        return self._is_open or self._depth > 0

    @property
    def pending(self) -> Source | None:
        """The statement so far."""
        first_line = self._line_number - len(self._lines) + 1
        return (
            Source("\n".join(self._lines[: self._code_lines]), self._file, first_line)
            if self._lines
            else None
        )

    def feed(self, line: str) -> Source | None:
        """Takes the next line. Gives the statement before it, if this line starts a new one."""
        line = line.rstrip("\r\n")
        code, finished = _code(line), None
        if code and not self._continues(line, code):
            finished = self.pending
            self._start()
        self._line_number += 1
        if code or self._lines:
            self._lines.append(line)
        if code:
            self._depth += code.count("(") + code.count("[") - code.count(")") - code.count("]")
            self._clause.append(code)
            self._code_lines = len(self._lines)
            self._is_open = (
                self._ends_with_local() if code[-1] == ";" else bool(re.search(_ENDS_OPEN, code[-4:]))
            )
        return finished

    def _ends_with_local(self) -> bool:
        clause = " ".join(self._clause)[:-1].rpartition(";")[2]
        self._clause = []
        is_start = re.match(_START, f"{clause};") and self._is_start(clause)
        return bool(is_start or re.match(_LOCAL, clause[header_end(clause) or 0 :]))

    def _is_start(self, clause: str) -> bool:
        """As opposed to the header of `f(x) = x;`."""
        return self._code_lines > 1 or bool(re.match(rf"\s*{_NAME}\s*\(\s*[-\d.]", clause))

    def _continues(self, line: str, code: str) -> bool:
        if not (self._lines and line[0].isspace()):
            return False
        if header_end(code):  # It may be the start of a differential equation, which looks like one.
            return self.is_open and bool(re.match(_START, code))
        return self.is_open or bool(re.match(_STARTS_WITH_OPERATOR, code))


def split_text(text: str, file: str | None = None) -> Iterator[Source]:
    splitter = Splitter(file)
    for line in re.split(r"\r\n?|\n", text):
        if finished := splitter.feed(line):
            yield finished
    if last := splitter.pending:
        yield last


def split_settings(text: str) -> list[str]:
    """Cuts `x=1,2, y=0:3` at the commas before a name."""
    return re.split(r",(?=\s*\w+\s*=)", text)
