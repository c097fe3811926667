"""Reads Lockstep's result files: reports, imports, comparisons and expectations."""
