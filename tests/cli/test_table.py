import io
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pexpect
import polars as pl
import pytest
from numpy.testing import assert_allclose

from revdiff.data import reader as data
from revdiff.data import rowwise
from tests.commands import AS_PROCESS, run

PRODUCT = "f(x, y): x*y"
MORE_THAN_A_CHUNK = b"x,y\n" + b"1.5,2.5\n" * 600_000


@pytest.fixture(autouse=True)
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("points.csv").write_text('id,x,y\n007,1.50,2\n"a, b",3,-4\n')


def files():
    return sorted(path.name for path in Path().iterdir())


def test_input_columns_are_unchanged_and_written_values_are_noted():
    assert run("table", "f(x, y=9, k=2): k*x*y", "points.csv") == (
        0,
        'id,x,y,f,df/dx,df/dy,df/dk\n007,1.50,2,6.0,4.0,3.0,3.0\n"a, b",3,-4,-24.0,-8.0,6.0,-12.0\n',
        "note: there is no column 'k', so k = 2 on every row\n",
    )


def test_rows_without_a_result_keep_their_place_and_are_counted():
    Path("gaps.csv").write_text("n,x\na,1\nb,\nc,-1\nd,0\n")
    status, out, err = run("table", "f(x): ln(x)", "gaps.csv")
    assert (status, out.splitlines()[1:]) == (0, ["a,1,0.0,1.0", "b,,,", "c,-1,NaN,NaN", "d,0,-inf,inf"])
    assert "1 row with an empty cell" in err
    assert "2 rows with a NaN or infinite result; the first is row 4, where f is NaN because of ln(-1)" in err


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["f(x, y): x/y/7", "--wrt", "y", "--digits", 3], ["f,df/dy", "0.107,-0.0536"]),
        (["f(t): t^2", "--column", "t=3"], ["f,df/dt", "4.0,4.0"]),
        (["g(x): [x, x^2]"], ["g[0],dg[0]/dx,g[1],dg[1]/dx", "1.5,1.0,2.25,3.0"]),
        (["p(x, c=[1, 2]): c[0] + c[1]*x", "--wrt", "c"], ["p,dp/dc[0],dp/dc[1]", "4.0,1.0,1.5"]),
        (["f(x=0 ± 1.5, k=2 ± 8/3): k*x", "--wrt", "x"], ["f,df/dx,sigma(f)", "3.0,2.0,5.0"]),
    ],
)
def test_result_columns(arguments, lines):
    out = run("table", *arguments, "points.csv").out
    assert [line.split(",", 3)[3] for line in out.splitlines()[:2]] == lines


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.parquet"])
@pytest.mark.parametrize("source", ["many.csv", "many.parquet"])
def test_many_blocks_on_native_code_match_numpy(monkeypatch, source, output):
    monkeypatch.setattr(data, "_CHUNK_BYTES", 4096)
    monkeypatch.setattr(data, "_PARQUET_CELLS", 300)
    monkeypatch.setattr(rowwise, "_NATIVE_WORK", 100)
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    getattr(pl.DataFrame({"x": x, "y": y}), f"write_{source[5:]}")(source)
    assert run("table", "f(x, y): x^2 + 2*sin(y)", source, "-o", output) == (0, "", "")
    separator = "\t" if output == "out.tsv" else ","
    table = pl.read_parquet(output) if output == "out.parquet" else pl.read_csv(output, separator=separator)
    assert table.columns == ["x", "y", "f", "df/dx", "df/dy"]
    expected = [x, y, x**2 + 2 * np.sin(y), 2 * x, 2 * np.cos(y)]
    assert_allclose(table.cast(pl.Float64).to_numpy().T, expected, atol=1e-14)


