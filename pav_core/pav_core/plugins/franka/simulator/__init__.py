"""A Franka at a table, in MuJoCo."""
