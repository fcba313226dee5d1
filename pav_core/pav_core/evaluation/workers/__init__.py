"""Many episodes, in processes or on a cluster."""
