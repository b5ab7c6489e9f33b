"""Recording a PyTorch network as the graph that predicts without PyTorch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from ..core.cutout import Cutout
from ..network.engines import stacked
from ..network.graph import OPERATIONS, Constant, Graph, Node, Program
from .architecture import Network, Output

_RESHAPES = {"contiguous", "flatten", "reshape", "unflatten", "unsqueeze", "view", "view_as"}


def named_outputs(output: Output) -> dict[str, Tensor]:
    """Return the tensors of a named tuple, and of those within it, by their fields' names."""
    found: dict[str, Tensor] = {}
    for name, value in output._asdict().items():
        if value is not None:
            found |= {name: value} if isinstance(value, Tensor) else named_outputs(value)
    return found


def trace(network: Network, bands: int) -> Graph:
    """Return the graph of `Network.posterior`, once it is seen to give the same results for more galaxies."""
    images = np.random.default_rng(0).standard_normal((2, bands, 32, 32), np.float32)
    examples = [
        network.prepare(Cutout(image=image, mask=np.isnan(image), x=16, y=16, pixel_scale=1))
        for image in images
    ]
    arrays = dict(zip(network.input_names, stacked(examples, network.input_names), strict=True))
    weights = network.state_dict(keep_vars=True)
    with torch.inference_mode():
        both = {name: torch.tensor(one, device=network.target_shift.device) for name, one in arrays.items()}
        expected, first = named_outputs(network.posterior(**both)), {name: both[name][:1] for name in both}
        with _Recorder(weights | first) as recorder:
            outputs = named_outputs(network.posterior(**first))
    graph = Graph(
        {name: list(one.shape[1:]) for name, one in arrays.items()},
        {name: recorder.name_of(tensor) for name, tensor in outputs.items()},
        recorder.nodes,
        recorder.constants,
    )
    found = Program(graph, {name: one.detach().cpu().numpy() for name, one in weights.items()})(arrays)
    for name, tensor in expected.items():
        np.testing.assert_allclose(found[name], tensor.cpu(), rtol=0.02, atol=0.02, err_msg=name)
    return graph


class _Recorder(TorchDispatchMode):
    """Notes each operation on the given tensors and on what comes of them. All else is a constant."""

    def __init__(self, given: dict[str, Tensor]) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.constants: dict[str, Constant] = {}
        self._names = {tensor: name for name, tensor in given.items()}

    def name_of(self, tensor: Tensor) -> str:
        if tensor not in self._names:
            name = f"constant {len(self.constants)}"
            self.constants[name] = Constant(list(tensor.shape), tensor.flatten().tolist())
            return name
        return self._names[tensor]

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, operation = function(*args, **(kwargs or {})), function.overloadpacket.__name__
        if result is args[0] or not any(
            isinstance(x, Tensor) and x in self._names for x in tree_leaves(args)
        ):
            return result
        left_out = function._schema.arguments[len(args) :]
        arguments = [*args, *((kwargs or {}).get(one.name, one.default_value) for one in left_out)]
        if operation in _RESHAPES:
            operation, arguments = "reshape", [args[0], [-1, *result.shape[1:]]]
        elif operation == "to":
            operation, arguments = {torch.float32: "float", torch.float64: "double"}[result.dtype], [args[0]]
        if operation not in OPERATIONS:
            raise NotImplementedError(f"Add {function} to the operations that a model's file can hold.")
        arguments = tree_map(lambda x: self.name_of(x) if isinstance(x, Tensor) else x, arguments)
        made = {one: f"{operation} {len(self.nodes)}.{part}" for part, one in enumerate(tree_leaves(result))}
        self._names |= made
        self.nodes.append(Node(operation, arguments, list(made.values())))
        return result
