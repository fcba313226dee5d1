"""A small flow-matching policy for the simulated tasks."""
