"""The result file: reading it, and what its records add up to."""
