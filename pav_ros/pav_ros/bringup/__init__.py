"""Starts the nodes where `ros2 launch` is not installed."""
