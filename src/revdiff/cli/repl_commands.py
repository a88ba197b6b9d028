"""What the REPL does with an entry: formulas, and the commands that start with a colon."""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from contextlib import suppress
from importlib import import_module

from revdiff.chain.op import BUILTINS
from revdiff.cli import console
from revdiff.cli.options import parse_arguments, run_command
from revdiff.cli.output import write_file
from revdiff.cli.reporter import Reporter
from revdiff.errors import ArgumentError, Error, Source, suggestion
from revdiff.explain.exporting import sources_of
from revdiff.files import read_text
from revdiff.formula import Formula
from revdiff.syntax.lines import split_text
from revdiff.syntax.resolver import FORMS
from revdiff.syntax.scope import value_of
from revdiff.writers import reference

# What each takes, and what it does.
COMMANDS = {
    "explain": ("[F]", "the chain, the forward pass and the reverse sweep"),
    "derive": ("[F]", "each partial as a formula"),
    "hessian": ("[F]", "the second partials too"),
    "check": ("[F]", "compare with the other mode and finite differences"),
    "graph": ("[F] [-o FILE]", "draw the chain"),
    "export": ("[F] --lang c", "stand-alone code, in c or python"),
    "plot": ("[F] --over x=0:5", "draw the function and its derivative, into -o FILE"),
    "fit": ("[F] DATA", "fit a model to a data file"),
    "minimize": ("[F]", "the local minimum from the point"),
    "maximize": ("[F]", "the local maximum"),
    "list": ("", "the definitions so far"),
    "load": ("FILE", "run a batch file, and keep its definitions"),
    "save": ("FILE", "write the definitions to a batch file"),
    "help": ("[NAME]", "this page, or what a function is"),
    "quit": ("", "leave; so does Ctrl-D"),
}
_SHORTHANDS = {"": "help", "?": "help", "h": "help", "q": "quit", "exit": "quit"}
_INTRODUCTION = """\
  f(x=3, y=5): x^2 + 2*sin(y)   define f, and show its value and partials
  f(x=4)                        f at another point
  sq(u): u*u                    only define sq, for later lines
  x^2*sin(x)                    no point, so the partials as formulas
  r = 1.2 ± 0.1                 name a value; pi*r^2 may follow, and ans/2
"""
_CLOSING = """
F is a formula or a defined name; without it, the last formula. Options follow,
as on the command line: :explain f --mode forward. Tab completes. An unfinished
line continues on the next, and Alt-Enter continues any line.
"""
_AS_ON_THE_COMMAND_LINE = ("explain", "derive", "graph", "export", "plot", "fit", "minimize", "maximize")
_LAST_FILE = re.compile(r"""(?:^|\s)("[^"]*"|'[^']*'|\S+)\s*$""")
_OPTIONS = re.compile(r"(?:^|\s)(?=--[a-z]{2,}|-[fo]\s+\S+\.\w|-h$)")


