"""The parts of the executor node."""
