"""Small networks, written as ONNX graphs straight from their weights: in milliseconds, and without torch.

ONNX Runtime runs them. At this size, eager torch and NumPy spend most of their time between the operations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

from pav_core.verifier.runtime import onnx_wire
from pav_core.verifier.runtime.onnx_wire import Attribute

if TYPE_CHECKING:
    from torch.nn import Module

Weights = Mapping[str, NDArray[Any]]
"""By the names of torch's `state_dict`."""
GRAPH_ERRORS = (KeyError, ValueError, Fail, InvalidArgument, InvalidGraph)
"""What writing a graph from the weights of another network raises."""


def weights_of(module: "Module") -> dict[str, NDArray[Any]]:
    """A copy."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


class Program:
    """An ONNX model on one thread, so that its sums round the same however many cores there are."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Its errors come as exceptions too.
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._names = [given.name for given in self._session.get_inputs()]

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))


@dataclass(frozen=True)
class Value:
    """A tensor in a graph."""

    graph: "Graph"
    name: str

    def then(self, kind: str, *others: "Operand", **attributes: Attribute) -> "Value":
        """The ONNX operator `kind`, with this as its first input."""
        return self.graph.apply(kind, self, *others, **attributes)

    def __add__(self, other: "Operand") -> "Value":
        return self.then("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.then("Sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.then("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.then("Div", other)

    def __matmul__(self, other: "Operand") -> "Value":
        return self.then("MatMul", other)

    def reshape(self, *shape: int) -> "Value":
        return self.then("Reshape", shape)

    def transpose(self, *order: int) -> "Value":
        return self.then("Transpose", perm=order)

    def split(self, sizes: Sequence[int], axis: int) -> list["Value"]:
        return self.graph.apply_many("Split", [self, sizes], len(sizes), {"axis": axis})

    def linear(self, module: str) -> "Value":
        """The `nn.Linear` of that name, on (rows, features)."""
        return self.then("Gemm", *self.graph.parameters(module), transB=1)

    def layer_norm(self, module: str) -> "Value":
        return self.then("LayerNormalization", *self.graph.parameters(module), axis=-1)


Operand = Value | ArrayLike
"""Whatever is no `Value` becomes a constant: of float32, or of int64 if it holds integers."""


class Graph:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._numbers = count()
        self._inputs: list[bytes] = []
        self._nodes: list[bytes] = []
        self._tensors: list[bytes] = []
        self._parameters: dict[str, tuple[Value, Value]] = {}

    def input(self, *shape: int | str, dtype: DTypeLike = np.float32) -> Value:
        """The program's next argument. A size given as a name is free."""
        value = self._new_value()
        self._inputs.append(onnx_wire.value_info(value.name, dtype, shape))
        return value

    def constant(self, values: ArrayLike) -> Value:
        array, value = np.asarray(values), self._new_value()
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        self._tensors.append(onnx_wire.tensor(value.name, array))
        return value

    def parameters(self, module: str) -> tuple[Value, Value]:
        """The weight and the bias of a module, held once however often it is applied."""
        if module not in self._parameters:
            weight, bias = (self.constant(self.weights[f"{module}.{part}"]) for part in ("weight", "bias"))
            self._parameters[module] = weight, bias
        return self._parameters[module]

    def apply(self, kind: str, *operands: Operand, **attributes: Attribute) -> Value:
        return self.apply_many(kind, operands, 1, attributes)[0]

    def apply_many(
        self, kind: str, operands: Sequence[Operand], outputs: int, attributes: Mapping[str, Attribute]
    ) -> list[Value]:
        inputs = [(one if isinstance(one, Value) else self.constant(one)).name for one in operands]
        results = [self._new_value() for _ in range(outputs)]
        self._nodes.append(onnx_wire.node(kind, inputs, [result.name for result in results], attributes))
        return results

    def concat(self, operands: Sequence[Operand], axis: int) -> Value:
        return self.apply("Concat", *operands, axis=axis)

    def model(self, *outputs: Value) -> bytes:
        """The ONNX file that computes `outputs`, which hold float32."""
        results = [onnx_wire.value_info(output.name, np.float32) for output in outputs]
        return onnx_wire.model(self._nodes, self._tensors, self._inputs, results)

    def compile(self, *outputs: Value) -> Program:
        return Program(self.model(*outputs))

    def _new_value(self) -> Value:
        return Value(self, f"v{next(self._numbers)}")
