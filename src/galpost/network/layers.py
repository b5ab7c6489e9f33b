"""Dense layers and convolutions, as one kernel that reads its inputs where they lie, and their activation.

BLAS would need each convolution's windows copied out, and the weights rearranged at every call, which is
slower. Its rounding may also depend on a row's place and on the number of threads.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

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


class _Sums(NamedTuple):
    """Outputs that use the same weights: the bias plus the weighted values at ``start + taps``.

    Attributes:
        starts: For each, in a multiple of `_ROWS`.
        places: The row of the result for each.
        panels: The bias and then each tap's weights, for `_COLUMNS` outputs at a time.
    """

    starts: np.ndarray
    places: np.ndarray
    taps: np.ndarray
    panels: np.ndarray


class Layer:
    """Weights of shape ``(outputs, inputs)``, or ``(outputs, channels, height, width)``, and their bias."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None) -> None:
        self._shape, count = (*weight.shape, 1, 1)[:4], len(weight)
        table = np.zeros((math.ceil(count / _COLUMNS) * _COLUMNS, 1 + weight[0].size), np.float32)
        table[:count, 0] = 0 if bias is None else bias
        table[:count, 1:] = np.moveaxis(weight, 1, -1).reshape(count, -1)
        self._whole = _aligned_copy(table.reshape(-1, _COLUMNS, table.shape[1]).mT)
        self._plan, self._panels = lru_cache(4)(self._make_plan), cache(self._make_panels)

    def linear(self, values: np.ndarray) -> np.ndarray:
        return self.convolve(values[:, :, None, None], (1, 1), (0, 0))[:, :, 0, 0]

    def convolve(self, maps: np.ndarray, stride: Sequence[int], padding: Sequence[int]) -> np.ndarray:
        """As PyTorch's ``conv2d``. The result's channels are second in its shape, but last in memory."""
        outputs, channels = self._shape[:2]
        if maps.shape[1] != channels:
            raise ValueError(f"a layer takes {channels} values, and is given {maps.shape[1]}")
        if maps.dtype != np.float32 or not maps.transpose(np.argsort(maps.strides)).flags.f_contiguous:
            maps = np.ascontiguousarray(maps, np.float32)
        shape, groups = self._plan(maps.shape, maps.strides, *stride, *padding)
        result = _aligned((math.prod(shape), len(self._whole) * _COLUMNS))
        for group in groups:
            _multiply(maps.ravel("K"), *group, result)
        return result[:, :outputs].reshape(*shape, outputs).transpose(0, 3, 1, 2)

    def _make_plan(
        self, shape: tuple[int, ...], strides: tuple[int, ...], *settings: int
    ) -> tuple[tuple[int, ...], list[_Sums]]:
        """Group the outputs by the part of the weights that falls on the map, so that padding is no work."""
        by_map, by_channel, by_row, by_column = (step // 4 for step in strides)
        (tall, down), (wide, across) = map(_overlaps, shape[2:], self._shape[2:], settings[:2], settings[2:])
        maps, channels, groups = np.arange(shape[0]), np.arange(shape[1]), []
        for (ys, rows), (xs, columns) in product(down.items(), across.items()):
            (y, top), (x, left) = np.transpose(rows), np.transpose(columns)
            starts = np.ravel(sum(np.ix_(maps * by_map, top * by_row, left * by_column)))
            places = np.ravel(sum(np.ix_(maps * tall * wide, y * wide, x)))
            down_taps, across_taps = np.arange(len(ys)) * by_row, np.arange(len(xs)) * by_column
            taps = np.ravel(sum(np.ix_(down_taps, across_taps, channels * by_channel)))
            whole = np.arange(math.ceil(len(starts) / _ROWS) * _ROWS).clip(max=len(starts) - 1)
            groups.append(_Sums(starts[whole], places[whole], taps, self._panels(ys, xs)))
        return (shape[0], tall, wide), groups

    def _make_panels(self, ys: range, xs: range) -> np.ndarray:
        _, channels, tall, wide = self._shape
        if (len(ys), len(xs)) == (tall, wide):
            return self._whole
        lines = 1 + np.arange(tall * wide * channels).reshape(tall, wide, channels)
        return _aligned_copy(self._whole[:, np.append(0, lines[ys.start : ys.stop, xs.start : xs.stop])])


def _overlaps(side: int, size: int, stride: int, padding: int) -> tuple[int, dict[range, list[Any]]]:
    """Count the outputs along an axis, and list each one's index and first input by its weights."""
    firsts, found = range(-padding, side + padding - size + 1, stride), defaultdict(list)
    if stride < 1 or not firsts:
        raise ValueError("a convolution's stride or size does not suit its map")
    for index, first in enumerate(firsts):
        found[range(max(-first, 0), max(min(side - first, size), 0))].append((index, max(first, 0)))
    return len(firsts), found


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    store = np.empty(math.prod(shape) + 16, np.float32)
    return store[-store.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _aligned_copy(values: np.ndarray) -> np.ndarray:
    copy = _aligned(values.shape)
    copy[:] = values
    return copy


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
    values: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    taps: np.ndarray,
    panels: np.ndarray,
    result: np.ndarray,
) -> None:
    for first in range(0, len(starts), _BLOCK):
        for panel in range(len(panels)):
            for row in range(first, min(first + _BLOCK, len(starts)), _ROWS):
                _tile((values, starts, places, taps, panels, result), panel, row)  # type: ignore[call-arg]


@intrinsic
def _tile(_: Any, arrays: Any, panel: Any, row: Any) -> Any:
    """Fill in `_ROWS` rows of one panel's columns. Numba has no vector type, so this is written for LLVM."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, starts, places, taps, panels, result = (
            context.make_array(kind)(context, builder, builder.extract_value(arguments[0], index))
            for index, kind in enumerate(signature.args[0])
        )
        panel, row = arguments[1:]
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
                    term = builder.fmul(spread, weight, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        corner, width = moved(result.data, panel, number(_COLUMNS)), builder.extract_value(result.shape, 1)
        for one, totals in zip(rows, sums, strict=True):
            line = moved(corner, builder.load(moved(places.data, one)), width)
            for total, place in zip(totals, vectors(line), strict=True):
                builder.store(builder.load(total), place)

    return types.void(arrays, panel, row), generate


def _prefetch(builder: Any, pointer: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, word(0), word(2), word(1)])  # to read, into the second cache, as data
