import cProfile

import pytest

from revdiff.cli.main import main
from tests.writers.corpus import output


def test_the_subject_of_a_file_is_its_last_definition(tmp_path):
    path = tmp_path / "batch.txt"
    path.write_text("sq(u): u*u\nf(x, y): y*sq(x)\n1 + 1\n")
    assert output("derive", "-f", str(path), "--wrt", "x") == "df/dx = 2*x*y\n"


def test_a_point_where_tidying_fails_gets_guards_and_a_note(capsys):
    assert main(["derive", "f(x=[0, 0]): norm(x)"]) == 0
    captured = capsys.readouterr()
    assert captured.out == "df/dx = where(x == 0, 0, x/norm(x))\n"
    assert "guarded" in captured.err


def test_a_point_outside_the_domain_does_not_matter():
    assert output("derive", "f(x=-1): ln(x)") == "df/dx = 1/x\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1 + 2"], "no parameter to differentiate in"),
        (["f(A, x): A @ x"], "unless its value is an array"),
        (["f(x): x", "--wrt", "y"], "no parameter 'y'"),
    ],
)
def test_errors(arguments, message, capsys):
    assert main(["derive", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_greek_letters_inside_a_name_are_latex_commands():
    latex = output("derive", "f(Δt, x): Δt*x", "--wrt", "x", "--format", "latex")
    assert latex.isascii() and r"&= {\Delta t}" in latex


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize(
    "command", [[], ["derive"], ["derive", "--guarded"], ["explain"], ["export", "--lang", "c"]], ids=str
)
def test_the_work_grows_as_the_arguments_of_an_extremum_do(name, command):
    def calls(count):
        formula = f"f(x=1): {name}({', '.join(f'x*{n}' for n in range(count))})"
        with cProfile.Profile() as profile:
            output(*command, formula)
        return sum(entry.callcount for entry in profile.getstats())

    calls(3)  # Loads the modules.
    assert calls(400) < 4.5 * calls(100)
