"""Dense layers and convolutions, as one kernel that reads its inputs where they lie, and their activation.

BLAS would need each convolution's windows copied out, and the weights rearranged at every call, which is
slower. Its rounding may also depend on a row's place and on the number of threads.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ..core.jit import kernel

# A tile's sums fill twelve vector registers, and the smallest processors have sixteen.
_LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
_ROWS, _VECTORS = 6, 2
_COLUMNS = _VECTORS * _LANES
_BLOCK = 16 * _ROWS  # rows whose inputs stay in the cache while every panel of weights passes over them
_NODES = (1 + np.cos(np.linspace(0, np.pi, 32))) / 2
_POWER_OF_TWO = tuple(np.polyfit(_NODES, 2**_NODES, 5).round(9).astype("f4"))  # right to 1e-7 between 0 and 1


class Layer:
    """Weights of shape ``(outputs, inputs)``, or ``(outputs, channels, height, width)``, and their bias."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None) -> None:
        self._shape, count = weight.shape, len(weight)
        table = np.zeros((math.ceil(count / _COLUMNS) * _COLUMNS, 1 + weight[0].size), np.float32)
        table[:count, 0] = 0 if bias is None else bias
        table[:count, 1:] = np.moveaxis(weight, 1, -1).reshape(count, -1)
        panels = table.reshape(-1, _COLUMNS, table.shape[1]).mT
        self._panels = _aligned(panels.shape)
        self._panels[:] = panels

    def linear(self, values: np.ndarray) -> np.ndarray:
        (rows, inputs), (_, expected) = values.shape, self._shape
        if inputs != expected:
            raise ValueError(f"a layer takes {expected} values, and is given {inputs}")
        return self._apply(values, np.arange(rows) * inputs, np.arange(inputs))

    def convolve(self, maps: np.ndarray, stride: Sequence[int], padding: Sequence[int]) -> np.ndarray:
        """As PyTorch's ``conv2d``. The result's channels are second in its shape, but last in memory."""
        (count, _, height, width), (_, channels, tall, wide), (top, left) = maps.shape, self._shape, padding
        if min(stride) < 1:
            raise ValueError("a convolution's stride is not positive")
        padded = np.zeros_like(maps, np.float32, shape=(count, channels, height + 2 * top, width + 2 * left))
        padded[:, :, top : top + height, left : left + width] = maps
        by_map, by_channel, by_row, by_column = (
            np.arange(side) * (step // 4) for side, step in zip(padded.shape, padded.strides, strict=True)
        )
        taps = sum(np.ix_(by_row[range(tall)], by_column[range(wide)], by_channel))
        starts = sum(
            np.ix_(by_map, by_row[: 1 - tall or None : stride[0]], by_column[: 1 - wide or None : stride[1]])
        )
        result = self._apply(padded.ravel("K"), np.ravel(starts), np.ravel(taps))
        return result.reshape(*np.shape(starts), -1).transpose(0, 3, 1, 2)

    def _apply(self, values: np.ndarray, starts: np.ndarray, taps: np.ndarray) -> np.ndarray:
        """Return, for each start, the bias plus the weighted sum of the values at ``start + taps``."""
        whole = np.concatenate([starts, starts[-1:].repeat(-len(starts) % _ROWS)])
        result = _aligned((len(whole), len(self._panels) * _COLUMNS))
        _multiply(np.ascontiguousarray(values, np.float32).ravel(), whole, taps, self._panels, result)
        return result[: len(starts), : self._shape[0]]


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    store = np.empty(math.prod(shape) + 16, np.float32)
    return store[-store.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def silu(values: np.ndarray) -> np.ndarray:
    """Return ``x / (1 + exp(-x))``, with the layout in memory that the values have."""
    order = np.argsort(values.strides)[::-1]
    ordered = np.ascontiguousarray(values.transpose(order))
    result = np.empty_like(ordered)
    _silu(ordered.ravel(), result.ravel())
    return result.transpose(order.argsort())


@kernel
def _silu(values: np.ndarray, result: np.ndarray) -> None:
    """Loops that call `math.exp` are not vectorised, so it is put together from its exponent's bits."""
    for index in range(len(values)):
        value = values[index]
        power = min(max(value * np.float32(-1 / math.log(2)), np.float32(-100)), np.float32(100))
        whole = np.floor(power)
        fraction = np.float32(0)
        for term in _POWER_OF_TWO:
            fraction = fraction * (power - whole) + term
        scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        result[index] = value / (np.float32(1) + fraction * scale)


@kernel
def _multiply(
    values: np.ndarray, starts: np.ndarray, taps: np.ndarray, panels: np.ndarray, result: np.ndarray
) -> None:
    for first in range(0, len(starts), _BLOCK):
        for panel in range(len(panels)):
            for row in range(first, min(first + _BLOCK, len(starts)), _ROWS):
                _tile(values, starts, taps, panels, result, panel, row)  # type: ignore[call-arg]


@intrinsic
def _tile(_: Any, values: Any, starts: Any, taps: Any, panels: Any, result: Any, panel: Any, row: Any) -> Any:
    """Fill in `_ROWS` rows of one panel's columns. Numba has no vector type, so this is written for LLVM."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[:5], arguments, strict=False)
        values, starts, taps, panels, result = (
            context.make_array(kind)(context, builder, array) for kind, array in arrays
        )
        panel, row = arguments[5:]
        vector, number = ir.VectorType(ir.FloatType(), _LANES), row.type
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)

        def moved(pointer: Any, count: Any, step: Any = number(1)) -> Any:  # noqa: B008
            return builder.gep(pointer, [builder.mul(count, step)])

        def vectors(pointer: Any) -> list[Any]:
            pointer = builder.bitcast(pointer, vector.as_pointer())
            return [moved(pointer, number(index)) for index in range(_VECTORS)]

        rows = [builder.add(row, number(index)) for index in range(_ROWS)]
        windows = [moved(values.data, builder.load(moved(starts.data, one))) for one in rows]
        bias = moved(
            panels.data, builder.mul(panel, builder.extract_value(panels.shape, 1)), number(_COLUMNS)
        )
        sums = [
            [cgutils.alloca_once_value(builder, builder.load(one)) for one in vectors(bias)] for _ in rows
        ]
        # Successive tiles take turns to fetch the halves of the next panel, which would otherwise stall.
        half = builder.and_(builder.udiv(row, number(_ROWS)), number(1))
        ahead = moved(
            moved(bias, taps.nitems, number(_COLUMNS)), builder.mul(half, taps.nitems), number(_LANES)
        )
        with cgutils.for_range(builder, taps.nitems) as loop:
            tap = builder.load(moved(taps.data, loop.index))
            line = moved(bias, builder.add(loop.index, number(1)), number(_COLUMNS))
            weights = [builder.load(one) for one in vectors(line)]
            _prefetch(builder, moved(ahead, loop.index, number(_LANES)))
            for window, totals in zip(windows, sums, strict=True):
                value = builder.insert_element(vector(None), builder.load(moved(window, tap)), number(0))
                spread = builder.shuffle_vector(value, value, first_lane)
                for weight, total in zip(weights, totals, strict=True):
                    product = builder.fmul(spread, weight, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        corner, width = moved(result.data, panel, number(_COLUMNS)), builder.extract_value(result.shape, 1)
        for one, totals in zip(rows, sums, strict=True):
            for total, place in zip(totals, vectors(moved(corner, one, width)), strict=True):
                builder.store(builder.load(total), place)

    return types.void(values, starts, taps, panels, result, panel, row), generate


def _prefetch(builder: Any, pointer: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, word(0), word(2), word(1)])  # to read, into the second cache, as data
