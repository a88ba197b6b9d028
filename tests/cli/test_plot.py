import os
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from revdiff.fitting.fit import fit_problem
from revdiff.fitting.fit_problem import Problem
from revdiff.plots import draw_fit, draw_function
from revdiff.workspace import Workspace
from tests.commands import AS_PROCESS, run


def panels(text, low, high):
    figure = Figure()
    draw_function(figure, Workspace().read_all(text), "x", low, high)
    return figure.axes


def test_it_draws_the_function_the_tangent_and_the_derivative():
    top, bottom = panels("f(x=2, k=3): k*x^2", 0, 5)
    x, y = top.lines[0].get_data()
    assert_allclose(
        [y, top.lines[1].get_ydata(), bottom.lines[0].get_ydata()], [3 * x**2, 12 * x - 12, 6 * x]
    )


@pytest.mark.parametrize(
    ("body", "gaps"), [("tan(x)", [np.pi / 2]), ("floor(x)", [1, 2]), ("abs(x - 1)", [])]
)
def test_the_line_breaks_at_poles_and_jumps_only(body, gaps):
    top, _ = panels(f"f(x): {body}", 0.1, 2.9)
    x, y = top.lines[0].get_data()
    assert_allclose(x[np.isnan(y)], gaps, atol=0.01)
    assert max(map(abs, top.get_ylim())) < 50


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.SVG", b"<?xml")])
def test_the_name_gives_the_format(tmp_path, name, start):
    status, _, err = run("plot", "_g(x=0): [sqrt(x), x]", "--over", "x=-1:2*pi", "-o", tmp_path / name)
    assert status == 0 and "no tangent" in err
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("formula", "over", "name", "status", "message"),
    [
        ("f(x=1): ln(-x)", "x=1:3", "p.png", 1, "ln(-2)"),
        ("f(x=1): x", "t=0:1", "p.png", 1, "no parameter 't'"),
        ("f(x, k): k*x", "x=0:1", "p.png", 1, "'k' has no value"),
        ("f(x=[1, 2]): sum(x)", "x=0:1", "p.png", 1, "is an array"),
        ("f(x=1): x", "x=0:1", "p.txt", 1, "end its name with .png"),
        ("f(x=1): x", "x=1:0", "p.png", 2, "the lower first"),
    ],
)
def test_refusals_leave_no_file(tmp_path, formula, over, name, status, message):
    outcome = run("plot", formula, "--over", over, "-o", tmp_path / name)
    assert outcome.status == status and message in outcome.err and not list(tmp_path.iterdir())


def test_a_fit_without_predictors_is_drawn_against_the_row():
    figure, problem = Figure(), Problem(Workspace().read_all("y(a=0): a"), {"y": [1, 2, 6]})
    draw_fit(figure, problem, fit_problem(problem))
    data, level = figure.axes[0].lines
    assert_allclose(data.get_data(), [[0, 1, 2], [1, 2, 6]])
    assert_allclose(level.get_data(), [[0, 2], [3, 3]])


def test_a_home_that_cannot_be_written_adds_no_message(tmp_path):
    (home := tmp_path / "file").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "MPL"))}
    command = [*AS_PROCESS, "plot", "f(x=1): x", "--over", "x=0:2", "-o", tmp_path / "p.svg"]
    done = subprocess.run(command, env=environment | {"HOME": str(home)}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_control_characters_leave_an_svg_well_formed(tmp_path):
    data, path = tmp_path / "data.csv", tmp_path / "p.svg"
    data.write_text("x (\x01m),y (\x1b-->)\n1,2\n2,4.1\n3,5.9\n")
    for arguments, label in (
        (["plot", "f(x=1): x # a\x01b\x1b \uffff -->", "--over", "x=0:2", "-o", path], "# a b"),
        (["fit", "y(x, a=1): a*x", data, "--column", "x=1", "--column", "y=2", "--plot", path], "x ( m)"),
    ):
        assert run(*arguments).status == 0
        assert ElementTree.parse(path).getroot().tag.endswith("svg") and label in path.read_text("utf-8")
