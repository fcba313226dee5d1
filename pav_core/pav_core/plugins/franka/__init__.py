"""Simulated Franka tasks, a small policy and its verifier. They plug in as a user's own would."""