class Session:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.scope = reporter.workspace.scope
        self.functions = self.scope.functions
        self.is_running = True
        self._statements: list[Source] = []
        self._loaded: set[str] = set()
        self._saved: set[str] = set()

    def enter(self, entry: str) -> None:
        """Pasted text may hold several formulas and commands."""
        for part in re.split(r"\n(?=:)", entry):
            try:
                self._enter_part(part)
            except Error as error:
                console.error(error)

    def _enter_part(self, text: str) -> None:
        if text.strip() in ("help", "quit", "exit", "?"):
            text = f":{text.strip()}"
        if not text.lstrip().startswith(":"):
            self._run(text)
            return
        first, *rest = re.split(r"\n(?=\S)", text.strip(), maxsplit=1)
        word, argument = [*first[1:].split(maxsplit=1), "", ""][:2]
        name = _SHORTHANDS.get(word, word)
        if name not in COMMANDS:
            raise ArgumentError(f"there is no command ':{word}'{suggestion(word, COMMANDS) or '; try :help'}")
        if name in _AS_ON_THE_COMMAND_LINE:
            self._command(name, argument)
        elif name in ("hessian", "check"):
            self._reporter.show(self._subject(argument), hessian=name == "hessian", check=name == "check")
        else:
            getattr(self, f"_{name}")(argument)
        self._run("".join(rest))

    def _run(self, text: str, file: str | None = None) -> None:
        reporter = self._reporter
        for source in split_text(text, file):
            known = self.functions.get(source.text.strip())
            if known and not known.is_bare:  # A function's name shows its definition.
                self._help(source.text.strip())
                continue
            self._statements.append(source)
            before = reporter.last
            reporter.run(source)
            formula = reporter.last
            if formula and formula is not before and formula.only_defines and not formula.definition.is_bare:
                console.note(f"defined {formula.name}({', '.join(formula.parameters)})")

    def _subject(self, text: str) -> Formula:
        reporter = self._reporter
        if text in self.functions and not self.functions[text].is_bare:
            reporter.last = reporter.workspace.formula(self.functions[text])
        elif text.isidentifier() and not self.scope.knows(text):
            raise ArgumentError(f"'{text}' is not defined{suggestion(text, self.functions) or '; see :list'}")
        elif text:
            self._statements.append(source := Source(text))
            reporter.last = reporter.workspace.read(source)
        if reporter.last is None:
            raise ArgumentError("there is no formula yet; enter one first, such as f(x=3): x^2")
        if not text and (name := reporter.last.name) in self.scope.failures:
            raise ArgumentError(f"the last definition of '{name}' failed, so it is not defined")
        return reporter.last

    def _command(self, name: str, argument: str) -> None:
        text, *options = _OPTIONS.split(argument, maxsplit=1)
        files: list[str] = []
        while name == "fit" and (last := _LAST_FILE.search(text)):
            path = os.path.expanduser(last[1].strip("'\""))
            if not (os.path.isfile(path) or re.fullmatch(r"[^()*^]+\.[A-Za-z]{2,}", path)):
                break
            text, files = text[: last.start()], [last[1], *files]
        if name == "fit" and not files and not options:
            raise ArgumentError("name a data file, as in :fit y = a*x + b data.csv")
        try:
            words = [os.path.expanduser(word) for word in shlex.split(" ".join([*files, *options]))]
        except ValueError:
            raise ArgumentError("a quotation mark is never closed") from None
        text = re.sub(r'^"(.*)"$', r"\1", text.strip())  # Quoted, as a shell would need.
        command = import_module(f"revdiff.cli.{name}")
        with suppress(SystemExit):  # argparse has said what is wrong.
            parsed = parse_arguments(f":{name}", COMMANDS[name][1], command.add_arguments, words)
            for setting in ("digits", "mode", "wrt", "tolerance", "correlation"):  # As the REPL was started.
                if getattr(parsed, setting, "") is None:
                    setattr(parsed, setting, getattr(self._reporter.settings, setting))
            parsed.scope = self.scope
            if not parsed.file:
                if files:
                    parsed.formula, parsed.data = None, [parsed.formula, *parsed.data]
                parsed.definition = self._subject(text or parsed.formula or "").definition
                parsed.formula = None
            run_command(command, parsed)
            if name in ("fit", "minimize", "maximize"):
                self.scope.last = None  # An earlier result would pass for this one.

    def _definitions(self) -> list[str]:
        """In the order entered, with any older definition that a current one still calls."""
        values = [value_of(x) for x in self.scope.values.values()]
        needed = sources_of([*self.functions.values(), *values])
        return [source.text.strip() for source in self._statements if source in needed]

    def _list(self, argument: str) -> None:
        print("\n".join(self._definitions()) or "nothing is defined yet")

    @staticmethod
    def _path(command: str, argument: str) -> str:
        if not argument:
            raise ArgumentError(f"name a file, as in :{command} formulas.txt")
        return os.path.expanduser(argument.strip("'\""))

    def _load(self, argument: str) -> None:
        path = self._path("load", argument)
        self._run(read_text(path), path)
        self._loaded.add(path)

    def _save(self, argument: str) -> None:
        path, definitions = self._path("save", argument), self._definitions()
        if not definitions:
            raise ArgumentError("nothing is defined yet, so there is nothing to save")
        # Saving over someone's batch file would lose its comments and its other lines.
        write_file(path, "\n".join(definitions), inputs=self._loaded - self._saved)
        self._saved.add(path)
        console.note(f"saved {len(definitions)} definition{'s' * (len(definitions) > 1)} to {path}")

    def _help(self, argument: str) -> None:
        name = argument.strip(":()")
        if name in self.functions:
            print(self.functions[name].span[0].text.strip())
        elif name in self.scope.values:
            print(self.scope.values[name].span[0].text.strip())
        elif (word := name.lower()) in BUILTINS or word in FORMS:
            if word in BUILTINS:
                print(reference.description(BUILTINS[word]))
            if word in FORMS:
                print(": ".join(FORMS[word]))
        elif name and name not in COMMANDS:
            known = [*BUILTINS, *FORMS, *self.functions, *COMMANDS]
            raise ArgumentError(f"there is no function or command '{name}'{suggestion(name, known)}")
        else:
            usages = [
                f"  {f':{key} {takes}':24}{does}"
                for key, (takes, does) in COMMANDS.items()
                if name in ("", key)
            ]
            words = sorted({*FORMS, *(f.name for f in reference.functions())})
            names = textwrap.fill(f"Functions: {' '.join(words)}", 80)
            print("\n".join(usages if name else [_INTRODUCTION, *usages, _CLOSING, names]))

    def _quit(self, argument: str) -> None:
        self.is_running = False
