"""Judgements that a run cannot make alone: against an earlier run, and against a site's figures."""
