"""Writes the reference pages from the sources."""
