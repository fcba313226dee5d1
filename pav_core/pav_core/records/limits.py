"""The largest sizes that PAV takes."""

MAX_CHUNK_LENGTH = 500
"""Actions that a policy may propose."""
MAX_TRAINING_CHUNK_LENGTH = 1000
MAX_CONTEXT_DIM = 65_536
MAX_ACTION_DIM = 64
MAX_STRIDE = 100
