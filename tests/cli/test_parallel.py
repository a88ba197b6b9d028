"""A long batch prints the same whatever becomes of its workers."""

import os
import signal
import sys
from multiprocessing.connection import Connection

import pytest

from revdiff.cli import batch
from revdiff.cli.reporter import Reporter
from tests.commands import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there is a batch shared")
LINES = 1200


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "thread_limit", lambda: 3)
    (tmp_path / "long.txt").write_text("".join(f"{n} + 1  # line{n}\n" for n in range(LINES)))

    def check():
        assert run(tmp_path / "long.txt") == (0, "".join(f"{n + 1}\n" for n in range(LINES)), "")

    return check


@pytest.mark.parametrize("fatal", [{1}, {550}, {401, 501, 601}])
def test_workers_are_killed_at_work(check, monkeypatch, fatal):
    parent, outcome, done_here = os.getpid(), Reporter.outcome, set()

    def risky(self, source):
        if os.getpid() != parent and source.line in fatal:
            signal.raise_signal(signal.SIGKILL)
        done_here.add(source.line)
        return outcome(self, source)

    monkeypatch.setattr(Reporter, "outcome", risky)
    check()
    assert fatal < done_here and len(done_here) < LINES


def test_workers_are_killed_in_the_middle_of_a_message(check, monkeypatch):
    def send_half(self, message):
        os.write(self.fileno(), message[: len(message) // 2])
        signal.raise_signal(signal.SIGKILL)

    monkeypatch.setattr(Connection, "_send", send_half)
    check()


def test_no_worker_can_start(check, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    check()
