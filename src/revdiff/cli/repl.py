"""The REPL's loop: reads entries with prompt_toolkit, and outlives every error and Ctrl-C."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from platformdirs import user_state_dir
from prompt_toolkit import PromptSession
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import ColorDepth

from revdiff import __version__
from revdiff.cli import console
from revdiff.cli.repl_commands import Session
from revdiff.cli.repl_editing import STYLE, FormulaCompleter, FormulaLexer, is_unfinished
from revdiff.cli.reporter import Reporter

_GREETING = f"""revdiff {__version__}. Try f(x=3, y=5): x^2 + 2*sin(y), and then :explain.
:help lists the commands, and Ctrl-D leaves."""


def _history() -> History:
    """Kept in the user's own folder, or only in memory if there is none or it cannot be written."""
    with suppress(OSError, RuntimeError):  # With no home, platformdirs raises, or leaves the ~ as it is.
        if os.path.isabs(folder := user_state_dir("revdiff")):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            os.close(os.open(path := os.path.join(folder, "history"), os.O_CREAT | os.O_RDWR, 0o600))
            return FileHistory(path)
    return InMemoryHistory()


def _prompt(session: Session) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("enter", filter=Condition(lambda: is_unfinished(prompt.default_buffer.text)))
    @keys.add("escape", "enter")
    def continue_entry(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n  ")

    prompt: PromptSession[str] = PromptSession(
        "> ",
        prompt_continuation="… ",
        history=_history(),
        completer=FormulaCompleter(session),
        complete_while_typing=False,
        reserve_space_for_menu=4,
        lexer=FormulaLexer(session),
        style=STYLE,
        key_bindings=keys,
        color_depth=None if console.has_colour(sys.stdout) else ColorDepth.MONOCHROME,
    )
    return prompt


def run_repl(reporter: Reporter) -> int:
    session = Session(reporter)
    prompt = _prompt(session)
    print(_GREETING, file=sys.stderr)
    while session.is_running:
        try:
            entry = prompt.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            break
        try:
            session.enter(entry)
            sys.stdout.flush()
        except KeyboardInterrupt:
            console.note("interrupted")
        except MemoryError:
            console.error("there is not enough memory for this")
    return 0
