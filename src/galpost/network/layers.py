"""A network's dense layers and convolutions, and their activation."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..core.exponential import exponential
from ..core.jit import kernel
from ..core.products import COLUMNS, aligned, in_whole_tiles, multiply


class _Sums(NamedTuple):
    """Outputs that use the same weights, as `multiply` takes them."""

    starts: np.ndarray
    places: np.ndarray
    taps: np.ndarray
    panels: np.ndarray


class Layer:
    """Weights of shape ``(outputs, inputs)``, or ``(outputs, channels, height, width)``, and their bias."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None) -> None:
        self._shape, count = (*weight.shape, 1, 1)[:4], len(weight)
        table = np.zeros((math.ceil(count / COLUMNS) * COLUMNS, 1 + weight[0].size), np.float32)
        table[:count, 0] = 0 if bias is None else bias
        table[:count, 1:] = np.moveaxis(weight, 1, -1).reshape(count, -1)
        self._whole = _aligned_copy(table.reshape(-1, COLUMNS, table.shape[1]).mT)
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
        result = aligned(math.prod(shape), len(self._whole) * COLUMNS)
        for group in groups:
            multiply(maps.ravel("K"), *group, result)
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
            whole = in_whole_tiles(len(starts))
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
    if stride < 1 or padding > side or not firsts:
        raise ValueError("a convolution's stride, padding or size does not suit its map")
    for index, first in enumerate(firsts):
        found[range(max(-first, 0), max(min(side - first, size), 0))].append((index, max(first, 0)))
    return len(firsts), found


def _aligned_copy(values: np.ndarray) -> np.ndarray:
    copy = aligned(1, values.size).reshape(values.shape)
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
    for index in range(len(values)):
        result[index] = values[index] / (np.float32(1) + exponential(-values[index]))
