"""How the nodes are started together."""
