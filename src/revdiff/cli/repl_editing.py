"""What the REPL does while a line is typed: completion, highlighting, and telling when it is whole."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from revdiff.chain.op import BUILTINS
from revdiff.cli.repl_commands import COMMANDS, Session
from revdiff.syntax.lines import Splitter
from revdiff.syntax.resolver import CONSTANTS, FORMS

_SUMMARIES = {name: loop[1] for name, loop in FORMS.items()} | {
    name: f.summary for name, f in BUILTINS.items()
}

STYLE = Style.from_dict(
    {
        "prompt": "bold",
        "command": "ansimagenta",
        "comment": "ansibrightblack",
        "function": "ansiblue",
        "keyword": "ansimagenta",
        "number": "ansigreen",
    }
)
_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    r"(?P<command>^\s*:\w*)|(?P<comment>#.*)|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    rf"|(?P<keyword>(?:and|or|not)\b)|(?P<call>{_NAME}(?=\s*\())|{_NAME}|."
)


def is_unfinished(entry: str) -> bool:
    """Whether Enter should start another line. On an empty line it never does."""
    lines = entry.split("\n")
    if not lines[-1].strip() or re.match(r"\s*:(\w*\s*$|load|save|help)", entry):
        return False
    splitter = Splitter()
    for line in [re.sub(r"^\s*:\w+\s*", "", lines[0]), *lines[1:]]:
        splitter.feed(line)
    return splitter.is_open


class FormulaLexer(Lexer):
    """Only a function that exists is coloured, so a slip shows as it is typed."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def _style(self, token: re.Match[str]) -> str:
        if token.lastgroup == "call":
            is_known = token[0].lower() in _SUMMARIES or token[0] in self._session.functions
            return "class:function" * is_known
        return f"class:{token.lastgroup}" if token.lastgroup else ""

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        return lambda row: [(self._style(token), token[0]) for token in _TOKEN.finditer(document.lines[row])]


class FormulaCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        if path := re.fullmatch(r"\s*:(?:load|save)\s+(.*)", before):
            return PathCompleter(expanduser=True).get_completions(Document(path[1]), complete_event)
        if command := re.fullmatch(r"\s*(:\w*)", before):
            word, choices = command[1], {f":{name}": summary for name, (_, summary) in COMMANDS.items()}
        else:
            word = found[0] if (found := re.search(rf"{_NAME}$", before[-100:])) else ""
            choices = dict(
                self._names(document.text, word, is_bare=bool(re.fullmatch(r"\s*:\w+\s+\w*", before)))
            )
        return [
            Completion(choice, -len(word), display_meta=meaning)
            for choice, meaning in choices.items()
            if choice.startswith(word)
        ]

    def _names(self, entry: str, word: str, is_bare: bool) -> Iterator[tuple[str, str]]:
        """The user's own come first. A function brings its bracket, unless a command takes its name."""
        bracket, functions = "" if is_bare else "(", self._session.functions
        for name in re.findall(rf"({_NAME})\b(?!\s*\()", re.sub(r"^\s*:\w+", "", entry)):
            if name != word:
                yield name, ""
        for name in re.findall(rf"({_NAME})\s*\(", entry):
            for parameter in functions[name].names if name in functions else ():
                yield parameter, f"a parameter of {name}"
        for name, definition in functions.items():
            yield name + bracket, f"{name}({', '.join(definition.names)})"
        yield from ((name, "a named value") for name in self._session.scope.values)
        yield from ((name, f"{value:.6g}") for name, value in CONSTANTS.items())
        yield from ((name + bracket, summary) for name, summary in sorted(_SUMMARIES.items()))
