"""The parts of `franka_sim`: stand-ins for the Franka drivers, which follow their sources."""
