from pathlib import Path

from revdiff.writers.reference import markdown_table


def test_the_function_reference_is_current():
    page = Path(__file__).parents[2].joinpath("docs", "functions.md").read_text(encoding="utf-8")
    assert page.endswith(markdown_table() + "\n"), "run python tools/function_reference.py"
