"""Recorded episodes: bags, labels and training sets."""
