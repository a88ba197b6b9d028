"""A formula's derivatives for people to read, step by step or as formulas and code."""
