"""Chain to loops."""
