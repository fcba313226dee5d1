"""Between PAV and a Franka driver."""
