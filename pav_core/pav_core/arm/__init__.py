"""Arms: their descriptions, safe motion, and the episode loop in real time."""
