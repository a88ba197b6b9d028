"""revdiff: a compiler for formulas, with reverse-mode differentiation."""

__version__ = "0.1.0"
