"""Work on data: tables, fits, minima and plots."""
