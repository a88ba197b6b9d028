"""Rewrites the table that ends docs/functions.md, from the table of operations."""

from pathlib import Path

from revdiff.writers.reference import markdown_table

if __name__ == "__main__":
    page, table = Path(__file__).parents[1] / "docs" / "functions.md", markdown_table()
    introduction = page.read_text(encoding="utf-8").partition(table.partition("\n")[0])[0]
    page.write_text(f"{introduction}{table}\n", encoding="utf-8")
