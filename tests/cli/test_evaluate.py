"""The plain command, as a process."""

import csv
import errno
import io
import json
import signal
import subprocess
import sys

import pytest

from revdiff.cli.main import main

COMMAND = [sys.executable, "-m", "revdiff"]
BATCH = "# café\nsq(u): u²\n\nf(x=3, y=1 ± 0.5):\n    sq(x)\n    + y;\ng(x=1): sinn(x)\nf(x=4)\n"


def revdiff(*arguments, piped=b""):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=piped, capture_output=True)
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def records(output):
    return [json.loads(line, parse_constant=pytest.fail) for line in output.splitlines()]


def test_text():
    assert revdiff("f(x=3,y=5): x^2+2*sin(y)", "-2^2") == (
        0,
        "f = 7.08215145067372\ndf/dx = 6\ndf/dy = 0.567324370926452\n-4\n",
        "",
    )
    assert (
        revdiff("f(x=3,y=5): x*y/7", "--wrt", "y", "--digits", 3, "--hessian")[1]
        == "f = 2.14\ndf/dy = 0.429\nd2f/dy dy = 0\n"
    )


def test_an_error():
    expected = (
        "error: unknown function 'sinn'; did you mean 'sin'?\n  f(x=2): 3*x + sinn(x)\n                ^^^^\n"
    )
    assert revdiff("f(x=2): 3*x + sinn(x)") == (1, "", expected)


def test_classic():
    text = "f(x1=2,x2=5):ln(x1)+x1*x2-sin(x2)"
    assert revdiff(text, "--format", "classic")[1] == "val = 11.6521\nf-PDF@x1 = 5.5\nf-PDF@x2 = 1.71634\n"
    assert (
        revdiff(text, "--format=classic", "--digits=2")[1]
        == "val = 11.65\nf-PDF@x1 = 5.50\nf-PDF@x2 = 1.72\n"
    )


def test_json_is_strict():
    status, output, errors = revdiff("f(x=0, y=0.1): sqrt(x) + y*3", "--format", "json", "--mode", "forward")
    (record,) = records(output)
    assert status == 0
    assert record.pop("notes")[0] in errors
    assert record == {
        "name": "f",
        "line": 1,
        "point": {"x": 0, "y": 0.1},
        "value": 0.1 * 3,
        "grad": {"x": "inf", "y": 3},
    }


def test_csv_has_a_row_for_each_number():
    output = revdiff("f(x=[1, 2]): sum(x^2)/3", "g(y=2): y", "--format", "csv")[1]
    rows = [
        (row["name"], row["quantity"], float(row["value"])) for row in csv.DictReader(output.splitlines())
    ]
    assert rows == [
        ("f", "value", 5 / 3),
        ("f", "df/dx[0]", 2 / 3),
        ("f", "df/dx[1]", 4 / 3),
        ("g", "value", 2),
        ("g", "dg/dy", 1),
    ]


@pytest.mark.parametrize(
    ("how", "encoding"),
    [
        ("file", "utf-8"),
        ("-f", "utf-8-sig"),
        ("file", "utf-16"),
        ("file", "cp1252"),
        ("pipe", "utf-8"),
        ("pipe", "utf-16"),
    ],
)
def test_a_bad_line_costs_no_other(tmp_path, how, encoding):
    path = tmp_path / "batch.txt"
    path.write_text(BATCH, encoding, newline="\r\n")
    arguments = {"file": [path], "-f": ["-f", path], "pipe": []}[how]
    status, output, errors = revdiff(*arguments, "--format", "json", piped=path.read_bytes())
    assert status == 1
    assert [(one["line"], one.get("value"), one.get("sigma")) for one in records(output)] == [
        (4, 10, 0.5),
        (7, None, None),
        (8, 17, 0.5),
    ]
    assert ("line 7: " if how == "pipe" else "batch.txt:7: ") in errors


def test_a_long_batch_prints_the_same_from_one_process_or_several(tmp_path, monkeypatch):
    lines = [f"f(x={i % 50}): 1e0g(x)/abs(x - 7) + abs(x)" for i in range(700)]
    (tmp_path / "long.txt").write_text("\n".join(["g(u): u", *lines, "g(u): 2u", *lines, "g(u): +", *lines]))
    several = revdiff(tmp_path / "long.txt", "--format", "csv")
    monkeypatch.setenv("REVDIFF_THREADS", "1")
    assert several == revdiff(tmp_path / "long.txt", "--format", "csv")
    assert several[1].count("\n") == 1 + 2 * 2 * (700 - 14)


