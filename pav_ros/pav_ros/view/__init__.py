"""What an operator sees of an episode: the scene, its markers and the video."""
