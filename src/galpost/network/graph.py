"""Running an exported network with ONNX Runtime.

A model's file holds its graph as JSON that can name standard operators and tensors of the same file, and
nothing else. The ONNX message is assembled from that here, so it can neither refer to external data nor
load an operator's code. The ``onnx`` package could assemble it, but takes half a second to import.
"""

import os
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

# By default ONNX Runtime reports to Microsoft. Only this, before it is imported, stops all of that.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

OPSET = 20
_IR_VERSION = 9
_TYPES = {"float32": 1, "int32": 6, "int64": 7, "bool": 9, "float64": 11}  # as onnx.proto numbers them


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, int | float | str | list[int]]


class Constant(NamedTuple):
    dtype: str
    shape: list[int]
    values: list[Any]


class Graph(NamedTuple):
    """A network's operations on one batch, without its weights.

    Attributes:
        inputs: The shape of each, by its name in `preparation.Inputs`.
        outputs: Their names.
        nodes: In an order in which they can run. They call the weights by their names in the file.
        constants: The other tensors that they use.
    """

    inputs: dict[str, list[int]]
    outputs: list[str]
    nodes: list[Node]
    constants: dict[str, Constant]


def session_for(graph: Graph, weights: Mapping[str, np.ndarray]) -> Any:
    """Return an ``InferenceSession`` that uses one thread, so that no result depends on their number."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its faults are raised, and need not be printed too
    try:
        return onnxruntime.InferenceSession(_model(graph, weights), options, ["CPUExecutionProvider"])
    except Exception as error:  # its exceptions share no other base
        raise ValueError(f"its graph is not valid ({str(error).splitlines()[0]})") from None


# The numbers below are those of the fields in onnx.proto.


def _model(graph: Graph, weights: Mapping[str, np.ndarray]) -> bytes:
    constants = {
        name: np.array(one.values, one.dtype).reshape(one.shape) for name, one in graph.constants.items()
    }
    body = _message(
        *((1, _node(node)) for node in graph.nodes),
        (2, "galpost"),
        *((5, _tensor(name, values)) for name, values in {**constants, **weights}.items()),
        *((11, _input(name, shape)) for name, shape in graph.inputs.items()),
        *((12, _message((1, name))) for name in graph.outputs),
    )
    return _message((1, _IR_VERSION), (7, body), (8, _message((2, OPSET))))


def _node(node: Node) -> bytes:
    return _message(
        *((1, name) for name in node.inputs),
        *((2, name) for name in node.outputs),
        (4, node.operator),
        *((5, _attribute(name, value)) for name, value in node.attributes.items()),
    )


def _attribute(name: str, value: int | float | str | list[int]) -> bytes:
    field, kind = {float: (2, 1), int: (3, 2), str: (4, 3), list: (8, 7)}[type(value)]
    return _message(
        (1, name), *((field, one) for one in (value if isinstance(value, list) else [value])), (20, kind)
    )


def _tensor(name: str, values: np.ndarray) -> bytes:
    return _message(
        *((1, side) for side in values.shape),
        (2, _TYPES[values.dtype.name]),
        (8, name),
        (9, values.tobytes()),
    )


def _input(name: str, shape: list[int]) -> bytes:
    sides = _message(*((1, _message((1, side))) for side in shape))
    return _message((1, name), (2, _message((1, _message((1, _TYPES["float32"]), (2, sides))))))


def _message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    """Encode a Protocol Buffers message."""
    parts: list[bytes] = []
    for number, value in fields:
        if isinstance(value, int):
            parts += _varint(number << 3), _varint(value % 2**64)
        elif isinstance(value, float):
            parts += _varint(number << 3 | 5), struct.pack("<f", value)
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += _varint(number << 3 | 2), _varint(len(content)), content
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
