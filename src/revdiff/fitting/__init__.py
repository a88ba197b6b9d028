"""`fit` and `minimize`."""
