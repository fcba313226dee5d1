"""Runs episodes and homing on the arm."""
