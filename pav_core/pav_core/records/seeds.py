"""The benchmark's scene seeds. No two purposes share one."""

DEMONSTRATION = range(4_000_000, 5_000_000)
TRAINING = range(0, 1_000_000)
TUNING = range(1_000_000, 2_000_000)
REPORTING = range(2_000_000, 3_000_000)
