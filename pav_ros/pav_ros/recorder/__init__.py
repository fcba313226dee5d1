"""Writes one bag an episode."""
