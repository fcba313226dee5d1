"""Shows the running episode in RViz."""
