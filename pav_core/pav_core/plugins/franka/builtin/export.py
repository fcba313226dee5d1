"""Exports the three passes of `FlowNetwork` to graphs/, from where the policy runs them without torch.

After a change to the network, run `python -m pav_core.plugins.franka.builtin.export`. The graphs hold no
weights, only their names, so they serve every policy that `pav rebuild` makes.
"""

import io
import json
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from pav_core.plugins.franka.builtin.inputs import PIXELS, PROPRIOCEPTION, tokenise
from pav_core.plugins.franka.builtin.network import Condition, FlowNetwork
from pav_core.plugins.franka.builtin.programs import GRAPHS
from pav_core.plugins.franka.builtin.sizes import ACTION_DIM, CHUNK_LENGTH, CONTEXT_DIM, EXPERT_WIDTH
from pav_core.plugins.franka.builtin.training import shipped_network
from pav_core.records.observation import CAMERAS


class _Context(FlowNetwork):
    def forward(self, thumbnails: Tensor, prompt: Tensor, proprioception: Tensor) -> Tensor:
        return self.context(thumbnails[None], prompt[None], proprioception[None])[0]


class _Condition(FlowNetwork):
    def forward(self, context: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.condition(context[None]))


class _Denoise(FlowNetwork):
    def forward(self, tokens: Tensor, draft: Tensor, noisy: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        clean, attentions = self.denoise(Condition(tokens, draft), noisy, time.expand(noisy.shape[0], 1, 1))
        return clean, torch.cat(attentions).mean(dim=(0, 1))


def export(folder: Path = GRAPHS) -> None:
    chunk = torch.zeros(1, CHUNK_LENGTH, ACTION_DIM)
    pictures = torch.zeros(len(CAMERAS), PIXELS, PIXELS, 3, dtype=torch.uint8)
    prompt = torch.from_numpy(tokenise("press the button"))
    tokens = torch.zeros(1, CHUNK_LENGTH, EXPERT_WIDTH)
    passes: dict[str, tuple[nn.Module, dict[str, Tensor]]] = {
        "context": (
            _Context(),
            {"thumbnails": pictures, "prompt": prompt, "proprioception": torch.zeros(PROPRIOCEPTION)},
        ),
        "condition": (_Condition(), {"context": torch.zeros(CONTEXT_DIM)}),
        "denoise": (
            _Denoise(),
            {"tokens": tokens, "guess": chunk.clone(), "noisy": chunk, "time": torch.ones(())},
        ),
    }
    # Trained weights, because the exporter merges those that are equal, such as an untrained network's norms.
    weights = shipped_network().state_dict()
    for name, (module, examples) in passes.items():
        module.load_state_dict(weights)
        exported = io.BytesIO()
        with warnings.catch_warnings():
            # The benchmarks were frozen with the tracing exporter. It warns that sizes become fixed.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                module,
                tuple(examples.values()),
                exported,  # type: ignore[arg-type]
                input_names=list(examples),
                opset_version=20,
                dynamo=False,
                do_constant_folding=False,
                dynamic_axes={"noisy": {0: "chunks"}} if "noisy" in examples else None,
            )
        model = onnx.load_from_string(exported.getvalue())
        used = [tensor for tensor in model.graph.initializer if tensor.name in weights]
        for tensor in used:
            onnx.external_data_helper.set_external_data(tensor, "given at run time")
            tensor.ClearField("raw_data")
        (folder / f"{name}.json").write_text(json.dumps([tensor.name for tensor in used], indent=1) + "\n")
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    export()
