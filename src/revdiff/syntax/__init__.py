"""Text to syntax tree to chain."""
