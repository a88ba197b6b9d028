"""Chain to text: formulas, LaTeX, C, Python and graphs."""
