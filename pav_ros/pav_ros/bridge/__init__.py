"""Between PAV and a ros2_control driver."""
