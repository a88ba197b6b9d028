"""Records ordinary NumPy code as it runs, and differentiates it."""
