import os
import re
import sys

import pexpect
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from revdiff.cli.repl_commands import COMMANDS, Session
from revdiff.cli.repl_editing import FormulaCompleter, is_unfinished
from revdiff.cli.reporter import Reporter, Settings

_READY = "\x1b[?2004h"  # prompt_toolkit turns on bracketed paste as it starts to read.


class Terminal:
    def __init__(self, folder, **variables):
        kept = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        env = kept | {
            "TERM": "xterm",
            "XDG_STATE_HOME": str(folder / "state"),
            "PROMPT_TOOLKIT_NO_CPR": "1",
            **variables,
        }
        self.child = pexpect.spawn(sys.executable, ["-m", "revdiff"], env=env, cwd=folder, encoding="utf-8")
        self.child.delaybeforesend = None
        self.child.expect_exact(_READY)

    def press(self, keys):
        """What appears before the next prompt."""
        self.child.send(keys)
        self.child.expect_exact(_READY)
        return self.child.before

    def wait_for(self, keys, pattern):
        self.child.send(keys)
        self.child.expect(pattern)

    def leave(self, keys):
        self.wait_for(keys, pexpect.EOF)
        return self.child.wait()


def test_a_sitting_at_a_real_terminal(tmp_path):
    terminal = Terminal(tmp_path)
    assert "defined sq(u)" in terminal.press("sq(u): u*u\r")
    assert "df/dx = 7" in terminal.press("f(x=3): a = sq(x);\ra + (\rx)\r")
    assert "did you mean 'sin'?" in terminal.press("sinn(1)\r")
    assert "error" not in terminal.press("half typed\x03")
    assert re.search(r"\x1b\[0;34mcos", terminal.press("cos(0)\r"))
    terminal.wait_for("softp\t", "lus")
    assert "0.693147180559945" in terminal.press("0)\r")
    assert "df/dx = 2*x + 1" in terminal.press("\x1b[200~f(x=1)\r:derive\x1b[201~\r")
    assert "df/dx = 9" in terminal.press("f(x=4)\r")
    assert terminal.leave(":quit\r") == 0

    later = Terminal(tmp_path, NO_COLOR="1")
    assert not re.search(r"\x1b\[[01];3\dm", later.press("cos(0) +* 1\r"))
    later.wait_for("\x1b[A" * 3, r"f\(x=\S*4")
    later.press("\x03")
    assert later.leave("\x04") == 0


def test_ctrl_c_stops_the_work_and_keeps_the_session(tmp_path):
    os.mkfifo(tmp_path / "endless")
    terminal = Terminal(tmp_path)
    terminal.press("f(x): x^2\r")
    terminal.child.send(":load endless\r")
    with open(tmp_path / "endless", "w"):  # Opens once the REPL is reading it.
        assert "interrupted" in terminal.press("\x03")
    assert "df/dx = 6" in terminal.press("f(x=3)\r")
    assert terminal.leave("\x04") == 0


@pytest.fixture
def session():
    return Session(Reporter(Settings()))


