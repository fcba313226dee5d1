"""The parts of `franka_bridge`."""
