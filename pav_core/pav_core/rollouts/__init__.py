"""Recorded episodes: bags, labels, importers and training arrays."""
