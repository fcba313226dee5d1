"""Generates the manual's reference pages."""
