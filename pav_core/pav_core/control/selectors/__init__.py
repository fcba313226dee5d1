"""Rules that choose how many actions of a chunk to execute."""
