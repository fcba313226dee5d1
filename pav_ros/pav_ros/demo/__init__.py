"""One simulated episode, with a video."""
