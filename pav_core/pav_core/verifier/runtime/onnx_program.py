"""Any torch module, exported for ONNX Runtime. That takes seconds, so PAV's own networks use `Graph`."""

import torch

from pav_core.verifier.runtime.graph import Program


class OnnxProgram(Program):
    """`module`'s forward pass on one thread, for inputs with the shapes and types of `examples`."""

    def __init__(self, module: torch.nn.Module, examples: tuple[torch.Tensor, ...]) -> None:
        exported = torch.onnx.export(module, examples, opset_version=20, dynamo=True, verbose=False)
        assert exported is not None
        super().__init__(exported.model_proto.SerializeToString())
