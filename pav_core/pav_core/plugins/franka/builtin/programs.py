"""The passes of `FlowNetwork` on ONNX Runtime, which needs no torch and is several times as fast."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

GRAPHS = Path(__file__).with_name("graphs")
"""What `export` wrote: NAME.onnx for each pass, and in NAME.json the names of the weights that it reads."""
WRONG_WEIGHTS = (KeyError, ValueError, Fail, InvalidArgument, InvalidGraph)
"""What a `Program` raises for the weights of another network."""

Weights = Mapping[str, NDArray[Any]]
"""By the names of torch's `state_dict`."""


class Program:
    """One pass, on one thread, so that its sums round the same however many cores there are."""

    def __init__(
        self, name: Literal["context", "condition", "denoise"], weights: Weights, chunks: int = 1
    ) -> None:
        """`chunks` is how many are denoised at once. With every size known, the runtime fuses more."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Its errors come as exceptions too.
        options.add_free_dimension_override_by_name("chunks", chunks)
        names = json.loads((GRAPHS / f"{name}.json").read_bytes())
        self._weights = [
            onnxruntime.OrtValue.ortvalue_from_numpy(weights[one].astype(np.float32)) for one in names
        ]
        options.add_external_initializers(names, self._weights)
        graph = (GRAPHS / f"{name}.onnx").read_bytes()
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self._session.run(None, dict(zip(self._inputs, inputs, strict=True))))
