"""Plays a ros2_control driver of any arm, for rehearsals and tests."""
