"""PAV's ROS 2 nodes: each turns messages into calls of `pav_core` and back."""
