"""Runs a chain on floats or NumPy arrays, and says which node is to blame."""
