"""The verifier: network, losses, recipes, training and checkpoints."""
