import os
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from revdiff.fitting.fit import fit_formula
from revdiff.fitting.request import Request
from revdiff.plots.fits import draw_fits
from revdiff.plots.function import draw_function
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


def drawn(model, data, **options):
    figure, workspace, request = Figure(), Workspace(), Request(**options)
    fitted = fit_formula(workspace.read_all(model), data, request, workspace.scope)
    draw_fits(figure, fitted, request)
    return figure.axes[0], fitted.fits


def legend(axes):
    return [line for text in axes.get_legend().get_texts() for line in text.get_text().split("\n")]


def test_a_fit_without_predictors_is_drawn_against_the_row():
    data, level, *_ = drawn("y(a=0): a", {"y": [1, 2, 6]})[0].lines
    assert_allclose(data.get_data(), [[0, 1, 2], [1, 2, 6]])
    assert_allclose(level.get_ydata(), 3)
    assert_allclose(level.get_xdata()[[0, -1]], [0, 2])


def test_the_band_is_the_one_that_is_predicted():
    axes, (fit,) = drawn("y = a*x + b", {"x": [0, 1, 2, 3], "y": [1, 2, 5, 6]}, ci=90, predict="x=3")
    edge = axes.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(edge[edge[:, 0] == 3, 1]), np.ravel(fit.predictions.confidence))
    assert legend(axes)[:4] == ["data", "fit", "90% confidence", "90% prediction"]


def test_with_several_predictors_the_legend_names_the_diagonal_and_counts_what_it_leaves_out():
    data = dict(zip("xzy", np.random.default_rng(0).normal(size=(3, 40)), strict=True))
    axes, _ = drawn(f"y(x, z, c={[0] * 14}): sum(c*sin(x*{list(range(1, 15))} + z))", data)
    assert legend(axes)[:2] == ["data", "data = fitted value"] and legend(axes)[-1] == "and 4 more"
    assert_allclose(*axes.lines[1].get_data())


def test_the_legend_of_many_outputs_counts_what_it_leaves_out():
    assert legend(panels(f"f(x): x*{list(range(15))}", 0, 1)[0])[-1] == "and 5 more"


@pytest.mark.parametrize("count", [3, 24])
def test_each_group_has_its_curve(count):
    x, labels = np.tile([1.0, 2, 3], count), np.repeat(np.arange(count), 3)
    data = {"x": x, "g": labels, "y": np.where(labels == 1, np.nan, x * labels + np.sin(7 * x))}
    axes, _ = drawn("y = a*x", data, by="g")
    if count == 3:
        assert legend(axes) == ["0", "2", "1 (failed)"]
    else:
        assert len(axes.collections[-1].get_segments()) == 23 and axes.texts[1].get_text() == "1 (failed)"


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