def test_a_failed_definition_leaves_its_name_undefined():
    output = revdiff("--format", "json", piped=b"f(x): x\nf(x): x +\ng(x=1): f(x)")[1]
    assert "'f' is not defined, since its definition failed on line 2" in records(output)[1]["error"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["f(x): x^2"], 1, "as in f(x=1)"),
        ([], 1, "there is no formula"),
        (["missing.txt"], 1, "no such file"),
        ([r"C:\a.txt"], 1, "no such file"),
        ([r"d:\Program Files (x86)\model"], 1, "no such file"),
        (["C:/data/a.txt"], 1, "no such file"),
        ([r"\\server\share$\model"], 1, "no such file"),
        ([r"..\model"], 1, "no such file"),
        ([r"f:\frac{1}{2}"], 1, "not LaTeX"),
        (["-f", "/"], 1, "cannot read /"),
        (["explian", "1"], 2, "did you mean 'explain'"),
        (["f(x=1): x", "--wrt", "y"], 1, "no parameter 'y'"),
        (["1", "--digits", "-1"], 2, "whole number"),
        (["1", "--nothing"], 2, "usage"),
        (["f(x=2): x^3", "--check"], 0, "check passed"),
        (["f(x=0): abs(x) + floor(x)", "--check"], 0, "check passed"),
    ],
)
def test_status_and_message(arguments, status, message):
    done = revdiff(*arguments)
    assert done[0] == status
    assert message in done[2]


def test_results_stream_and_ctrl_c_is_quiet():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, text=True, **pipes) as process:
        for text, answer in (("1 + 1", "2"), ("(2 *\n  3)", "6")):
            print(text, file=process.stdin, flush=True)
            assert process.stdout.readline().strip() == answer
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "")


def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "long.txt").write_text("f(x=1): x/3\n" * 20_000)
    with subprocess.Popen(
        [*COMMAND, tmp_path / "long.txt"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-8-sig"])
def test_a_pipe_and_a_file_take_the_same_encodings(tmp_path, encoding):
    batch = "f(é=3 ± 0.5): é²\n".encode(encoding)
    (tmp_path / "batch.txt").write_bytes(batch)
    expected = (0, "f = 9.0 ± 3.0\ndf/dé = 6\nshare of é = 100%\n", "")
    assert revdiff(piped=batch) == revdiff(tmp_path / "batch.txt") == expected


def test_a_repeated_wrt_adds_to_the_first():
    assert (
        revdiff("f(x=1, y=2, z=3): x*y*z", "--wrt", "x", "--wrt", "z")[1] == "f = 6\ndf/dx = 6\ndf/dz = 2\n"
    )


def test_rounded_json_stays_strict_at_the_largest_double():
    (record,) = records(revdiff(repr(sys.float_info.max), "--format", "json", "--digits", 3)[1])
    assert record["value"] == sys.float_info.max


def test_a_misplaced_command_or_file_is_wrong_usage(tmp_path):
    status, out, err = revdiff("--digits", 3, "explain", "f(x=1): x")
    assert (status, out) == (2, "") and "the command comes first" in err
    (tmp_path / "model.txt").write_text("f(x=1): x")
    status, out, err = revdiff("derive", tmp_path / "model.txt")
    assert (status, out) == (2, "") and "write -f before it" in err


def test_killing_a_long_batch_leaves_no_traceback_from_its_workers(tmp_path):
    (tmp_path / "long.txt").write_text("f(x=1): sin(x)*x\n" * 20_000)
    command = [*COMMAND, tmp_path / "long.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.communicate(timeout=60)[1] == b""


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve"],
        ["solve", "f(x=1): x^2-2"],
        ["run", "f(x=1): x^2-2", "--for", "x"],
        ["find-root", "f(x=1): x^2-2"],
        ["--format", "json", "solve", "f(x=1): x^2-2"],
        ["f(x=1): x^2-2", "solve"],
    ],
)
def test_an_unknown_command_gives_no_result(arguments):
    status, out, err = revdiff(*arguments)
    assert (status, out) == (2, "") and "is not a command" in err and "derive, export" in err


def test_a_word_may_be_a_constant_or_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "solve").write_text("1 + 1")
    assert revdiff("solve", "pi", "e-e", "--digits", 3) == (0, "2\n3.14\n0\n", "")


@pytest.mark.parametrize(("platform", "status", "is_quiet"), [("win32", 141, True), ("linux", 1, False)])
def test_on_windows_a_closed_pipe_is_an_invalid_argument(tmp_path, monkeypatch, platform, status, is_quiet):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    assert main(["1"]) == 0  # So that no module is loaded for the wrong platform.
    with Closed(open(tmp_path / "out", "wb")) as out, monkeypatch.context() as patch:
        for name, value in (("platform", platform), ("stdout", out), ("stderr", err := io.StringIO())):
            patch.setattr(sys, name, value)
        assert main(["1"]) == status
    assert (not err.getvalue()) == is_quiet
