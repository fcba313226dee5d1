"""Benchmarks: each figure beside its baseline, from one interleaved run."""
