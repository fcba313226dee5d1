"""What PAV asks of a simulator, and those of others that it can drive."""