def test_parquet_text_stays_text_in_a_spreadsheet():
    pl.DataFrame({"=n": ["=1+1", "-5", "@a", None], "x": [1, 2, 3, 4]}).write_parquet("typed.parquet")
    _, out, err = run("table", "f(x): x", "typed.parquet")
    assert "2 rows with text that a spreadsheet would run as a formula, which gains a leading '" in err
    assert [line.split(",")[0] for line in out.splitlines()] == ["'=n", "'=1+1", "-5", "'@a", ""]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_late_error_leaves_the_old_output(monkeypatch, output):
    monkeypatch.setattr(data, "_CHUNK_BYTES", 64)
    Path("points.csv").write_text("x,y\n" + "1,2\n" * 100 + "1,two\n")
    Path(output).write_text("old")
    status, _, err = run("table", PRODUCT, "points.csv", "-o", output)
    assert status == 1 and "points.csv, row 102, column 'y'" in err
    assert Path(output).read_text() == "old" and files() == [output, "points.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([PRODUCT, "points.csv", "-o", "./points.csv"], "is an input"),
        ([PRODUCT, "points.csv", "-o", "out.xlsx"], "does not write .xlsx"),
        ([PRODUCT, "absent.csv"], "cannot read absent.csv"),
        (["y(x): x", "points.csv"], "already has a column 'y'"),
        (["f(q=1): q", "points.csv"], "no column 'q'"),
        (["f(x): x - mean(x)", "points.csv"], "one row at a time"),
        (["2 + 2", "points.csv"], "needs parameters"),
    ],
)
def test_refusals_write_nothing(arguments, message):
    status, out, err = run("table", *arguments)
    assert (status, out, files()) == (1, "", ["points.csv"]) and message in err


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_standard_input_and_a_formula_file(monkeypatch, kind):
    getattr(pl.DataFrame({"x": [3], "y": [4]}), f"write_{kind}")("piped")
    Path("model.txt").write_text("sq(u): u*u\nf(x, y): sq(x)*y\n")
    with open("piped", "rb") as file:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file))
        assert run("table", "-f", "model.txt").out == "x,y,f,df/dx,df/dy\n3,4,36.0,24.0,9.0\n"


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_or_kill_leaves_no_file(output, ending):
    command = [*AS_PROCESS, "table", PRODUCT, "-o", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(MORE_THAN_A_CHUNK)  # Returns once the first block is done.
        process.send_signal(ending)
        assert process.communicate(timeout=60) == (None, b"")
    assert (process.returncode, files()) == (128 + ending, ["points.csv"])


def test_a_closed_pipe_ends_it_quietly():
    Path("points.csv").write_bytes(MORE_THAN_A_CHUNK)
    command = [*AS_PROCESS, "table", PRODUCT, "points.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"x,y,f,df/dx,df/dy\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    child = pexpect.spawn(AS_PROCESS[0], [*AS_PROCESS[1:], "table", PRODUCT, "points.csv", "-o", "out.csv"])
    assert b"2 rows" in child.read()
    child.close()


def test_a_formula_in_a_text_file_stays_text_too():
    Path("notes.csv").write_text("@n;x\n-1,5;-1\n=1+2;2\n;3\n")
    status, out, err = run("table", "f(x): x", "notes.csv")
    assert (status, out.splitlines()[:3]) == (0, ["'@n,x,f,df/dx", '"-1,5",-1,-1.0,1.0', "'=1+2,2,2.0,1.0"])
    assert err == (
        "note: 1 row with text that a spreadsheet would run as a formula, which gains a leading '; "
        "the first is row 3\n"
    )


def test_digits_round_numbers_of_any_size_and_keep_gaps():
    cells = ["6.62607e-34", "1.380649e-23", "6.02214e23", "1.2345e-300", "", "inf"]
    Path("sizes.csv").write_text("n,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    lines = run("table", "f(x): x", "sizes.csv", "--digits", 3, "--wrt", "").out.splitlines()[1:]
    results = [line.split(",")[2] for line in lines]
    assert [x and float(x) for x in results] == [6.63e-34, 1.38e-23, 6.02e23, 1.23e-300, "", np.inf]


def test_a_written_value_that_gives_way_to_another_letter_case_is_noted():
    _, out, err = run("table", "f(x, Y=9): x*Y", "points.csv")
    assert out.splitlines()[1] == "007,1.50,2,3.0,2.0,1.5" and "'Y' takes the column 'y'" in err


def test_repeated_titles_can_be_written_to_parquet():
    Path("points.csv").write_text("t,x,t,y\n0,1,0,2\n")
    assert run("table", PRODUCT, "points.csv", "-o", "out.parquet").status == 0
    assert pl.read_parquet("out.parquet").columns[:5] == ["t", "x", "t (column 3)", "y", "f"]


@pytest.mark.parametrize("start", ["x^3", "x\x01", "xÚ", "(µ/ý"])
@pytest.mark.parametrize("separator", [",", " "])
def test_no_block_is_taken_for_compressed_data(monkeypatch, start, separator):
    monkeypatch.setattr(data, "_CHUNK_BYTES", 64)
    Path("points.csv").write_text(f"name{separator}x\n" + f"{start}a{separator}1\n" * 700, "utf-8")
    out = run("table", "f(x): 2*x", "points.csv", "--digits", 3).out
    assert out.split("\n")[1:-1] == [f"{start}a,1,2.0,2.0"] * 700
