"""Arms: their limits, kinematics and sensors."""
