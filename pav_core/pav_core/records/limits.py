"""The largest sizes that PAV takes."""

from pav_core.records.errors import PavError

MAX_CHUNK_LENGTH = 500
"""Actions that a policy may propose."""
MAX_TRAINING_CHUNK_LENGTH = 1000
"""Actions in a chunk that a stored verifier may have been trained on."""
MAX_CONTEXT_DIM = 65_536
MAX_ACTION_DIM = 64
MAX_STRIDE = 100
MAX_STATE_DIM = MAX_CONTEXT_DIM

_LIMITS = {
    "context width": (MAX_CONTEXT_DIM, "Pool the context over its tokens"),
    "state width": (MAX_STATE_DIM, "Give a vector as the state, and pictures as images"),
    "action width": (MAX_ACTION_DIM, "Give the chunk as one row for each step"),
    "chunk length": (MAX_CHUNK_LENGTH, "Keep only the start of each chunk"),
    "stride": (MAX_STRIDE, "Choose a stride in that range"),
}


def check_size(name: str, size: int) -> None:
    """`name` is context width, state width, action width, chunk length or stride."""
    limit, remedy = _LIMITS[name]
    if not 1 <= size <= limit:
        raise PavError(f"The {name} is {size:,}, outside 1 to {limit:,}", remedy)
