"""The numbered chain of nodes, the table of operations, and rewrites of a chain."""

from revdiff.chain import ops

__all__ = ["ops"]
