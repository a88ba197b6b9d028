"""Passes from a chain to a chain."""
