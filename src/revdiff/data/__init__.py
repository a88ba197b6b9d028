"""Data files, and a formula on each of their rows."""
