"""Paired runs, statistics, diagnostics and the report."""
