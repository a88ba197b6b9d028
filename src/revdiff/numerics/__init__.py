"""Roots, integrals and differential equations: their rules, and their methods as loops on the algebra."""
