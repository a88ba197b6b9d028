import pytest

from revdiff.cli.main import main
from tests.writers.corpus import output


@pytest.mark.parametrize(
    ("arguments", "signature"),
    [
        (["f(x, y): x*y"], "double f(double x, double y, double *grad)"),
        (["f(grad, y1, θ): grad"], "double f(double grad_, double y1_, double theta, double *grad)"),
        (
            ["g(x=[1, 2]): 2*x", "--hessian"],
            "void g(const double *x, double *value, double *grad, double *hess)",
        ),
    ],
)
def test_c_signatures(arguments, signature):
    assert signature in output("export", *arguments, "--lang", "c").splitlines()


def test_the_opening_comment_gives_the_formula_the_layout_and_the_flags():
    comment, rest = output("export", "sq(u): u*u\nother(u): u\nf(x): sq(x)", "--lang", "c").split("*/", 1)
    assert all(part in comment for part in ("sq(u): u*u", "f(x): sq(x)", "grad[1]", "-ffp-contract=off"))
    assert "other" not in comment and rest.count("#include") == 1


def test_the_file_name_chooses_the_language_and_an_input_is_never_replaced(tmp_path, capsys):
    source, target = tmp_path / "in.py", tmp_path / "out.py"
    source.write_text("f(x): x^2")
    output("export", "-f", str(source), "-o", str(target))
    assert "def f(x):" in target.read_text()
    assert main(["export", "-f", str(source), "-o", str(source)]) == 1
    assert "is an input" in capsys.readouterr().err and source.read_text() == "f(x): x^2"


def test_a_language_is_needed():
    with pytest.raises(SystemExit, match="2"):
        main(["export", "f(x): x"])


def test_arrays_too_large_to_write_out_are_refused(capsys):
    assert main(["export", f"f(x={list(range(500))}): sum(outer(x, x))", "--lang", "c"]) == 1
    assert "limit" in capsys.readouterr().err


def test_a_dash_is_standard_output_and_a_folder_is_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "double f(double x" in output("export", "f(x): x", "--lang", "c", "-o", "-")
    assert main(["export", "f(x): x", "--lang", "c", "-o", "code/"]) == 1
    assert "give a file's name" in capsys.readouterr().err and not list(tmp_path.iterdir())
