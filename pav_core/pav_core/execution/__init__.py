"""The episode loop, and its drivers."""
