import shutil
from xml.etree import ElementTree

import pytest

from revdiff.cli.main import main
from tests.writers.corpus import output

FORMULA = "f(x=3, y=5): a = x*y; a*a"
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def test_mermaid_has_values_adjoints_and_an_edge_for_each_use():
    lines = output("graph", FORMULA).splitlines()
    assert lines[0] == "flowchart BT"
    assert '  v2("a: v2 = v0*v1<br/>value 15<br/>adjoint 30"):::operation' in lines
    assert lines.count('  v2 -->|"× 15"| v3') == 2


def test_names_and_operators_are_not_markup():
    text = output("graph", "end(_a_=1, graph=2): _a_ < graph")
    assert "v0 = #95;a#95;" in text and "v0 #60; v1" in text


@needs_dot
def test_graphviz_draws_the_labels_as_text(tmp_path):
    path = tmp_path / "g.svg"
    assert output("graph", "node(θ=[1, 2], edge=2): sum(θ*(edge > 1)) # \x01", "-o", str(path)) == ""
    texts = {element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}
    assert {"v0 = θ", "v1 = edge", "v3 = v1 > v2", "value [1, 2]", "adjoint [1, 1]"} <= texts


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("g.dot", b"digraph"),
        ("g.mmd", b"flowchart"),
        ("g.md", b"```mermaid"),
        pytest.param("g.png", b"\x89PNG", marks=needs_dot),
    ],
)
def test_the_file_name_chooses_the_format(name, start, tmp_path):
    output("graph", FORMULA, "-o", str(tmp_path / name))
    assert (tmp_path / name).read_bytes().startswith(start)


def test_without_graphviz_it_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["graph", FORMULA, "-o", str(tmp_path / "g.svg")]) == 1
    assert "install Graphviz" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_huge_picture_is_refused(tmp_path, capsys):
    assert main(["graph", "f(x=1): " + "x+" * 1100 + "x", "-o", str(tmp_path / "g.svg")]) == 1
    assert "limit of 1,000" in capsys.readouterr().err


@pytest.mark.parametrize("options", [["-o", "g.bmp"], ["-o", "g.svg", "--format", "mermaid"]])
def test_wrong_usage(options):
    with pytest.raises(SystemExit, match="2"):
        main(["graph", FORMULA, *options])
