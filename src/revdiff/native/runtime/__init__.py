"""IR to a function that Python calls."""
