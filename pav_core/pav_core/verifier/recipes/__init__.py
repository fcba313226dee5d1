"""Ways to train a verifier and to choose a horizon with it."""
