"""Plays a bag into the RViz layout."""
