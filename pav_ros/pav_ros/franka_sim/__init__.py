"""A simulated Franka, behind stand-ins for the drivers that follow their sources."""
