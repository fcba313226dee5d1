"""Paired runs, statistics, tuning and the report."""
