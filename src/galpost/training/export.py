"""Tracing a PyTorch network into the graph that predicts without PyTorch."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.cutout import Cutout
from ..network.engines import stacked
from ..network.graph import OPSET, Constant, Graph, Node
from .architecture import Network, Output


def named_outputs(output: Output) -> dict[str, Tensor]:
    """Return the tensors of a named tuple, and of those within it, by their fields' names."""
    found: dict[str, Tensor] = {}
    for name, value in output._asdict().items():
        if value is not None:
            found |= {name: value} if isinstance(value, Tensor) else named_outputs(value)
    return found


def trace(network: Network, bands: int) -> Graph:
    """Return the graph of `Network.posterior`. It does not depend on the weights' values."""
    image = np.random.default_rng(0).standard_normal((bands, 32, 32), np.float32)
    example = network.prepare(Cutout(image=image, mask=np.isnan(image), x=16, y=16, pixel_scale=1))
    arrays = stacked([example] * network.settings.batch_size, network.input_names)
    inputs = dict(zip(network.input_names, map(torch.from_numpy, arrays), strict=True))
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    function, arguments = _Weightless(network).eval(), (weights, list(inputs.values()))
    outputs = list(function(*arguments))

    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it reports each of torchvision's operators as missing
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program: Any = torch.onnx.export(
                function, arguments, input_names=[*weights, *inputs], output_names=outputs,
                opset_version=OPSET, dynamo=True, verbose=False,
            )  # fmt: skip
    finally:
        logger.setLevel(level)
    graph = program.model.graph
    return Graph(
        {name: list(tensor.shape) for name, tensor in inputs.items()},
        outputs,
        [_node(node) for node in graph if node.op_type != "Constant"],
        _constants(graph),
    )


class _Weightless(nn.Module):
    """Takes the weights as arguments, so that the exporter cannot fold copies of them into the graph."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._held = (_Posterior(network),)  # in a tuple, since a child's weights would be exported

    def forward(self, weights: dict[str, Tensor], inputs: list[Tensor]) -> dict[str, Tensor]:
        named = {f"network.{name}": tensor for name, tensor in weights.items()}
        return named_outputs(torch.func.functional_call(self._held[0], named, tuple(inputs)))


class _Posterior(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Output:
        return self.network.posterior(*inputs)


def _node(node: Any) -> Node:
    kinds = {attribute.type.name for attribute in node.attributes.values()}
    if node.domain or kinds - {"INT", "FLOAT", "STRING", "INTS"}:
        raise NotImplementedError(f"A model's file cannot hold the operation {node}.")
    attributes = {
        name: list(one.value) if one.type.name == "INTS" else one.value
        for name, one in node.attributes.items()
    }
    inputs, outputs = ([value.name if value else "" for value in end] for end in (node.inputs, node.outputs))
    return Node(node.op_type, inputs, outputs, attributes)


def _constants(graph: Any) -> dict[str, Constant]:
    from onnx_ir.convenience import get_const_tensor

    values = [
        *graph.initializers.values(),
        *(node.outputs[0] for node in graph if node.op_type == "Constant"),
    ]
    arrays = {value.name: np.asarray(get_const_tensor(value)) for value in values}
    return {
        name: Constant(one.dtype.name, list(one.shape), one.ravel().tolist()) for name, one in arrays.items()
    }
