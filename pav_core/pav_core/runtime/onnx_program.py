"""A torch module, compiled for ONNX Runtime. With small networks, eager torch is mostly overhead."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import onnxruntime
import torch
from numpy.typing import NDArray


class OnnxProgram:
    """`module`'s forward pass on one thread, for inputs with the shapes and types of `examples`."""

    def __init__(self, module: torch.nn.Module, examples: tuple[torch.Tensor, ...]) -> None:
        self._names = names = [f"input{index}" for index in range(len(examples))]
        model = io.BytesIO()
        with warnings.catch_warnings():
            # Tracing is several times quicker than torch.export. Its warnings say that shapes become fixed.
            warnings.simplefilter("ignore")
            torch.onnx.export(module, examples, model, input_names=names, opset_version=20, dynamo=False)  # type: ignore[arg-type]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model.getvalue(), options, ["CPUExecutionProvider"])

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))
