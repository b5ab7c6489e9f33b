"""A network as a list of operations, and running that list without PyTorch.

A model's file holds the list as JSON. It can name the operations below and the file's own tensors, and
nothing else, so loading a model runs no code and reads no other file.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .layers import Layer, silu


class Node(NamedTuple):
    """One operation. Each string among its arguments is a tensor's name."""

    operation: str
    arguments: list[Any]
    outputs: list[str]


class Constant(NamedTuple):
    shape: list[int]
    values: list[bool] | list[float]


class Graph(NamedTuple):
    """A network's operations on any number of galaxies, without its weights.

    Attributes:
        inputs: One galaxy's shape for each, by its name in `preparation.Inputs`.
        outputs: For the name of each, its tensor's.
        nodes: In an order in which they can run. They call the weights by their names in the file.
        constants: The other tensors that they use.
    """

    inputs: dict[str, list[int]]
    outputs: dict[str, str]
    nodes: list[Node]
    constants: dict[str, Constant]


def _layer_norm(x: np.ndarray, shape: list[int], weight: Any, bias: Any, epsilon: float, *_: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * (np.square(centred).mean(-1, keepdims=True) + epsilon) ** -0.5 * weight + bias


# They have the names and the arguments of PyTorch's own, as far as the networks use those.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in ("abs", "exp", "log", "reciprocal", "sinh", "sqrt", "square", "tanh")
    },
    "add": lambda x, y, alpha: x + y,
    "sub": lambda x, y, alpha: x - y,
    "rsub": lambda x, y, alpha: y - x,
    "mul": np.multiply,
    "div": np.divide,
    "pow": lambda x, y: x**y,
    "copysign": np.copysign,
    "clamp": np.clip,
    "clamp_min": np.maximum,
    "where": np.where,
    "float": lambda x: x.astype(np.float32, copy=False),
    "double": lambda x: x.astype(np.float64, copy=False),
    "matmul": np.matmul,
    "sum": lambda x, axes, keep, _: x.sum(tuple(axes), keepdims=keep),
    "diff": lambda x, order, axis, *_: np.diff(x, order, axis),
    "linalg_vector_norm": lambda x, order, axes, keep, _: np.linalg.norm(x, order, tuple(axes), keep),
    "silu": silu,
    "softplus": lambda x, beta, _: np.logaddexp(0, beta * x) / beta,
    "log_softmax": lambda x, axis, _: x - np.logaddexp.reduce(x, axis, keepdims=True),
    "layer_norm": _layer_norm,
    "linear": lambda x, layer: layer.linear(x),
    "conv2d": lambda x, layer, stride, padding, *_: layer.convolve(x, stride, padding),
    "reshape": np.reshape,
    "expand_as": lambda x, other: np.broadcast_to(x, other.shape),
    "permute": np.transpose,
    "mT": np.matrix_transpose,
    "flip": np.flip,
    "select": lambda x, axis, index: x.take(index, axis),
    "slice": lambda x, axis, *ends: x.swapaxes(0, axis)[slice(*ends)].swapaxes(0, axis),
    "cat": np.concatenate,
    "stack": np.stack,
    "unbind": lambda x, axis: list(np.moveaxis(x, axis, 0)),
    "chunk": np.split,
    "split_with_sizes": lambda x, sizes, axis: np.split(x, np.cumsum(sizes[:-1]), axis),
}


class Program:
    """A graph with its weights. All that depends on the weights alone is worked out once."""

    def __init__(self, graph: Graph, weights: Mapping[str, np.ndarray]) -> None:
        self._outputs = graph.outputs
        self._nodes: list[Node] = []
        self._known: dict[str, Any] = dict(weights)
        for name, (shape, values) in graph.constants.items():
            constant = np.reshape(values, shape)
            self._known[name] = constant if constant.dtype == bool else constant.astype(np.float32)
        try:
            for node in graph.nodes:
                self._add(node)
            needed = {name for node in self._nodes for name in _names(node.arguments)}
            self._known = {name: value for name, value in self._known.items() if name in needed}
            last_uses = {name: node for node in self._nodes for name in _names(node.arguments)}
            self._spent = [
                {name for name in _names(node.arguments) if last_uses[name] is node}
                - {*graph.outputs.values()}
                for node in self._nodes
            ]
            self({name: np.zeros((1, *shape), np.float32) for name, shape in graph.inputs.items()})
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, MemoryError) as error:
            raise ValueError(f"its graph is not valid ({error!r})") from None

    def _add(self, node: Node) -> None:
        if node.operation in ("linear", "conv2d"):
            x, weight, bias, *rest = node.arguments
            name = f"layer of {node.outputs[0]}"
            self._known[name] = Layer(*_resolved([weight, bias], self._known))
            node = node._replace(arguments=[x, name, *rest])
        if all(name in self._known for name in _names(node.arguments)):
            _run(node, self._known)
        else:
            self._nodes.append(node)

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        tensors = {**self._known, **inputs}
        with np.errstate(all="ignore"):
            for node, spent in zip(self._nodes, self._spent, strict=True):
                _run(node, tensors)
                for name in spent:  # so that its memory is used again while it is in the processor's cache
                    del tensors[name]
        return {name: tensors[own] for name, own in self._outputs.items()}


def _run(node: Node, tensors: dict[str, Any]) -> None:
    result = OPERATIONS[node.operation](*_resolved(node.arguments, tensors))
    tensors.update(zip(node.outputs, result if isinstance(result, list) else [result], strict=True))


def _resolved(arguments: list[Any], tensors: Mapping[str, Any]) -> list[Any]:
    return [
        tensors[one] if isinstance(one, str) else _resolved(one, tensors) if isinstance(one, list) else one
        for one in arguments
    ]


def _names(arguments: list[Any]) -> Iterator[str]:
    for one in arguments:
        yield from _names(one) if isinstance(one, list) else [one] if isinstance(one, str) else []
