"""Sends one goal from a terminal."""
