"""The cached parser runs only if it is whole, current and the user's own; and all works without it."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from revdiff.syntax import generated

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")


@pytest.fixture
def is_cached(tmp_path, monkeypatch):
    """Asks for the code, and says whether it came from the cache."""
    made = []

    def generate(grammar):
        made.append(grammar)
        return compile(repr(grammar), "parser", "eval")

    def is_cached(grammar="grammar"):
        made.clear()
        assert eval(generated._code(grammar)) == grammar
        return not made

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(generated, "_generate", generate)
    return is_cached


@pytest.fixture
def path(is_cached, tmp_path):
    assert not is_cached() and is_cached()
    (path,) = (tmp_path / "revdiff").iterdir()
    return path


def test_any_flipped_bit_or_cut_is_mended(is_cached, path):
    whole = path.read_bytes()
    for place, byte in enumerate(whole):
        for damaged in (whole[:place], whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            assert not is_cached() and is_cached()


def test_a_new_grammar_or_lark_gets_a_new_parser(is_cached, path, tmp_path, monkeypatch):
    assert not is_cached("another grammar")
    lark = tmp_path / "__init__.py"
    monkeypatch.setattr(generated, "find_spec", lambda name: SimpleNamespace(origin=str(lark)))
    for version in ("1.8", "1.9"):
        lark.write_text(f"__version__ = {version!r}")
        assert not is_cached() and is_cached()


@pytest.mark.parametrize("mode", [0o620, 0o602])
def test_a_file_that_others_can_write_is_replaced(is_cached, path, mode):
    path.chmod(mode)
    umask = os.umask(0)
    try:
        assert not is_cached() and is_cached()
    finally:
        os.umask(umask)


def test_a_file_of_another_user_is_not_run(is_cached, path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert not is_cached()


def test_a_link_or_a_pipe_is_replaced_and_not_followed(is_cached, path, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    for plant in (lambda: path.symlink_to(notes), lambda: os.mkfifo(path)):
        path.unlink()
        plant()
        assert not is_cached() and is_cached()
    assert notes.read_text() == "mine"


def test_a_cache_that_cannot_be_written_is_done_without(is_cached, tmp_path):
    (tmp_path / "revdiff").touch()
    assert not is_cached() and not is_cached()


@pytest.mark.parametrize(
    "work",
    [
        "assert main(['f(x=3): x^2']) == 0",
        "assert main(['plot', 'f(x=3): x^2', '--over', 'x=0:4', '-o', '../p.svg']) == 0",
        "from revdiff.cli.repl import _history; _history().append_string('1 + 1')",
    ],
)
def test_no_home_is_needed(tmp_path, work):
    script = f"import pwd; pwd.getpwuid = {{}}.__getitem__; from revdiff.cli.main import main; {work}"
    homeless = {name: value for name, value in os.environ.items() if not name.startswith(("HOME", "XDG_"))}
    (here := tmp_path / "here").mkdir()
    done = subprocess.run([sys.executable, "-c", script], env=homeless, cwd=here, capture_output=True)
    assert (done.returncode, done.stderr, list(here.iterdir())) == (0, b"", [])
