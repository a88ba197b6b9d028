"""Bytes become text in a fixed order: a byte order mark, UTF-8, Windows-1252."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

import revdiff
from revdiff.files import DecodedText, read_text
from tests.commands import AS_PROCESS, run

WESTERN = "abcxyzéüßñÅøµœŠž"
LETTERS = [letter for letter in map(chr, range(0x1_D800)) if letter.isalpha()]


def words(seed, count):
    """Short ones, with letters of one script, as a name has them."""
    choice = random.Random(seed)
    for _ in range(count):
        start = choice.choice([choice.randrange(900), choice.randrange(len(LETTERS))])
        yield "".join(choice.choices(LETTERS[start : start + 40], k=choice.randint(1, 4)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_any_letters_come_back_wherever_the_bytes_are_cut(encoding):
    for word in words(1, 300):
        data = f"t,{word}\n".encode(encoding)
        for cut in range(4, len(data)):
            assert "".join(DecodedText([data[:cut], data[cut:]], "f")) == f"t,{word}\n"


def test_short_windows_files_come_back(tmp_path):
    choice, path = random.Random(2), tmp_path / "short.txt"
    for _ in range(300):
        text = f"f({choice.choice(WESTERN)}{choice.choice('abc')}=2 ± 1)\n"
        path.write_text(text, "cp1252")
        assert read_text(path) == text


def test_short_tables_with_any_letters_come_back(tmp_path):
    path = tmp_path / "short.csv"
    for title, label in zip(words(3, 60), words(4, 60), strict=True):
        path.write_text(f"{title}_,t\n{label},2\n", "utf-8")
        assert run("table", "f(t): t", path) == (0, f"{title}_,t,f,df/dt\n{label},2,2.0,1.0\n", "")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_pipe_may_be_ascii_for_long(encoding):
    batch = ("# c\n" * 30_000 + "f(é=2 ± 0): é\n").encode(encoding)
    done = subprocess.run(AS_PROCESS, input=batch, capture_output=True, check=True)
    assert "df/dé = 1" in done.stdout.decode()


@pytest.mark.parametrize(
    "chunks",
    [
        ["f(x=1): x".encode("utf-16-le")],
        [b"\xef\xbb\xbfcaf\xe9\n"],
        [b"a\x81\x8db"],
        ["θ\n".encode(), b"caf\xe9\n"],
        ["θ\nθ".encode()[:-1]],
    ],
)
def test_what_cannot_be_read_is_refused(chunks, caplog):
    with pytest.raises(revdiff.DataError, match=r"not a text file.*save it as UTF-8"):
        list(DecodedText(chunks, "f"))
    assert not caplog.records


def test_ascii_loads_no_library_to_decode_it():
    script = "import sys; from revdiff.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    arguments = [Path(__file__).parents[1] / "examples" / "decay.txt", "-", "f(σ=3): σ^2"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], input=b"g(x=1): x", capture_output=True)
    assert b"revdiff.files" in done.stdout.split() and b"bs4" not in done.stdout.split()
