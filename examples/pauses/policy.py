"""One small policy for each task with pauses: `--policy python:examples/pauses/policy.py:box_close`.

Their network and inputs are those of the other Meta-World policies. `box_close.with_context` adds a context.
"""

from pathlib import Path

from examples.metaworld.policy import TaskPolicy


class PausingPolicy(TaskPolicy):
    def __init__(self, task: str) -> None:
        self.weights = Path(__file__).with_name(f"{task}.safetensors")


bin_picking = PausingPolicy("bin-picking")
box_close = PausingPolicy("box-close")
