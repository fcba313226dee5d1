"""The episode loop and what keeps the arm safe."""
