"""The cut and the alarm, which can watch any selector."""
