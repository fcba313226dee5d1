"""The few messages of ONNX's file format that a `Graph` needs, as protobuf bytes.

The `onnx` package builds the same, but importing it takes longer than all else before a first decision.
The field numbers are those of onnx.proto.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Attribute = int | Sequence[int]

OPSET = 20
_IR_VERSION = 9
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int64": 7, "bool": 9}
_INT, _INTS = 2, 7


def element_type(dtype: DTypeLike) -> int:
    return _ELEMENT_TYPES[np.dtype(dtype).name]


def tensor(name: str, values: NDArray[Any]) -> bytes:
    dims = [(1, size) for size in values.shape]
    return _message(*dims, (2, element_type(values.dtype)), (8, name), (9, values.tobytes()))


def node(
    kind: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Mapping[str, Attribute]
) -> bytes:
    return _message(
        *((1, name) for name in inputs),
        *((2, name) for name in outputs),
        (4, kind),
        *((5, _attribute(name, value)) for name, value in attributes.items()),
    )


def value_info(name: str, dtype: DTypeLike, shape: Sequence[int | str] | None = None) -> bytes:
    """A size given as a name is free. Without `shape`, the runtime infers it."""
    fields: list[tuple[int, int | bytes]] = [(1, element_type(dtype))]
    if shape is not None:
        dims = (_message((2 if isinstance(size, str) else 1, size)) for size in shape)
        fields.append((2, _message(*((1, dim) for dim in dims))))
    return _message((1, name), (2, _message((1, _message(*fields)))))


def model(
    nodes: Iterable[bytes], tensors: Iterable[bytes], inputs: Iterable[bytes], outputs: Iterable[bytes]
) -> bytes:
    groups = {1: nodes, 2: [b"pav"], 5: tensors, 11: inputs, 12: outputs}
    graph = _message(*((number, part) for number, parts in groups.items() for part in parts))
    return _message((1, _IR_VERSION), (7, graph), (8, _message((2, OPSET))))


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, int):
        return _message((1, name), (3, value), (20, _INT))
    return _message((1, name), *((8, one) for one in value), (20, _INTS))


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value % 2**64)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    """Seven bits a byte, the lowest first. The top bit says that more follow."""
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
