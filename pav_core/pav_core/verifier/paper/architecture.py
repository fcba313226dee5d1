"""The sizes of the paper's network (its Table 7), for code that must not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass

from pav_core.records.arrays import Floats

LATENT_DIM = 128
HIDDEN_DIM = 192
PROJECTOR_DIM = 256

Weights = Mapping[str, Floats]
"""By the names of torch's `state_dict`."""
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Architecture:
    context_dim: int
    action_dim: int
    stride: int
    offsets: bool = False
    """Whether joint targets enter as offsets from the current joints."""
    direct: bool = False
    """The paper's Direct ablation: a block is scored from the present latent and the actions so far."""
    tasks: int = 0
    """Rows of the task embedding; 0 without one."""

    def shapes(self) -> Shapes:
        """Of every weight of the network."""
        return (
            self.predictor_shapes()
            | head_shapes("local_verifier", LATENT_DIM, HIDDEN_DIM, 1)
            | head_shapes("completion_head", LATENT_DIM, LATENT_DIM, 1)
        )

    def predictor_shapes(self) -> Shapes:
        context, action, gates = self.context_dim, self.action_dim, 3 * HIDDEN_DIM
        shapes: Shapes = {
            "context_scale.mean": (context,),
            "context_scale.deviation": (context,),
            "action_scale.mean": (action,),
            "action_scale.deviation": (action,),
            **head_shapes("projector", context, PROJECTOR_DIM, LATENT_DIM),
            **head_shapes("action_encoder", self.stride * action, LATENT_DIM, LATENT_DIM),
            "transition.weight_ih": (gates, 2 * LATENT_DIM),
            "transition.weight_hh": (gates, HIDDEN_DIM),
            "transition.bias_ih": (gates,),
            "transition.bias_hh": (gates,),
            **head_shapes("update", HIDDEN_DIM, HIDDEN_DIM, LATENT_DIM),
            **({"task_embedding": (self.tasks, LATENT_DIM)} if self.tasks else {}),
        }
        return {f"predictor.{name}": shape for name, shape in shapes.items()}


def linear_shapes(module: str, inputs: int, outputs: int) -> Shapes:
    return {f"{module}.weight": (outputs, inputs), f"{module}.bias": (outputs,)}


def head_shapes(module: str, inputs: int, hidden: int, outputs: int) -> Shapes:
    """Of LayerNorm, Linear, GELU, Linear."""
    norm: Shapes = {f"{module}.0.weight": (inputs,), f"{module}.0.bias": (inputs,)}
    return norm | linear_shapes(f"{module}.1", inputs, hidden) | linear_shapes(f"{module}.3", hidden, outputs)
