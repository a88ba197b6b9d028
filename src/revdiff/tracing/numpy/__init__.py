"""What the functions of NumPy and SciPy mean for traced values."""