@pytest.fixture
def enter(session, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def enter(*entries):
        for entry in entries:
            capsys.readouterr()
            session.enter(entry)
        return "".join(capsys.readouterr())

    return enter


def test_named_values_are_kept_shown_and_saved(enter):
    assert enter("r = 2 ± 1%", "A = r^2", "A").startswith("A = 4.000 ± 0.080\ndA/dr = 4\n")
    assert enter("r") == "r = 2.000 ± 0.020\n"
    enter("3A", "b = ans + 1", "7", ":save kept.txt", "r = 5", "b = 0")
    assert enter(":load kept.txt", "b").startswith("b = 13.00 ± 0.24\ndb/dr = 12\n")


def test_fit_minimize_and_plot(enter, tmp_path):
    (tmp_path / "my data.csv").write_text("x,y\n1,2\n2,4\n3,6\n")
    assert enter(':fit y = a*x "my data.csv" --digits 3').startswith("a = 2 ")
    assert enter("y = x^2/k", "1", ":fit y 'my data.csv'").startswith("k = 1.36")
    assert "name a data file" in enter(":fit") and "name a data file" in enter(":fit y = a*x + c")
    assert enter("x = 9", "two = 2", ":fit y = two*b*x 'my data.csv' --digits 3").startswith("b = 1 ")
    assert enter(":minimize (z - two)^2 + 1").endswith("z = 2\ntwo = 2\n") and "none with" in enter("ans")
    assert enter("(s - 2)^2 + 1", ":minimize") == "f = 1\ns = 2\n"
    assert "u = 1\n" in enter(":maximize u*w --subject-to 'u + w == 2' --digits 6")
    enter("g(x=1): sin(x)", ":plot --over x=0:3 -o g.svg")
    assert "sin(x)" in (tmp_path / "g.svg").read_text()


@pytest.mark.parametrize(
    ("entry", "shown"),
    [
        (":explain", "Reverse sweep for f"),
        (":explain f --mode forward", "Forward sweep for x"),
        (":derive g(t): sin(t)", "dg/dt = cos(t)"),
        (":derive --format latex", r"\partial"),
        (":hessian f(x=1)", "d2f/dx dx = 6"),
        (":check", "check passed"),
        (":graph", "flowchart"),
        (":export --lang c", "double f(double x"),
        (":help sin", "d/dx = cos(x)"),
        (":help save", ":save FILE"),
        ("f", "f(x=2): x^3"),
        (":help sinn", "did you mean 'sin'?"),
        (":explian", "did you mean 'explain'?"),
        (":derive g", "'g' is not defined"),
        (":derive --nonsense", "unrecognized arguments"),
        (":graph -o 'a.svg", "never closed"),
        (":load missing.txt", "cannot read missing.txt"),
        (":save", "name a file"),
    ],
)
def test_commands(enter, entry, shown):
    assert shown in enter("f(x=2): x^3", entry)


def test_help_lists_every_command_within_80_columns(enter):
    page = enter(":help")
    assert all(f":{name}" in page for name in COMMANDS) and max(map(len, page.splitlines())) <= 80


def test_a_command_needs_a_formula(enter):
    assert "no formula yet" in enter(":explain")


def test_what_is_saved_loads_to_the_same_functions(enter, tmp_path):
    enter(
        "sq(u): u*u", "f(x=3): a = sq(x);\n  a + 1", "sq(u): u^3", "g(x): 1", "g(x): 2", "bad(x): y", "1 + 1"
    )
    enter(":save mine.txt")
    assert (
        tmp_path / "mine.txt"
    ).read_text() == "sq(u): u*u\nf(x=3): a = sq(x);\n  a + 1\nsq(u): u^3\ng(x): 2\n"
    assert enter("f(x): 0", ":load mine.txt", "f(3) + sq(2)") == "18\n"


def test_saving_never_replaces_a_batch_file_that_was_loaded(enter, tmp_path):
    (tmp_path / "batch.txt").write_text("# notes\nf(x): x\n")
    assert "is an input" in enter(":load batch.txt", ":save batch.txt")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("1 + cbr", ["cbrt("]),
        ("ener", ["energy("]),
        ("energy(ma", ["mass", "max(", "maximum("]),
        (":der", [":derive"]),
        (":explain ener", ["energy"]),
        ("g(speed=1): spe", ["speed"]),
        (":load bat", ["ch.txt"]),
    ],
)
def test_completion(session, enter, tmp_path, typed, offered):
    enter("energy(mass=1): mass")
    (tmp_path / "batch.txt").touch()
    assert [
        one.text for one in FormulaCompleter(session).get_completions(Document(typed), CompleteEvent())
    ] == offered


def test_which_entries_continue():
    assert all(map(is_unfinished, ["f(x=1):", "1 +", "sin(1", "f(x): a = x;", ":derive f(x): x *"]))
    assert not any(map(is_unfinished, ["", "f(x): x;", "1 +\n  ", ":", ":load folder/", "1 # (", ":help"]))


def test_a_command_does_not_fall_back_on_a_definition_that_failed(enter):
    assert "'f' failed" in enter("f(x=2): x^3", "f(x=2): sinn(x)", ":derive")
